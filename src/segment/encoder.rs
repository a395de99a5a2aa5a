//! Turns batches into the bytes of one segment, and into its record. No I/O.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Float16Type, Float32Type, Float64Type};
use bytes::Bytes;
use parquet::arrow::arrow_writer::{
    ArrowColumnWriter, ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves,
};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{Compression, Encoding, Type};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescriptor;

use super::dictionary::DistinctValues;
use super::sink::{BLOCK_BYTES, HashingSink};
use crate::error::{Error, Result};
use crate::ledger::{Digest, Id, Segment};
use crate::schema::{BoundsCollector, ColumnId, TableSchema, leaf_arrays};
use crate::threads::in_parallel;

const ROW_GROUP_ROWS: usize = 1 << 19;
/// A row group is held in memory until it is complete.
const ROW_GROUP_ENCODED_BYTES: usize = 64 << 20;
/// Keeps what a reader decodes from one row group within Arrow's 32-bit offsets.
const ROW_GROUP_ARROW_BYTES: usize = 1 << 30;

/// So few rows gain nothing from a dictionary or a page index.
const TINY_ROWS: usize = 256;

const INTEGER_DICTIONARY_BYTES: usize = 32 << 10;
/// How many columns may fall back to deltas. The encoder of each takes 1 MiB from the start.
const DELTA_COLUMNS: usize = 32;

/// Makes a segment's record from the digest of the whole file, which is taken as it is stored.
pub type Unhashed = Box<dyn FnOnce(Digest) -> Segment + Send>;

pub struct Encoder {
    schema: Arc<TableSchema>,
    file: SerializedFileWriter<HashingSink>,
    factory: ArrowRowGroupWriterFactory,
    leaves: Vec<Leaf>,
    group: RowGroup,
    rows: u64,
}

/// What is tracked about one leaf column.
struct Leaf {
    id: ColumnId,
    bounds: Option<BoundsCollector>,
    distinct: Option<DistinctValues>,
    nan_in_group: bool,
}

#[derive(Default)]
struct RowGroup {
    writers: Vec<ArrowColumnWriter>,
    rows: usize,
    arrow_bytes: usize,
}

impl Encoder {
    /// `rows` is how many the file will have, if that is known.
    pub fn new(
        schema: Arc<TableSchema>,
        bounded: &HashSet<ColumnId>,
        rows: Option<usize>,
    ) -> Result<Self> {
        let layout = ArrowSchemaConverter::new().convert(schema.written())?;
        let options = ArrowWriterOptions::new()
            .with_properties(properties(&layout, rows.is_some_and(|rows| rows <= TINY_ROWS)))
            .with_parquet_schema(layout);
        let writer = ArrowWriter::try_new_with_options(
            HashingSink::default(),
            schema.written().clone(),
            options,
        )?;
        let (file, factory) = writer.into_serialized_writer()?;
        let leaves = schema.walk().filter_map(|column| {
            Some(Leaf {
                id: column.id,
                distinct: DistinctValues::for_type(column.leaf_type()?),
                bounds: bounded.contains(&column.id).then(|| BoundsCollector::new(column.id)),
                nan_in_group: false,
            })
        });
        Ok(Self {
            leaves: leaves.collect(),
            schema,
            file,
            factory,
            group: RowGroup::default(),
            rows: 0,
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

    /// The part of the file that has become final since the last call.
    pub fn take_bytes(&mut self) -> Vec<Bytes> {
        self.file.inner_mut().take_bytes()
    }

    /// Adds batches that have the written schema and at least one row.
    pub fn write(&mut self, batches: &[RecordBatch]) -> Result<()> {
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
            self.group.writers =
                self.factory.create_column_writers(self.file.flushed_row_groups().len())?;
        }
        let columns = self.group.writers.iter_mut().zip(&mut self.leaves);
        let mut jobs: Vec<_> = columns.map(|column| ((column, Vec::new()), 0)).collect();
        for batch in batches {
            let mut levels = Vec::with_capacity(jobs.len());
            for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
                levels.extend(compute_leaves(field, column)?);
            }
            for (((_, parts), bytes), part) in
                jobs.iter_mut().zip(levels.into_iter().zip(leaves_of(batch)?))
            {
                *bytes += value_bytes(&part.1);
                parts.push(part);
            }
            self.group.rows += batch.num_rows();
            self.rows += batch.num_rows() as u64;
        }
        self.group.arrow_bytes += jobs.iter().map(|(_, bytes)| bytes).sum::<usize>();
        in_parallel(jobs, |((writer, leaf), parts)| {
            parts.iter().try_for_each(|(levels, array)| {
                writer.write(levels)?;
                leaf.nan_in_group |= has_nan(array);
                leaf.bounds.as_mut().map_or(Ok(()), |bounds| bounds.update(array))
            })
        })?;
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

    fn close_group(&mut self) -> Result<()> {
        self.leaves
            .iter_mut()
            .filter_map(|leaf| leaf.distinct.as_mut())
            .for_each(DistinctValues::clear);
        let group = std::mem::take(&mut self.group);
        if group.rows == 0 {
            return Ok(());
        }
        let mut output = self.file.next_row_group()?;
        for (writer, leaf) in group.writers.into_iter().zip(&mut self.leaves) {
            let mut chunk = writer.close()?;
            if std::mem::take(&mut leaf.nan_in_group) {
                // Parquet's minimum and maximum leave NaN out, but SQL orders it,
                // so pruning by them would lose rows.
                let closed = chunk.close_mut();
                closed.metadata =
                    closed.metadata.clone().into_builder().clear_statistics().build()?;
                closed.column_index = None;
            }
            chunk.append_to_row_group(&mut output)?;
        }
        output.close()?;
        Ok(())
    }

    /// Returns the rest of the file, and its record.
    pub fn finish(mut self, id: Id) -> Result<(Vec<Bytes>, Unhashed)> {
        self.close_group()?;
        self.file.flush()?;
        let block_digests = self.file.inner_mut().start_tail();
        self.file.write_all(&block_digests)?;
        let mut sink = self.file.into_inner()?;
        let digests = sink.finish();
        let collectors = self.leaves.into_iter().filter_map(|leaf| leaf.bounds);
        let mut bounds: Vec<_> = collectors.map(BoundsCollector::finish).collect();
        bounds.sort_by_key(|bounds| bounds.id);
        let rows = self.rows;
        let record = move |sha256| Segment {
            id,
            size: digests.size,
            rows,
            sha256,
            block_size: BLOCK_BYTES,
            tail_offset: digests.tail_offset,
            tail_sha256: digests.tail_sha256,
            bounds,
        };
        Ok((sink.take_bytes(), Box::new(record)))
    }
}

/// Every byte that a query reads is hashed, so small columns matter more here than elsewhere.
fn properties(layout: &SchemaDescriptor, is_tiny: bool) -> WriterProperties {
    let mut properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
    if is_tiny {
        properties = properties
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
    }
    let integers = layout
        .columns()
        .iter()
        .filter(|leaf| matches!(leaf.physical_type(), Type::INT32 | Type::INT64));
    for leaf in integers.take(DELTA_COLUMNS) {
        // Past a few thousand distinct integers, deltas are smaller and quicker than a dictionary.
        properties = properties
            .set_column_dictionary_page_size_limit(leaf.path().clone(), INTEGER_DICTIONARY_BYTES)
            .set_column_encoding(leaf.path().clone(), Encoding::DELTA_BINARY_PACKED);
    }
    properties.build()
}

pub fn leaves_of(batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
    Ok(batch.columns().iter().map(leaf_arrays).collect::<Result<Vec<_>>>()?.concat())
}

impl RowGroup {
    fn encoded_bytes(&self) -> usize {
        self.writers.iter().map(ArrowColumnWriter::get_estimated_total_bytes).sum()
    }

    fn is_full(&self) -> bool {
        self.rows >= ROW_GROUP_ROWS
            || self.arrow_bytes >= ROW_GROUP_ARROW_BYTES
            || self.encoded_bytes() >= ROW_GROUP_ENCODED_BYTES
    }
}

/// The size of a leaf array's own values, however large the buffers that it shares.
pub fn value_bytes(leaf: &ArrayRef) -> usize {
    match leaf.data_type() {
        DataType::Utf8View => {
            leaf.as_string_view().lengths().map(|length| 16 + length as usize).sum()
        }
        DataType::BinaryView => {
            leaf.as_binary_view().lengths().map(|length| 16 + length as usize).sum()
        }
        _ => leaf.to_data().get_slice_memory_size().unwrap_or(0),
    }
}

fn has_nan(leaf: &ArrayRef) -> bool {
    macro_rules! any_nan {
        ($float:ty) => {
            leaf.as_primitive::<$float>().iter().flatten().any(|value| value.is_nan())
        };
    }
    match leaf.data_type() {
        DataType::Float16 => any_nan!(Float16Type),
        DataType::Float32 => any_nan!(Float32Type),
        DataType::Float64 => any_nan!(Float64Type),
        _ => false,
    }
}
