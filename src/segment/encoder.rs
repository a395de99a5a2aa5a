//! Turns batches into the bytes of one segment, and into its record. No I/O.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use ledgerlake_core::cells::CellHasher;
use ledgerlake_core::digest::{Digest, Hasher, Id};
use ledgerlake_core::event::Segment;
use ledgerlake_core::schema::{BoundsCollector, ColumnId, TableSchema};
use parquet::arrow::arrow_writer::ArrowRowGroupWriterFactory;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;

use super::bloom::{self, BloomUse, Offsets};
use super::commitments::{CellDigests, ChunkDigests, Seed};
use super::description::has_sorted_pages;
use super::dictionary::DistinctValues;
use super::encodings::{properties, without_unsafe_deltas};
use super::layout::Layout;
use super::leaf::{Chunk, Part, leaves_of};
use super::marks::Positions;
use super::options::WriteOptions;
use super::sink::HashingSink;
use super::tail::{BLOOM_KEY, CELLS_KEY, Ended, OMITTED_KEY, SEED_KEY, end_file};
use crate::error::{Error, Result};
use crate::row_bytes::{GROUP_BYTES, large_row_bytes};
use crate::runtime::in_parallel;

/// Hashing a cell takes about as long as encoding this much.
const CELL_WORK_BYTES: usize = 64;

pub const ROW_GROUP_ROWS: usize = 1 << 18;
/// A row group is held in memory until it is complete. Encoded, it gets this part of its room.
const ROW_GROUP_ENCODED_SHARE: usize = 4;
/// That keeps a row group within Arrow's 32-bit offsets.
const MAX_ROW_GROUP_BYTES: usize = 1 << 30;
/// With less of each column, a wide table's footer would outgrow its rows.
const ROW_GROUP_COLUMN_BYTES: usize = 64 << 10;

pub struct Encoder {
    schema: Arc<TableSchema>,
    file: SerializedFileWriter<HashingSink>,
    /// Those of the open row group.
    properties: Arc<WriterProperties>,
    factory: ArrowRowGroupWriterFactory,
    leaves: Vec<Leaf>,
    group: RowGroup,
    seed: Seed,
    chunks: ChunkDigests,
    personal: Vec<Personal>,
    filters: Offsets,
}

struct Personal {
    id: ColumnId,
    position: usize,
    hasher: CellHasher,
    /// The digest of its cells in each finished row group.
    groups: Vec<Digest>,
}

/// What one core does with the next batches.
enum Job {
    Encode(Box<Chunk>, Vec<Part>),
    Hash(Box<Personal>, Vec<ArrayRef>),
}

/// What is tracked about one leaf column.
struct Leaf {
    id: ColumnId,
    /// The open row group has them, if there is one.
    bounds: Option<BoundsCollector>,
    distinct: Option<DistinctValues>,
    bloom: Option<BloomUse>,
}

#[derive(Default)]
struct RowGroup {
    chunks: Vec<Chunk>,
    rows: usize,
}

impl Encoder {
    /// `first` are the rows that will be written first, or with `is_all` the only ones.
    pub fn new(
        layout: &Layout,
        WriteOptions { bounded, personal, bloom, .. }: &WriteOptions,
        first: &[RecordBatch],
        is_all: bool,
    ) -> Result<Self> {
        let (schema, root) = (layout.schema.clone(), layout.parquet.root_schema_ptr());
        let properties = Arc::new(properties(layout, first, is_all)?);
        let file = SerializedFileWriter::new(HashingSink::default(), root, properties.clone())?;
        let factory = ArrowRowGroupWriterFactory::new(&file, schema.written().clone());
        let leaves = schema.walk().filter_map(|column| {
            Some(Leaf {
                id: column.id,
                bloom: bloom.get(&column.id).copied(),
                distinct: DistinctValues::for_type(column.leaf_type()?),
                bounds: bounded.contains(&column.id).then(|| BoundsCollector::new(column.id)),
            })
        });
        let seed = Seed(Digest(rand::random()));
        let ids = schema.columns().iter().map(|column| column.id).enumerate();
        let personal = ids.filter(|(_, id)| personal.contains(id)).map(|(position, id)| Personal {
            id,
            position,
            hasher: CellHasher::new(seed.of_cells(id)),
            groups: Vec::new(),
        });
        Ok(Self {
            leaves: leaves.collect(),
            personal: personal.collect(),
            seed,
            filters: Offsets::new(),
            chunks: ChunkDigests::default(),
            schema,
            file,
            properties,
            factory,
            group: RowGroup::default(),
        })
    }

    /// Whether the file is near enough to `target_bytes` to end here.
    ///
    /// The open row group's size is only an estimate from before compression, so the
    /// group is closed to find out. A file that ended far short of the target would be
    /// taken for small, and be rewritten by every compaction.
    pub fn reaches(&mut self, target_bytes: u64) -> Result<bool> {
        if ((self.file.bytes_written() + self.group.encoded_bytes()) as u64) < target_bytes {
            return Ok(false);
        }
        self.close_group()?;
        Ok(self.file.bytes_written() as u64 >= target_bytes - target_bytes / 4)
    }

    /// About the size of the open row group.
    pub fn held_bytes(&self) -> usize {
        self.group.encoded_bytes()
    }

    /// The part of the file that has become final since the last call.
    pub fn take_bytes(&mut self) -> Vec<Bytes> {
        self.file.inner_mut().take_bytes()
    }

    /// Adds batches that have the written schema and at least one row.
    pub fn write(&mut self, batches: &[RecordBatch]) -> Result<()> {
        let columns = self.file.schema_descr();
        if let Some(properties) = without_unsafe_deltas(&self.properties, columns, batches)? {
            self.properties = properties.into();
            let root = columns.root_schema_ptr();
            let unused = SerializedFileWriter::new(std::io::sink(), root, self.properties.clone())?;
            self.factory = ArrowRowGroupWriterFactory::new(&unused, self.schema.written().clone());
            self.close_group()?;
        }
        match self.leaves.iter().any(|leaf| leaf.distinct.is_some()) {
            true => batches.iter().try_for_each(|batch| self.write_admitted(batch)),
            false => self.encode(batches),
        }
    }

    fn write_admitted(&mut self, batch: &RecordBatch) -> Result<()> {
        match self.admit(&leaves_of(batch)?)? {
            Some(overflowing) => self.write_in_new_group(batch, overflowing),
            None => self.encode(std::slice::from_ref(batch)),
        }
    }

    fn encode(&mut self, batches: &[RecordBatch]) -> Result<()> {
        if self.group.rows == 0 {
            let writers =
                self.factory.create_column_writers(self.file.flushed_row_groups().len())?;
            let start = |(writer, leaf): (_, &mut Leaf)| {
                let mut chunk = Chunk::new(writer, leaf.bounds.take());
                chunk.hashes = leaf.bloom.map(|_| Vec::new());
                chunk
            };
            self.group.chunks = writers.into_iter().zip(&mut self.leaves).map(start).collect();
        }
        let mut jobs: Vec<_> =
            self.group.chunks.drain(..).map(|chunk| ((chunk, Vec::new()), 0)).collect();
        for batch in batches {
            for (((_, parts), weight), part) in jobs.iter_mut().zip(Part::all_of(batch)?) {
                *weight += part.weight();
                parts.push(part);
            }
            self.group.rows += batch.num_rows();
        }
        let encode = jobs
            .into_iter()
            .map(|((chunk, parts), weight)| (Job::Encode(chunk.into(), parts), weight));
        let hash = self.personal.drain(..).map(|column| {
            let arrays =
                Vec::from_iter(batches.iter().map(|it| it.column(column.position).clone()));
            let weight = arrays.iter().map(|it| it.len() * CELL_WORK_BYTES).sum();
            (Job::Hash(column.into(), arrays), weight)
        });
        for done in in_parallel(encode.chain(hash).collect(), Job::run)? {
            match done {
                Job::Encode(chunk, _) => self.group.chunks.push(*chunk),
                Job::Hash(column, _) => self.personal.push(*column),
            }
        }
        if self.group.is_full() { self.close_group() } else { Ok(()) }
    }

    /// Returns a dictionary column that these values would overflow.
    fn admit(&mut self, arrays: &[ArrayRef]) -> Result<Option<ColumnId>> {
        for (leaf, array) in self.leaves.iter_mut().zip(arrays) {
            if let Some(distinct) = &mut leaf.distinct
                && !distinct.admit(array)?
            {
                return Ok(Some(leaf.id));
            }
        }
        Ok(None)
    }

    fn write_in_new_group(&mut self, batch: &RecordBatch, overflowing: ColumnId) -> Result<()> {
        let was_alone = self.group.rows == 0;
        self.close_group()?;
        match (was_alone, batch.num_rows()) {
            (false, _) => self.write_admitted(batch),
            (true, 1) => Err(Error::bad_input(format!(
                "column {:?}: one row has more distinct values than its dictionary's keys can count",
                self.schema.dotted_name(overflowing)
            ))),
            (true, rows) => {
                self.write_admitted(&batch.slice(0, rows / 2))?;
                self.write_admitted(&batch.slice(rows / 2, rows - rows / 2))
            }
        }
    }

    pub fn close_group(&mut self) -> Result<()> {
        self.leaves
            .iter_mut()
            .filter_map(|leaf| leaf.distinct.as_mut())
            .for_each(DistinctValues::clear);
        let mut group = std::mem::take(&mut self.group);
        if group.rows == 0 {
            return Ok(());
        }
        let mut hashes = Vec::from_iter(group.chunks.iter_mut().map(|chunk| chunk.hashes.take()));
        let jobs = group.chunks.into_iter().map(|chunk| (chunk.encoded_bytes(), chunk));
        let closed =
            in_parallel(jobs.map(|(bytes, chunk)| (chunk, bytes)).collect(), Chunk::close)?;
        let mut output = self.file.next_row_group()?;
        for (((mut chunk, bounds), leaf), hashes) in
            closed.into_iter().zip(&mut self.leaves).zip(&mut hashes)
        {
            let is_sorted = chunk.close_mut().column_index.as_ref().is_some_and(has_sorted_pages);
            hashes.take_if(|_| is_sorted && leaf.bloom == Some(BloomUse::UnlessSorted));
            chunk.append_to_row_group(&mut output)?;
            leaf.bounds = bounds;
        }
        let closed = output.close()?;
        self.file.flush()?;
        let jobs = closed.columns().iter().map(|chunk| {
            let (start, length) = chunk.byte_range();
            (self.file.inner().bytes_in(start..start + length), length as usize)
        });
        let digests = in_parallel(jobs.collect(), |parts| {
            let mut hasher = Hasher::default();
            parts.iter().for_each(|part| hasher.update(part));
            Ok(hasher.take())
        })?;
        self.chunks.push(digests);
        self.personal.iter_mut().for_each(|it| it.groups.push(it.hasher.end_group()));
        self.write_filters(hashes)
    }

    /// They follow their row group. `hashes` has an entry for each leaf.
    fn write_filters(&mut self, hashes: Vec<Option<Vec<u64>>>) -> Result<()> {
        let earlier = self.file.flushed_row_groups().len() - 1;
        for (leaf, hashes) in self.leaves.iter().zip(hashes) {
            if let Some(hashes) = hashes.filter(|it| it.len() as u64 >= bloom::MIN_ROWS) {
                let offsets = self.filters.entry(leaf.id).or_default();
                offsets.resize(earlier, None);
                offsets.push(Some(self.file.bytes_written() as u64));
                self.file.write_all(&bloom::filter_of(&hashes))?;
            }
        }
        Ok(())
    }

    /// Returns the rest of the file, and its record but for the digest of the whole.
    pub fn finish(mut self, id: Id, omitted: &Positions) -> Result<(Vec<Bytes>, Segment)> {
        self.close_group()?;
        let cells: CellDigests = self.personal.into_iter().map(|it| (it.id, it.groups)).collect();
        let mut pairs = vec![(SEED_KEY, self.seed.0.to_string())];
        // It has nothing that JSON can't hold.
        let spelled = serde_json::to_string(&cells).unwrap_or_default();
        pairs.extend((!cells.is_empty()).then_some((CELLS_KEY, spelled)));
        let spelled = serde_json::to_string(&self.filters).unwrap_or_default();
        pairs.extend((!self.filters.is_empty()).then_some((BLOOM_KEY, spelled)));
        if !omitted.is_empty() {
            let mut bitmap = Vec::new();
            omitted.serialize_into(&mut bitmap)?;
            pairs.push((OMITTED_KEY, BASE64_STANDARD.encode(bitmap)));
        }
        let collectors = self.leaves.into_iter().filter_map(|leaf| leaf.bounds);
        let bounds = collectors.map(BoundsCollector::finish).collect();
        let Ended { bytes, footer, record } = end_file(self.file, id, bounds, pairs)?;
        let mut opening = self.seed.opening(id, &footer, &cells);
        self.chunks.fill_in(&mut opening, &footer);
        let columns_sha256 =
            opening.root(&footer, record.bounds.get().map_or(&[], |it| &it.bounds));
        let (personal, row_bytes) = (cells.into_keys().collect(), large_row_bytes(&footer));
        Ok((bytes, Segment { columns_sha256, personal, row_bytes, ..record }))
    }
}

impl Job {
    fn run(mut self) -> Result<Self> {
        match &mut self {
            Self::Encode(chunk, parts) => parts.drain(..).try_for_each(|part| chunk.write(part))?,
            Self::Hash(column, arrays) => arrays.drain(..).for_each(|it| column.hasher.update(&it)),
        }
        Ok(self)
    }
}

impl RowGroup {
    fn encoded_bytes(&self) -> usize {
        self.chunks.iter().map(Chunk::encoded_bytes).sum()
    }

    fn is_full(&self) -> bool {
        let room = self.chunks.len() * ROW_GROUP_COLUMN_BYTES;
        let room = room.clamp(GROUP_BYTES as usize, MAX_ROW_GROUP_BYTES);
        self.rows >= ROW_GROUP_ROWS
            || self.chunks.iter().map(|chunk| chunk.arrow_bytes).sum::<usize>() >= room
            || self.encoded_bytes() >= room / ROW_GROUP_ENCODED_SHARE
    }
}
