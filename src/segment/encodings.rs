//! Chooses Parquet's settings for a segment, from its columns and its first rows.

use std::collections::HashSet;
use std::io;
use std::ops::RangeInclusive;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::{cast, interleave, max, min};
use arrow::datatypes::{DataType, Int64Type};
use arrow::row::{RowConverter, SortField};
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding, Type};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::file::statistics::Statistics;
use parquet::schema::types::{ColumnDescPtr, ColumnPath, SchemaDescriptor};

use super::layout::Layout;
use super::leaf::leaves_of;
use crate::error::{Error, Result};
use crate::row_bytes::DICTIONARY_COLUMNS;

/// So few rows gain nothing from a dictionary or a page index, and too little from deltas.
const TINY_ROWS: usize = 256;

/// How many values are encoded between checks of a page's size.
const STEP_VALUES: usize = 8 << 10;

const INTEGER_DICTIONARY_BYTES: usize = 32 << 10;
/// How many columns may have deltas or prefixes. The encoder of each takes 1 or 2 MiB from the start.
const DELTA_COLUMNS: usize = 32;

/// A sample is runs of rows, so that it shows neighbours that are equal too.
const SAMPLE_RUNS: usize = 64;
const SAMPLE_RUN_ROWS: usize = 8;
/// With fewer rows, a dictionary that is given up has cost less than a sample.
const SAMPLED_FROM_ROWS: usize = 32 << 10;

/// Parquet's decoder fails to skip over equal 32-bit deltas whose sum overflows. Between these values, none does.
const SAFE_FOR_DELTAS: RangeInclusive<i32> = -(1 << 26)..=i32::MAX - (1 << 26);

/// `first` are the segment's first rows, or with `is_all` all of them.
///
/// Every byte that a query reads is hashed, so small columns matter more here than elsewhere.
pub fn properties(
    layout: &Layout,
    first: &[RecordBatch],
    is_all: bool,
) -> Result<WriterProperties> {
    let rows: usize = first.iter().map(RecordBatch::num_rows).sum();
    let mut properties = usual(layout);
    if is_all && rows <= TINY_ROWS {
        return Ok(tiny(properties));
    }
    let (sampled, mut deltas) = (sample_rows(first, rows), 0..DELTA_COLUMNS);
    for (position, leaf) in layout.parquet.columns().iter().enumerate() {
        let is_integer = matches!(leaf.physical_type(), Type::INT32 | Type::INT64);
        let has_deltas = is_integer && deltas.next().is_some();
        if has_deltas {
            properties = with_deltas(properties, leaf.path());
        }
        if position >= DICTIONARY_COLUMNS {
            properties = properties.set_column_dictionary_enabled(leaf.path().clone(), false);
        } else if !sampled.is_empty() && leaf.path().parts().len() == 1 {
            let column = layout.parquet.get_column_root_idx(position);
            let arrays: Vec<_> = first.iter().map(|batch| batch.column(column).as_ref()).collect();
            let sample = interleave(&arrays, &sampled)?;
            if !gains_from_dictionary(&sample, has_deltas)? {
                properties = properties.set_column_dictionary_enabled(leaf.path().clone(), false);
                if !deltas.is_empty() && suits_prefixes(sample)? {
                    deltas.next();
                    properties = with_prefixes(properties, leaf.path());
                }
            }
        }
    }
    Ok(properties.build())
}

/// Other settings, if these rows need them.
pub fn without_unsafe_deltas(
    properties: &WriterProperties,
    columns: &SchemaDescriptor,
    batches: &[RecordBatch],
) -> Result<Option<WriterProperties>> {
    let has_deltas = |leaf: &ColumnDescPtr| {
        leaf.physical_type() == Type::INT32
            && properties.encoding(leaf.path()) == Some(Encoding::DELTA_BINARY_PACKED)
    };
    let watched =
        Vec::from_iter(columns.columns().iter().enumerate().filter(|it| has_deltas(it.1)));
    let mut changed = None;
    for batch in batches.iter().filter(|_| !watched.is_empty()) {
        let arrays = leaves_of(batch)?;
        for (_, leaf) in watched.iter().filter(|it| !is_safe_for_deltas(&arrays[it.0])) {
            let builder = changed.take().unwrap_or_else(|| properties.clone().into_builder());
            changed = Some(builder.set_column_encoding(leaf.path().clone(), Encoding::PLAIN));
        }
    }
    Ok(changed.map(WriterPropertiesBuilder::build))
}

/// The other types that are stored in 32 bits have too few values to overflow.
fn is_safe_for_deltas(leaf: &ArrayRef) -> bool {
    let data = leaf.as_any_dictionary_opt().map_or(leaf, |it| it.values()).to_data();
    data.data_type().primitive_width() != Some(size_of::<i32>())
        || (data.buffer::<i32>(0)[..data.len()].iter())
            .fold(true, |is_safe, value| is_safe & SAFE_FOR_DELTAS.contains(value))
}

fn uses_deltas(chunk: &ColumnChunkMetaData) -> bool {
    chunk.encodings().any(|encoding| encoding == Encoding::DELTA_BINARY_PACKED)
}

fn suits_deltas(chunk: &ColumnChunkMetaData) -> bool {
    match chunk.statistics() {
        // Unsigned values stand there with their bits, so the greatest can seem the least.
        Some(Statistics::Int32(it)) => it.min_opt().zip(it.max_opt()).is_some_and(|(min, max)| {
            [SAFE_FOR_DELTAS.start(), min, max, SAFE_FOR_DELTAS.end()].is_sorted()
        }),
        _ => chunk.column_type() == Type::INT64,
    }
}

/// Whether the decoder can pass over any of a file's rows. Only one of format 1 may have unsafe deltas.
pub fn can_skip_rows(file: &ParquetMetaData) -> bool {
    let mut chunks = file.row_groups().iter().flat_map(|group| group.columns());
    chunks.all(|chunk| !uses_deltas(chunk) || suits_deltas(chunk))
}

/// For the columns of a stand-in that are written again, where the old file has this footer.
pub fn properties_like(layout: &Layout, old: &ParquetMetaData) -> WriterProperties {
    let mut properties = usual(layout);
    if old.offset_index().is_none() {
        return tiny(properties);
    }
    for (leaf, chunk) in old.row_groups().iter().take(1).flat_map(|it| it.columns()).enumerate() {
        let path = chunk.column_path();
        if uses_deltas(chunk)
            && old.row_groups().iter().all(|group| suits_deltas(group.column(leaf)))
        {
            properties = with_deltas(properties, path);
        }
        let has_dictionary = chunk.dictionary_page_offset().is_some();
        properties = properties.set_column_dictionary_enabled(path.clone(), has_dictionary);
    }
    properties.build()
}

/// For its personal columns instead. Only their cells can be proven, so each chunk is one plain page
/// without statistics.
pub fn properties_of_hashed() -> WriterProperties {
    WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_write_batch_size(STEP_VALUES)
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_data_page_size_limit(i32::MAX as usize)
        .set_data_page_row_count_limit(usize::MAX)
        .build()
}

fn usual(layout: &Layout) -> WriterPropertiesBuilder {
    layout.properties().set_compression(Compression::SNAPPY).set_write_batch_size(STEP_VALUES)
}

fn tiny(properties: WriterPropertiesBuilder) -> WriterProperties {
    properties
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .build()
}

/// Past a few thousand distinct integers, deltas are smaller and quicker than a dictionary.
fn with_deltas(properties: WriterPropertiesBuilder, leaf: &ColumnPath) -> WriterPropertiesBuilder {
    properties
        .set_column_dictionary_page_size_limit(leaf.clone(), INTEGER_DICTIONARY_BYTES)
        .set_column_encoding(leaf.clone(), Encoding::DELTA_BINARY_PACKED)
}

/// Each value is stored without what it shares with the one before, and isn't compressed.
fn with_prefixes(
    properties: WriterPropertiesBuilder,
    leaf: &ColumnPath,
) -> WriterPropertiesBuilder {
    properties
        .set_column_encoding(leaf.clone(), Encoding::DELTA_BYTE_ARRAY)
        .set_column_compression(leaf.clone(), Compression::UNCOMPRESSED)
}

/// Snappy finds only short matches in ids and hashes. It then saves little, and is most of the work of reading them.
fn suits_prefixes(sample: ArrayRef) -> Result<bool> {
    if !(sample.data_type().is_string() || sample.data_type().is_binary()) {
        return Ok(false);
    }
    let rows = RecordBatch::try_from_iter([("sample", sample)])?;
    let stored_bytes = |properties: WriterPropertiesBuilder| {
        let mut file = ArrowWriter::try_new(io::sink(), rows.schema(), Some(tiny(properties)))?;
        file.write(&rows)?;
        Ok::<_, Error>(file.close()?.row_group(0).compressed_size())
    };
    let compressed =
        stored_bytes(WriterProperties::builder().set_compression(Compression::SNAPPY))?;
    let prefixed = stored_bytes(with_prefixes(WriterProperties::builder(), &"sample".into()))?;
    Ok(prefixed <= compressed + compressed / 10)
}

/// Each as its batch, and its row in that.
fn sample_rows(batches: &[RecordBatch], rows: usize) -> Vec<(usize, usize)> {
    let runs = if rows < SAMPLED_FROM_ROWS { 0 } else { SAMPLE_RUNS };
    let starts = (0..runs).map(|run| run * rows / SAMPLE_RUNS);
    let (mut batch, mut before) = (0, 0);
    let place = |row: usize| {
        while row - before >= batches[batch].num_rows() {
            (batch, before) = (batch + 1, before + batches[batch].num_rows());
        }
        (batch, row - before)
    };
    starts.flat_map(|start| start..start + SAMPLE_RUN_ROWS).map(place).collect()
}

/// Looking values up takes a quarter of all encoding. It is wasted if hardly any repeat, or
/// if they are many and so close together that deltas take about as few bits.
fn gains_from_dictionary(sample: &ArrayRef, has_deltas: bool) -> Result<bool> {
    let converter = RowConverter::new(vec![SortField::new(sample.data_type().clone())])?;
    let values = converter.convert_columns(std::slice::from_ref(sample))?;
    let repeats = sample.len() - values.iter().collect::<HashSet<_>>().len();
    let is_whole = sample.data_type().is_integer() || *sample.data_type() == DataType::Date32;
    if !(has_deltas && is_whole) || repeats > sample.len() / 5 {
        return Ok(repeats > sample.len() / 200);
    }
    let numbers = cast(sample, &DataType::Int64)?;
    let numbers = numbers.as_primitive::<Int64Type>();
    let is_narrow =
        max(numbers).zip(min(numbers)).is_some_and(|(max, min)| max.abs_diff(min) < 1 << 14);
    Ok(!is_narrow && repeats > sample.len() / 200)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Int32Array;
    use parquet::arrow::arrow_reader::{ParquetRecordBatchReaderBuilder, RowSelector};

    use super::*;

    #[test]
    fn a_footer_tells_whether_the_decoder_can_skip() {
        for (step, can_skip) in [(7, true), (0x2545_f491, false)] {
            let values =
                Int32Array::from_iter_values((0..1000).map(|it: i32| it.wrapping_mul(step)));
            let rows = RecordBatch::try_from_iter([("c", Arc::new(values) as ArrayRef)]).unwrap();
            let deltas = WriterProperties::builder().set_dictionary_enabled(false);
            let deltas = with_deltas(deltas, &"c".into()).build();
            let mut file = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(deltas)).unwrap();
            file.write(&rows).unwrap();
            let file = bytes::Bytes::from(file.into_inner().unwrap());

            let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
            assert_eq!(can_skip_rows(reader.metadata()), can_skip);
            let last = vec![RowSelector::skip(999), RowSelector::select(1)];
            let mut batches = reader.with_row_selection(last.into()).build().unwrap();
            assert_eq!(batches.next().unwrap().is_ok(), can_skip);
        }
    }
}
