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
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescriptor;

use super::dictionary::DistinctValues;
use super::sink::{BLOCK_BYTES, HashingSink};
use crate::error::{Error, Result};
use crate::ledger::{Id, Segment};
use crate::schema::{BoundsCollector, ColumnId, TableSchema, leaf_arrays};
use crate::threads::in_parallel;

const ROW_GROUP_ROWS: usize = 1 << 20;
/// A row group is held in memory until it is complete.
const ROW_GROUP_ENCODED_BYTES: usize = 64 << 20;
/// Keeps what a reader decodes from one row group within Arrow's 32-bit offsets.
const ROW_GROUP_ARROW_BYTES: usize = 1 << 30;

const INTEGER_DICTIONARY_BYTES: usize = 32 << 10;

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
    pub fn new(schema: Arc<TableSchema>, bounded: &HashSet<ColumnId>) -> Result<Self> {
        let layout = ArrowSchemaConverter::new().convert(schema.written())?;
        let options = ArrowWriterOptions::new()
            .with_properties(properties(&layout))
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

    /// Adds a batch that has the written schema and at least one row.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let arrays = batch.columns().iter().map(leaf_arrays).collect::<Result<Vec<_>>>()?.concat();
        if let Some(overflowing) = self.admit(&arrays)? {
            return self.write_in_new_group(batch, overflowing);
        }
        if self.group.rows == 0 {
            self.group.writers =
                self.factory.create_column_writers(self.file.flushed_row_groups().len())?;
        }
        let mut levels = Vec::with_capacity(arrays.len());
        for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            levels.extend(compute_leaves(field, column)?);
        }
        let sizes: Vec<_> = arrays.iter().map(value_bytes).collect();
        let bytes: usize = sizes.iter().sum();
        let columns =
            self.group.writers.iter_mut().zip(&mut self.leaves).zip(levels.iter().zip(&arrays));
        in_parallel(columns.zip(sizes).collect(), |((writer, leaf), (levels, array))| {
            writer.write(levels)?;
            leaf.nan_in_group |= has_nan(array);
            leaf.bounds.as_mut().map_or(Ok(()), |bounds| bounds.update(array))
        })?;
        self.group.arrow_bytes += bytes;
        self.group.rows += batch.num_rows();
        self.rows += batch.num_rows() as u64;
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
            (false, _) => self.write(batch),
            (true, 1) => Err(Error::bad_input(format!(
                "column {:?}: one row has more distinct values than its dictionary's keys can count",
                self.schema.dotted_name(overflowing)
            ))),
            (true, rows) => {
                self.write(&batch.slice(0, rows / 2))?;
                self.write(&batch.slice(rows / 2, rows - rows / 2))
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
    pub fn finish(mut self, id: Id) -> Result<(Vec<Bytes>, Segment)> {
        self.close_group()?;
        self.file.flush()?;
        let block_digests = self.file.inner_mut().start_tail();
        self.file.write_all(&block_digests)?;
        let mut sink = self.file.into_inner()?;
        let digests = sink.finish();
        let collectors = self.leaves.into_iter().filter_map(|leaf| leaf.bounds);
        let mut bounds: Vec<_> = collectors.map(BoundsCollector::finish).collect();
        bounds.sort_by_key(|bounds| bounds.id);
        let record = Segment {
            id,
            size: digests.size,
            rows: self.rows,
            sha256: digests.sha256,
            block_size: BLOCK_BYTES,
            tail_offset: digests.tail_offset,
            tail_sha256: digests.tail_sha256,
            bounds,
        };
        Ok((sink.take_bytes(), record))
    }
}

/// Every byte that a query reads is hashed, so small columns matter more here than elsewhere.
fn properties(layout: &SchemaDescriptor) -> WriterProperties {
    let mut properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
    for leaf in layout
        .columns()
        .iter()
        .filter(|leaf| matches!(leaf.physical_type(), Type::INT32 | Type::INT64))
    {
        // Past a few thousand distinct integers, deltas are smaller and quicker than a dictionary.
        properties = properties
            .set_column_dictionary_page_size_limit(leaf.path().clone(), INTEGER_DICTIONARY_BYTES)
            .set_column_encoding(leaf.path().clone(), Encoding::DELTA_BINARY_PACKED);
    }
    properties.build()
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
