//! How much memory rows take once they are decoded, and so how many make a batch.

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::compute::kernels::length::length;
use arrow::datatypes::{DataType, UInt64Type};
use ledgerlake_core::event::Segment;
use parquet::basic::Type;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};

const BATCH_BYTES: u64 = 8 << 20;
/// With less of each column, a wide table's batches would be mostly overhead.
const BATCH_COLUMN_BYTES: u64 = 4 << 10;
/// Up to this size, a batch has as many rows as usual.
const USUAL_ROW_BYTES: u64 = 1 << 10;
/// A few large rows shouldn't shrink the batches of all the others.
const OUTLIER_BYTES: u64 = 16 << 20;

/// A row group ends at this decoded size. Batches are sized by the mean of its rows, and so may be as large.
pub const GROUP_BYTES: u64 = 128 << 20;
/// Only the first so many columns of a file may have dictionaries. Each takes its writer 70 kB from the start.
pub const DICTIONARY_COLUMNS: usize = 1_000;

/// How many rows of this size fit in a batch.
pub fn rows_per_batch(row_bytes: u64, columns: usize) -> usize {
    let batch_bytes = BATCH_BYTES.max(columns as u64 * BATCH_COLUMN_BYTES);
    batch_bytes.checked_div(row_bytes).map_or(usize::MAX, |rows| rows.max(1) as usize)
}

/// The largest size of row, outliers aside, among parts that are each so many rows of one size.
pub fn widest(parts: impl IntoIterator<Item = (u64, u64)>) -> u64 {
    let mut parts = Vec::from_iter(parts.into_iter().filter(|it| it.1 > USUAL_ROW_BYTES));
    parts.sort_unstable_by_key(|&(_, row_bytes)| std::cmp::Reverse(row_bytes));
    let mut passed = 0_u64;
    let is_past = |&(rows, row_bytes): &(u64, u64)| {
        passed = passed.saturating_add(rows.saturating_mul(row_bytes));
        passed > OUTLIER_BYTES
    };
    parts.into_iter().find(is_past).map_or(0, |(_, row_bytes)| row_bytes)
}

/// The mean size of its rows. A dictionary can make that far more than the file suggests.
pub fn row_bytes_in(group: &RowGroupMetaData) -> u64 {
    let decoded = |chunk: &ColumnChunkMetaData| {
        let width = match chunk.column_type() {
            Type::BOOLEAN => 1,
            Type::INT32 | Type::FLOAT => 4,
            Type::FIXED_LEN_BYTE_ARRAY => chunk.column_descr().type_length().into(),
            _ => 8,
        };
        let text = chunk.unencoded_byte_array_data_bytes().unwrap_or(0);
        let bytes = chunk.num_values().saturating_mul(width).saturating_add(text);
        bytes.max(chunk.uncompressed_size()).unsigned_abs()
    };
    let bytes = group.columns().iter().map(decoded).fold(0, u64::saturating_add);
    bytes / group.num_rows().unsigned_abs().max(1)
}

/// The size of the rows of its widest row group.
pub fn widest_in(file: &ParquetMetaData) -> u64 {
    file.row_groups().iter().map(row_bytes_in).max().unwrap_or(0)
}

/// What a file's record says. It is a power of two, so that it tells next to nothing of a value.
pub fn large_row_bytes(footer: &ParquetMetaData) -> Option<u64> {
    let groups =
        footer.row_groups().iter().map(|it| (it.num_rows().unsigned_abs(), row_bytes_in(it)));
    let bytes = groups.clone().map(|it| it.0.saturating_mul(it.1)).fold(0, u64::saturating_add);
    let mean = bytes / footer.file_metadata().num_rows().unsigned_abs().max(1);
    mean.max(widest(groups)).checked_next_power_of_two().filter(|&it| it > USUAL_ROW_BYTES)
}

/// Zero for usual rows. `None` for a segment of format 1, where only the footer can tell.
pub fn recorded_row_bytes(record: &Segment) -> Option<u64> {
    record.row_bytes.or(record.bounds_sha256.map(|_| 0))
}

/// About how large each row is. It follows from the values alone, however they are held.
pub fn row_sizes(rows: &RecordBatch) -> Vec<u64> {
    fn add(values: &ArrayRef, sizes: &mut [u64]) {
        if let Some(fields) = values.as_struct_opt() {
            return fields.columns().iter().for_each(|field| add(field, sizes));
        }
        let unit = if values.data_type().is_nested() { 8 } else { 1 };
        let lengths = (!values.data_type().is_primitive()).then(|| length(values).ok()).flatten();
        if let Some(lengths) = lengths.and_then(|it| cast(&it, &DataType::UInt64).ok()) {
            let lengths = lengths.as_primitive::<UInt64Type>().iter();
            sizes.iter_mut().zip(lengths).for_each(|(size, it)| *size += it.unwrap_or(0) * unit);
        }
    }
    let mut sizes = vec![8 * rows.num_columns() as u64; rows.num_rows()];
    rows.columns().iter().for_each(|values| add(values, &mut sizes));
    sizes
}
