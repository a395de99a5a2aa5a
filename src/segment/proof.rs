//! Holds a stand-in to the commitments of the segment that it stands in for. No I/O.
//!
//! Its footer is checked at once, and each column of a row group when that is first read.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::Array;
use ledgerlake_core::cells::{Salts, hash_cells};
use ledgerlake_core::digest::{Digest, Hasher};
use ledgerlake_core::event::{Assurance, RowSet, SegmentBounds, StandIn};
use ledgerlake_core::history::LiveSegment;
use parquet::column::page::PageReader;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use super::commitments::{Cells, OpenedColumn, Opening, Stored};
use super::decoder::{Chunks, Decoder};
use super::description::{FileColumn, column_index, columns_of, leaf_id, offset_index, range_of};
use super::tail::{OPENING_KEY, bounds_text, value};
use crate::error::{Error, Result, without_panic};

pub struct Proof {
    live: LiveSegment,
    footer: Arc<ParquetMetaData>,
    pub opening: Opening,
    decoder: Decoder,
    columns: Vec<FileColumn>,
    /// For each column that is proven by its cells.
    hashed: Vec<Option<KeptCells>>,
    /// In the order of the file.
    units: Vec<Unit>,
}

/// The chunks of one column in one row group.
struct Unit {
    bytes: Range<u64>,
    group: usize,
    column: usize,
    is_settled: AtomicBool,
}

/// What a personal column's opening says, put in its places.
pub struct KeptCells {
    pub salts: Salts,
    /// Each row group's positions, and the hashes of its erased cells, unless it keeps none.
    pub groups: Vec<(Range<u64>, Option<Hashes>)>,
}

pub type Hashes = Vec<[u8; 32]>;

/// The positions of each row group's rows.
pub fn group_rows(footer: &ParquetMetaData) -> impl Iterator<Item = Range<u64>> {
    footer.row_groups().iter().scan(0_u64, |next, group| {
        let first = std::mem::replace(next, next.saturating_add(group.num_rows().cast_unsigned()));
        Some(first..*next)
    })
}

impl KeptCells {
    /// `None` unless it has just what it takes, where these rows are erased.
    pub fn of(cells: &Cells, erased: &RowSet, footer: &ParquetMetaData) -> Option<Self> {
        let (mut hashes, mut groups) = (&cells.erased.0[..], Vec::new());
        for rows in group_rows(footer) {
            let own = match erased.within(rows.clone()).count() {
                all if all == rows.end - rows.start => None,
                some => Some(hashes.split_off(..some as usize)?.to_vec()),
            };
            groups.push((rows, own));
        }
        let salts = Salts::from_nodes(&cells.nodes.0, erased, groups.last()?.0.end)?;
        (hashes.is_empty() && cells.groups.len() == groups.len()).then_some(Self { salts, groups })
    }
}

fn forged(live: &LiveSegment, what: impl std::fmt::Display) -> Error {
    let (event, id) = (live.stand_in.as_ref().map_or(0, |it| it.last_event()), live.record.id);
    live.file().damage(format!("stands in for segment {id} since event {event}, but {what}")).into()
}

impl Proof {
    /// `footer` is that of the stand-in.
    pub fn new(
        live: &LiveSegment,
        stand_in: &StandIn,
        footer: Arc<ParquetMetaData>,
    ) -> Result<Self> {
        stand_in.check(&live.record, &live.schema).map_err(|why| forged(live, why))?;
        let bounds = serde_json::from_slice::<SegmentBounds>(bounds_text(&footer, &stand_in.file)?);
        let opening =
            serde_json::from_str::<Opening>(value(&footer, OPENING_KEY).unwrap_or_default());
        let (Ok(SegmentBounds { bounds, .. }), Ok(opening)) = (bounds, opening) else {
            return Err(forged(live, "its bounds or its opening are malformed"));
        };
        let decoder = Decoder::new(footer.clone(), &live.file_schema());
        let decoder = decoder.map_err(|_| forged(live, "it has other columns"))?;
        let (columns, hashed, units) = (columns_of(&footer), Vec::new(), Vec::new());
        let mut proof =
            Self { live: live.clone(), footer, opening, decoder, columns, hashed, units };
        let Some(root) = live.record.columns_sha256 else {
            return Ok(proof);
        };
        if proof.opening.root(&proof.footer, &bounds) != Some(root) {
            return Err(forged(
                live,
                "its columns aren't those that the segment's event commits to",
            ));
        }
        for (column, opened) in proof.columns.iter().zip(&proof.opening.columns) {
            let has_bounds = |leaf| bounds.iter().any(|it| it.id == leaf_id(&proof.footer, leaf));
            let hashed = match (stand_in.assurance(&live.record, column.id), opened) {
                (Assurance::Copied, OpenedColumn { stored: Stored::Copied { .. }, .. })
                | (Assurance::Vouched, OpenedColumn { stored: Stored::Sealed(_), .. }) => {
                    Some(None)
                }
                (
                    Assurance::Hashed,
                    OpenedColumn { stored: Stored::Sealed(_), cells: Some(cells) },
                ) if column.leaves.clone().all(|it| !has_bounds(it) && proof.is_bare(it)) => {
                    KeptCells::of(cells, &stand_in.erased_in(column.id), &proof.footer).map(Some)
                }
                _ => None,
            };
            proof.hashed.push(hashed.ok_or_else(|| proof.changed(column.position))?);
        }
        proof.units =
            proof.lay_out(stand_in).ok_or_else(|| forged(live, "its chunks are out of place"))?;
        Ok(proof)
    }

    fn changed(&self, position: usize) -> Error {
        let name = self.footer.file_metadata().schema().get_fields()[position].name();
        forged(&self.live, format_args!("its column {name:?} has changed beyond what was erased"))
    }

    /// Whether the footer says nothing of a leaf that could steer a read past a cell.
    fn is_bare(&self, leaf: usize) -> bool {
        self.footer.row_groups().iter().enumerate().all(|(group, chunks)| {
            let (chunk, pages) = (chunks.column(leaf), offset_index(&self.footer, group, leaf));
            let is_whole = |pages: &[parquet::file::page_index::offset_index::PageLocation]| {
                matches!(pages, [only] if (only.offset, only.first_row_index) == (chunk.data_page_offset(), 0)
                    && i64::from(only.compressed_page_size) == chunk.compressed_size())
            };
            chunk.statistics().is_none()
                && chunk.dictionary_page_offset().or(chunk.bloom_filter_offset()).is_none()
                && column_index(&self.footer, group, leaf).is_none()
                && pages.is_none_or(|pages| is_whole(pages.page_locations()))
        })
    }

    /// `None` unless the chunks follow one another, and the row groups are numbered in order.
    fn lay_out(&self, stand_in: &StandIn) -> Option<Vec<Unit>> {
        let (mut units, mut end) = (Vec::new(), "PAR1".len() as u64);
        for (group, chunks) in self.footer.row_groups().iter().enumerate() {
            chunks.ordinal().is_none_or(|it| usize::try_from(it) == Ok(group)).then_some(())?;
            for column in &self.columns {
                let start = end;
                for range in column.leaves.clone().map(|leaf| range_of(chunks.column(leaf))) {
                    end = (range.start == end && !range.is_empty()).then_some(range.end)?;
                }
                let is_vouched =
                    stand_in.assurance(&self.live.record, column.id) == Assurance::Vouched;
                let (column, is_settled) = (column.position, is_vouched.into());
                units.push(Unit { bytes: start..end, group, column, is_settled });
            }
        }
        (end <= stand_in.file.size).then_some(units)
    }

    /// The units that must be [checked](Self::check) before these bytes are decoded, with their own.
    pub fn due(&self, ranges: &[Range<u64>]) -> Vec<(usize, Range<u64>)> {
        let touched = ranges.iter().flat_map(|range| {
            let first = self.units.partition_point(|unit| unit.bytes.end <= range.start);
            first..self.units.partition_point(|unit| unit.bytes.start < range.end)
        });
        let mut due = Vec::from_iter(
            touched.filter(|&at| !self.units[at].is_settled.load(Ordering::Relaxed)),
        );
        due.sort_unstable();
        due.dedup();
        due.into_iter().map(|at| (at, self.units[at].bytes.clone())).collect()
    }

    pub fn check(&self, unit: usize, bytes: bytes::Bytes) -> Result<()> {
        let Unit { bytes: range, group, column, is_settled } = &self.units[unit];
        let (leaves, opened) =
            (self.columns[*column].leaves.clone(), &self.opening.columns[*column]);
        let holds = match (&opened.stored, self.hashed[*column].as_ref().zip(opened.cells.as_ref()))
        {
            (Stored::Copied { chunks, .. }, _) => {
                leaves.clone().zip(&chunks[group * leaves.len()..]).all(|(leaf, &expected)| {
                    let own = range_of(self.footer.row_group(*group).column(leaf));
                    let within = |offset: u64| (offset - range.start) as usize;
                    Digest::of(&bytes[within(own.start)..within(own.end)]) == expected
                })
            }
            (_, Some((kept, cells))) => {
                let chunks = Chunks(vec![(range.start, bytes)]);
                let hash = || self.has_cells((*group, *column), chunks, kept, cells.groups[*group]);
                matches!(without_panic(hash), Ok(Ok(true)))
            }
            _ => false,
        };
        is_settled.store(holds, Ordering::Relaxed);
        if holds { Ok(()) } else { Err(self.changed(*column)) }
    }

    fn has_cells(
        &self,
        (group, column): (usize, usize),
        chunks: Chunks,
        kept: &KeptCells,
        expected: Digest,
    ) -> Result<bool> {
        // A reader skips pages by what their headers and the index say, and no hash covers that.
        for leaf in self.columns[column].leaves.clone() {
            let chunk = self.footer.row_group(group).column(leaf);
            let mut pages = SerializedPageReader::new(chunks.clone().into(), chunk, 0, None)?;
            let is_plain =
                pages.peek_next_page()?.is_some_and(|it| !it.is_dict && it.num_rows.is_none());
            pages.skip_next_page()?;
            if !is_plain || pages.peek_next_page()?.is_some() {
                return Ok(false);
            }
        }
        let (rows, erased) = &kept.groups[group];
        let (mut next, mut hashes, mut holds) = (rows.start, Hasher::default(), true);
        let mut of_erased = erased.iter().flatten();
        for values in self.decoder.values(group, column, chunks)? {
            let values = values?;
            let (nulls, mut row) = (values.logical_nulls(), 0);
            hash_cells(&kept.salts, next, &values, |hash| {
                holds &= hash.is_some() || nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
                hash.map(|it| it.0)
                    .or_else(|| of_erased.next().copied())
                    .inspect(|it| hashes.update(it));
                row += 1;
            });
            next += values.len() as u64;
        }
        Ok(holds && next == rows.end && (erased.is_none() || hashes.take() == expected))
    }

    /// About how much memory it takes beside the footer.
    pub fn bytes(&self) -> usize {
        3 * value(&self.footer, OPENING_KEY).map_or(0, str::len)
            + self.units.len() * size_of::<Unit>()
    }
}
