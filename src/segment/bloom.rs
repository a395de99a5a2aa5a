//! Bloom filters, which tell the rows of a segment that can't hold a value.
//!
//! Parquet's own cover a whole row group. Here each stripe of a row group has a split-block filter,
//! and the stripes' blocks are interleaved. So one small read narrows a lookup to about a page.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use bytes::Bytes;
use ledgerlake_core::schema::ColumnId;
use twox_hash::XxHash64;

use super::tail::{BLOOM_KEY, value};
use super::{Positions, SegmentReader};
use crate::error::Result;
use crate::properties::can_have_bloom;

/// Reading fewer rows costs less than reading their filter.
pub(super) const MIN_ROWS: u64 = 1 << 10;
const STRIPE_ROWS: u64 = 1 << 14;
const BLOCK_BYTES: usize = 32;
/// At 16 bits a row, about one stripe in 800 is read in vain.
const BLOCK_ROWS: u64 = 16;
/// Those of Parquet's split-block filter.
const SALTS: [u32; 8] = [
    0x47b6137b, 0x44974d91, 0x8824ad5b, 0xa2b7289d, 0x705495c7, 0x2df1424b, 0x9efc4947, 0x5c6bfb31,
];

/// For each column, where the filter of each row group starts, if it has one.
pub(super) type Offsets = BTreeMap<ColumnId, Vec<Option<u64>>>;

/// When a column gets a filter.
#[derive(Clone, Copy, PartialEq)]
pub enum BloomUse {
    Always,
    /// Not where the bounds of its pages already lead to a value.
    UnlessSorted,
}

/// Adds the hash of each value. That of a null is zero.
pub(super) fn add_hashes(values: &ArrayRef, hashes: &mut Vec<u64>) {
    fn add<T: AsRef<[u8]>>(all: impl Iterator<Item = Option<T>>, hashes: &mut Vec<u64>) {
        hashes.extend(all.map(|it| it.map_or(0, |it| XxHash64::oneshot(0, it.as_ref()))));
    }
    match values.data_type() {
        DataType::Utf8 => add(values.as_string::<i32>().iter(), hashes),
        DataType::LargeUtf8 => add(values.as_string::<i64>().iter(), hashes),
        DataType::Utf8View => add(values.as_string_view().iter(), hashes),
        DataType::Binary => add(values.as_binary::<i32>().iter(), hashes),
        DataType::LargeBinary => add(values.as_binary::<i64>().iter(), hashes),
        DataType::BinaryView => add(values.as_binary_view().iter(), hashes),
        DataType::FixedSizeBinary(_) => add(values.as_fixed_size_binary().iter(), hashes),
        number => {
            let (data, width) = (values.to_data(), number.primitive_width().unwrap_or(1));
            let all = data.buffers()[0].chunks_exact(width).skip(data.offset()).take(data.len());
            add(all.enumerate().map(|(row, it)| values.is_valid(row).then_some(it)), hashes);
        }
    }
}

/// The layout of the filter of a row group with this many rows.
#[derive(Clone, Copy)]
struct Filter(u64);

impl Filter {
    fn blocks(self) -> u64 {
        self.0.min(STRIPE_ROWS).div_ceil(BLOCK_ROWS)
    }

    /// That of one block of each stripe.
    fn slice_bytes(self) -> u64 {
        self.0.div_ceil(STRIPE_ROWS) * BLOCK_BYTES as u64
    }

    fn bytes(self) -> u64 {
        self.blocks() * self.slice_bytes()
    }

    /// The blocks that the hash falls into, one for each stripe.
    fn slice_of(self, hash: u64) -> Range<u64> {
        let start = (((hash >> 32) * self.blocks()) >> 32) * self.slice_bytes();
        start..start + self.slice_bytes()
    }

    /// Where the block starts that has the hash of this row.
    fn block_of(self, row: u64, hash: u64) -> usize {
        self.slice_of(hash).start as usize + (row / STRIPE_ROWS) as usize * BLOCK_BYTES
    }
}

/// Each bit that the hash sets in a block, as its byte and a mask.
fn bits(hash: u64) -> impl Iterator<Item = (usize, u8)> {
    SALTS.into_iter().enumerate().map(move |(word, salt)| {
        let bit = (hash as u32).wrapping_mul(salt) >> 27;
        (word * 4 + bit as usize / 8, 1 << (bit % 8))
    })
}

fn has(block: &[u8], hash: u64) -> bool {
    bits(hash).all(|(at, mask)| block[at] & mask != 0)
}

/// The filter of a row group whose rows have these hashes.
pub(super) fn filter_of(hashes: &[u64]) -> Vec<u8> {
    let filter = Filter(hashes.len() as u64);
    let mut bytes = vec![0; filter.bytes() as usize];
    for (row, &hash) in (0..).zip(hashes) {
        let block = &mut bytes[filter.block_of(row, hash)..][..BLOCK_BYTES];
        bits(hash).for_each(|(at, mask)| block[at] |= mask);
    }
    bytes
}

/// The filter of one column in one row group.
struct Stored {
    first_row: u64,
    filter: Filter,
    offset: u64,
}

impl Stored {
    fn in_file(&self, part: Range<u64>) -> Range<u64> {
        self.offset.saturating_add(part.start)..self.offset.saturating_add(part.end)
    }
}

impl SegmentReader {
    async fn filters(&mut self) -> Result<BTreeMap<ColumnId, Vec<Stored>>> {
        let footer = self.metadata().await?;
        let sizes =
            Vec::from_iter(footer.row_groups().iter().map(|it| it.num_rows().unsigned_abs()));
        let offsets = match value(&footer, BLOOM_KEY).map(serde_json::from_str::<Offsets>) {
            None => Offsets::new(),
            Some(Ok(all))
                if sizes.iter().copied().fold(0, u64::saturating_add) == self.record().rows =>
            {
                all
            }
            Some(_) => {
                return Err(self.record().damage("has a malformed list of Bloom filters").into());
            }
        };
        let stored = |offsets: Vec<Option<u64>>| {
            let mut end = 0;
            Vec::from_iter(sizes.iter().zip(offsets).filter_map(|(&rows, offset)| {
                end += rows;
                Some(Stored { first_row: end - rows, filter: Filter(rows), offset: offset? })
            }))
        };
        Ok(offsets.into_iter().map(|(id, offsets)| (id, stored(offsets))).collect())
    }

    /// Rows that have none of the `values` in a column. Those have its type as written.
    pub async fn rows_without(&mut self, column: ColumnId, values: &ArrayRef) -> Result<Positions> {
        let (mut hashes, mut rows) = (Vec::new(), Positions::new());
        add_hashes(values, &mut hashes);
        let filters = self.filters().await?.remove(&column).unwrap_or_default();
        let slices = filters
            .iter()
            .flat_map(|it| hashes.iter().map(|&hash| it.in_file(it.filter.slice_of(hash))));
        let slices = self.read(&Vec::from_iter(slices)).await?;
        for (stored, slices) in filters.iter().zip(slices.chunks(hashes.len().max(1))) {
            for (stripe, start) in (0..stored.filter.0).step_by(STRIPE_ROWS as usize).enumerate() {
                let may_hold =
                    |(slice, &hash): (&Bytes, _)| has(&slice[stripe * BLOCK_BYTES..], hash);
                if !slices.iter().zip(&hashes).any(may_hold) {
                    let end = stored.filter.0.min(start + STRIPE_ROWS);
                    rows.insert_range(stored.first_row + start..stored.first_row + end);
                }
            }
        }
        Ok(rows)
    }

    /// Whether a row group is large enough for a filter, and one of these columns has none at all.
    pub async fn lacks_filter(&mut self, columns: &[ColumnId]) -> Result<bool> {
        let (footer, filters) = (self.metadata().await?, self.filters().await?);
        let is_large =
            footer.row_groups().iter().any(|it| it.num_rows().unsigned_abs() >= MIN_ROWS);
        Ok(is_large && columns.iter().any(|id| !filters.contains_key(id)))
    }

    /// One for each column that has filters.
    pub async fn bloom_checks(&mut self) -> Result<Vec<BloomCheck>> {
        let mut checks = Vec::new();
        for (column, stored) in self.filters().await? {
            let ranges = Vec::from_iter(stored.iter().map(|it| it.in_file(0..it.filter.bytes())));
            let filters = stored.into_iter().zip(self.read(&ranges).await?).collect();
            checks.push(BloomCheck { column, filters, next_row: 0, is_sound: true });
        }
        Ok(checks)
    }
}

/// Holds a column's filters to its values, since one that lacked a value would hide its row.
pub struct BloomCheck {
    pub column: ColumnId,
    filters: Vec<(Stored, Bytes)>,
    next_row: u64,
    pub is_sound: bool,
}

impl BloomCheck {
    /// Takes the next values, in their written form.
    pub fn update(&mut self, values: &ArrayRef) {
        let mut hashes = Vec::new();
        match can_have_bloom(values.data_type()) {
            true => add_hashes(values, &mut hashes),
            false => self.is_sound = false,
        }
        for (row, hash) in (self.next_row..).zip(hashes) {
            let before = self.filters.partition_point(|(stored, _)| stored.first_row <= row);
            if let Some((Stored { first_row, filter, .. }, bytes)) = self.filters[..before].last()
                && row - first_row < filter.0
            {
                self.is_sound &= has(&bytes[filter.block_of(row - first_row, hash)..], hash);
            }
        }
        self.next_row += values.len() as u64;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Int64Array;

    use super::*;

    #[test]
    fn a_check_notices_a_filter_that_lacks_a_value() {
        let numbers = |range| Arc::new(Int64Array::from_iter_values(range)) as ArrayRef;
        let (rows, mut hashes) = (2 * STRIPE_ROWS as i64 + 5, Vec::new());
        add_hashes(&numbers(0..rows), &mut hashes);
        let is_sound = |last: Range<i64>| {
            let stored = Stored { first_row: 3, filter: Filter(rows as u64), offset: 0 };
            let filters = vec![(stored, filter_of(&hashes).into())];
            let mut check = BloomCheck { column: 1, filters, next_row: 0, is_sound: true };
            check.update(&numbers(-9..rows - 1).slice(6, rows as usize + 2));
            check.update(&numbers(last));
            check.is_sound
        };
        assert!(is_sound(rows - 1..rows + 9));
        // That value is in another stripe.
        assert!(!is_sound(0..1));
    }
}
