//! Turns a segment, or its stand-in, into a stand-in with more cells erased. No I/O.
//!
//! It has the same row groups. A column that loses no cell is copied byte for byte.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take;
use bytes::Bytes;
use ledgerlake_core::cells::hash_cells;
use ledgerlake_core::digest::Id;
use ledgerlake_core::event::{Assurance, RowSet, StandIn};
use ledgerlake_core::history::LiveSegment;
use ledgerlake_core::schema::{Bounds, BoundsCollector, TableSchema, conform_rewritten};
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory,
};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::writer::SerializedFileWriter;

use super::commitments::{Opening, Packed, Stored};
use super::decoder::{Chunks, Decoder};
use super::description::{FileColumn, column_index, columns_of, leaf_id, offset_index, range_of};
use super::encodings::{properties_like, properties_of_hashed};
use super::layout::Layout;
use super::leaf::{Chunk, Part};
use super::proof::{Hashes, KeptCells, group_rows};
use super::sink::HashingSink;
use super::tail::{Ended, OMITTED_KEY, OPENING_KEY, end_file, value};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::in_parallel;

pub struct Blanking {
    old: LiveSegment,
    footer: Arc<ParquetMetaData>,
    decoder: Arc<Decoder>,
    /// Each is set if it loses cells.
    columns: Vec<(FileColumn, Option<Blanked>)>,
    file: SerializedFileWriter<HashingSink>,
    /// For the columns that are vouched for, and for those that are proven by their cells.
    factories: [ArrowRowGroupWriterFactory; 2],
}

/// A column that is written again.
struct Blanked {
    /// Of it alone.
    schema: Arc<TableSchema>,
    erased: RowSet,
    /// One for each leaf.
    bounds: Vec<Option<BoundsCollector>>,
    /// For a personal column, what it has kept so far, and the hashes of all its erased cells.
    cells: Option<(KeptCells, Hashes)>,
}

struct Job {
    blanked: Blanked,
    decoder: Arc<Decoder>,
    position: usize,
    group: (usize, std::ops::Range<u64>),
    chunks: Chunks,
    writers: Vec<ArrowColumnWriter>,
}

fn unfit(old: &LiveSegment) -> Error {
    old.file().damage("has other columns than its event commits to").into()
}

impl Blanking {
    /// `after` has all that is erased, and any file. The old file's bounds are loaded, and `opening`
    /// is needed only for its personal columns.
    pub fn new(
        old: &LiveSegment,
        footer: Arc<ParquetMetaData>,
        opening: &Opening,
        after: &StandIn,
    ) -> Result<Self> {
        let layout = Layout::of(&after.written_under(&old.schema))?;
        let column = |column: FileColumn| {
            let before =
                old.stand_in.as_ref().map(|it| it.erased_in(column.id)).unwrap_or_default();
            let erased = after.erased_in(column.id);
            if erased == before {
                return Ok((column, None));
            }
            let kept = || {
                KeptCells::of(
                    opening.columns.get(column.position)?.cells.as_ref()?,
                    &before,
                    &footer,
                )
            };
            let cells = match after.assurance(&old.record, column.id) {
                Assurance::Hashed => Some((kept().ok_or_else(|| unfit(old))?, Vec::new())),
                _ => None,
            };
            let ids = column.leaves.clone().map(|leaf| leaf_id(&footer, leaf));
            let has_bounds = |id| cells.is_none() && old.file().bounds_of(id).is_some();
            let bounds = ids.map(|id| has_bounds(id).then(|| BoundsCollector::new(id))).collect();
            let own = layout.schema.columns().get(column.position).ok_or_else(|| unfit(old))?;
            let schema = TableSchema::try_from(vec![own.clone()])?.into();
            Ok((column, Some(Blanked { schema, erased, bounds, cells })))
        };
        let columns = columns_of(&footer).into_iter().map(column).collect::<Result<_>>()?;
        let (root, arrow) = (layout.parquet.root_schema_ptr(), layout.schema.written());
        let properties = properties_like(&layout, &footer).into();
        let file = SerializedFileWriter::new(HashingSink::default(), root.clone(), properties)?;
        let hashed =
            SerializedFileWriter::new(std::io::sink(), root, properties_of_hashed().into())?;
        let factories = [
            ArrowRowGroupWriterFactory::new(&file, arrow.clone()),
            ArrowRowGroupWriterFactory::new(&hashed, arrow.clone()),
        ];
        let decoder = Decoder::new(footer.clone(), &old.file_schema())?.into();
        Ok(Self { old: old.clone(), footer, decoder, columns, file, factories })
    }

    /// Takes the chunks of the next row group, and gives the bytes that have become final.
    pub fn write_group(&mut self, chunks: &[Bytes]) -> Result<Vec<Bytes>> {
        let group = self.file.flushed_row_groups().len();
        let (footer, old) = (self.footer.clone(), self.footer.row_group(group).clone());
        let rows = group_rows(&footer).nth(group).unwrap_or_default();
        let own = |leaf: usize| (range_of(old.column(leaf)).start, chunks[leaf].clone());
        let (mut writers, mut jobs) = ([Vec::new(), Vec::new()], Vec::new());
        for (column, blanked) in &mut self.columns {
            let Some(blanked) = blanked.take() else {
                continue;
            };
            let kind = usize::from(blanked.cells.is_some());
            if writers[kind].is_empty() {
                writers[kind].extend(
                    self.factories[kind].create_column_writers(group)?.into_iter().map(Some),
                );
            }
            let writers =
                writers[kind][column.leaves.clone()].iter_mut().filter_map(Option::take).collect();
            let chunks = Chunks(column.leaves.clone().map(own).collect());
            let (decoder, position, bytes) =
                (self.decoder.clone(), column.position, chunks.bytes());
            jobs.push((
                Job { blanked, decoder, position, group: (group, rows.clone()), chunks, writers },
                bytes,
            ));
        }
        let mut written = in_parallel(jobs, Job::run)?.into_iter().peekable();
        let mut output = self.file.next_row_group()?;
        for (column, blanked) in &mut self.columns {
            if let Some((_, done, new)) = written.next_if(|it| it.0 == column.position) {
                *blanked = Some(done);
                new.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut output))?;
                continue;
            }
            for leaf in column.leaves.clone() {
                let copied = ColumnCloseResult {
                    bytes_written: chunks[leaf].len() as u64,
                    rows_written: rows.end - rows.start,
                    metadata: old.column(leaf).clone(),
                    bloom_filter: None,
                    column_index: column_index(&footer, group, leaf).cloned(),
                    offset_index: offset_index(&footer, group, leaf).cloned(),
                };
                output.append_column(&Chunks(vec![own(leaf)]), copied)?;
            }
        }
        output.close()?;
        Ok(self.file.inner_mut().take_bytes())
    }

    /// `opening` is the old file's, now whole.
    pub fn finish(self, id: Id, mut opening: Opening) -> Result<Ended> {
        let old = self.old.file().bounds.get().map_or(&[][..], |it| &it.bounds);
        let mut bounds = Vec::<Bounds>::new();
        for (column, blanked) in self.columns {
            let Some(blanked) = blanked else {
                let ids = column.leaves.map(|leaf| leaf_id(&self.footer, leaf));
                bounds.extend(ids.filter_map(|id| self.old.file().bounds_of(id).cloned()));
                continue;
            };
            bounds.extend(blanked.bounds.into_iter().flatten().map(BoundsCollector::finish));
            let Some(opened) = opening.columns.get_mut(column.position) else {
                continue;
            };
            let sealed = opened.stored.sealed(&self.footer, &column, old);
            opened.stored = Stored::Sealed(sealed.ok_or_else(|| unfit(&self.old))?);
            if let Some((cells, (kept, erased))) = opened.cells.as_mut().zip(blanked.cells) {
                let nodes = kept.salts.without(&blanked.erased, self.old.record.rows).nodes();
                (cells.nodes, cells.erased) = (Packed(nodes), Packed(erased));
            }
        }
        let text = serde_json::to_string(&opening)
            .map_err(|it| Error::new(ErrorKind::Other, it.to_string()))?;
        let omitted = value(&self.footer, OMITTED_KEY).map(|rows| (OMITTED_KEY, rows.to_owned()));
        end_file(self.file, id, bounds, [(OPENING_KEY, text)].into_iter().chain(omitted).collect())
    }
}

impl Job {
    fn run(self) -> Result<(usize, Blanked, Vec<ArrowColumnChunk>)> {
        let Self { mut blanked, decoder, position, group: (group, rows), chunks, writers } = self;
        let start = |(writer, bounds): (_, &mut Option<_>)| Chunk::new(writer, bounds.take());
        let mut leaves = Vec::from_iter(writers.into_iter().zip(&mut blanked.bounds).map(start));
        let keeps_any = blanked.erased.within(rows.clone()).count() < rows.end - rows.start;
        let earlier = blanked.cells.as_mut().and_then(|(kept, _)| kept.groups[group].1.take());
        let (mut earlier, mut next) = (earlier.into_iter().flatten(), rows.start);
        for values in decoder.values(group, position, chunks)? {
            let values = values?;
            let erased = blanked.erased.within(next..next + values.len() as u64);
            for run in erased.runs().filter(|_| keeps_any) {
                let gone = values.slice(run.start as usize, (run.end - run.start) as usize);
                if let Some((kept, hashes)) = &mut blanked.cells {
                    hash_cells(&kept.salts, next + run.start, &gone, |hash| {
                        hashes.extend(hash.map(|it| it.0).or_else(|| earlier.next()))
                    });
                }
            }
            next += values.len() as u64;
            let name = &blanked.schema.columns()[0].name;
            let batch =
                RecordBatch::try_from_iter_with_nullable([(name, blank(values, &erased)?, true)])?;
            let parts = Part::all_of(&conform_rewritten(&batch, &blanked.schema)?)?;
            leaves.iter_mut().zip(parts).try_for_each(|(leaf, part)| leaf.write(part))?;
        }
        let closed = leaves.into_iter().map(Chunk::close).collect::<Result<Vec<_>>>()?;
        let written;
        (written, blanked.bounds) = closed.into_iter().unzip();
        Ok((position, blanked, written))
    }
}

/// Unlike a null that is merely set, this leaves nothing of a list's items or a struct's fields.
fn blank(values: ArrayRef, erased: &RowSet) -> Result<ArrayRef> {
    if erased.is_empty() {
        return Ok(values);
    }
    let kept = (0..values.len() as u32).map(|row| (!erased.contains(row.into())).then_some(row));
    Ok(take(&values, &UInt32Array::from_iter(kept), None)?)
}
