//! One leaf column of a segment that is being written.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, FieldRef, Float16Type, Float32Type, Float64Type};
use ledgerlake_core::schema::{BoundsCollector, leaf_arrays};
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowLeafColumn, compute_leaves,
};

use super::bloom::add_hashes;
use crate::error::Result;

/// A leaf's values in one batch.
pub struct Part {
    values: ArrayRef,
    levels: Levels,
}

enum Levels {
    /// Worked out just before they are written, on the core that writes them.
    OfFlat(FieldRef),
    /// The leaves of a nested column get theirs together.
    Known(Box<ArrowLeafColumn>),
}

/// A leaf's values in the open row group.
pub struct Chunk {
    writer: ArrowColumnWriter,
    /// Of the whole segment.
    bounds: Option<BoundsCollector>,
    has_nan: bool,
    /// Of its values, if it is to have a Bloom filter.
    pub hashes: Option<Vec<u64>>,
    pub arrow_bytes: usize,
}

impl Part {
    pub fn all_of(batch: &RecordBatch) -> Result<Vec<Self>> {
        let mut parts = Vec::with_capacity(batch.num_columns());
        for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            if field.data_type().is_nested() {
                let leaves = leaf_arrays(column)?.into_iter().zip(compute_leaves(field, column)?);
                parts.extend(
                    leaves.map(|(values, levels)| Self {
                        values,
                        levels: Levels::Known(levels.into()),
                    }),
                );
            } else {
                parts.push(Self { values: column.clone(), levels: Levels::OfFlat(field.clone()) });
            }
        }
        Ok(parts)
    }

    /// A measure of the work that it is, found without reading the values.
    pub fn weight(&self) -> usize {
        self.values.to_data().get_slice_memory_size().unwrap_or(0)
    }
}

impl Chunk {
    pub fn new(writer: ArrowColumnWriter, bounds: Option<BoundsCollector>) -> Self {
        Self { writer, bounds, has_nan: false, hashes: None, arrow_bytes: 0 }
    }

    pub fn write(&mut self, Part { values, levels }: Part) -> Result<()> {
        match levels {
            Levels::OfFlat(field) => compute_leaves(&field, &values)?
                .iter()
                .try_for_each(|levels| self.writer.write(levels))?,
            Levels::Known(levels) => self.writer.write(&levels)?,
        }
        self.has_nan |= has_nan(&values);
        self.hashes.iter_mut().for_each(|hashes| add_hashes(&values, hashes));
        self.arrow_bytes += value_bytes(&values);
        Ok(self.bounds.as_mut().map_or(Ok(()), |bounds| bounds.update(&values))?)
    }

    /// An estimate, from before the last page is compressed.
    pub fn encoded_bytes(&self) -> usize {
        self.writer.get_estimated_total_bytes()
    }

    pub fn close(self) -> Result<(ArrowColumnChunk, Option<BoundsCollector>)> {
        let mut chunk = self.writer.close()?;
        if self.has_nan {
            // Parquet's minimum and maximum leave NaN out, but SQL orders it,
            // so pruning by them would lose rows.
            let closed = chunk.close_mut();
            closed.metadata = closed.metadata.clone().into_builder().clear_statistics().build()?;
            closed.column_index = None;
        }
        Ok((chunk, self.bounds))
    }
}

pub fn leaves_of(batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
    Ok(batch.columns().iter().map(leaf_arrays).collect::<Result<Vec<_>, _>>()?.concat())
}

/// The size of a leaf array's own values, however large the buffers that it shares.
pub fn value_bytes(leaf: &ArrayRef) -> usize {
    let views = match leaf.data_type() {
        DataType::Utf8View => leaf.as_string_view().clone().to_binary_view(),
        DataType::BinaryView => leaf.as_binary_view().clone(),
        _ => return leaf.to_data().get_slice_memory_size().unwrap_or(0),
    };
    // Without buffers, each value lies within its view.
    let outside = if views.data_buffers().is_empty() { 0 } else { views.total_buffer_bytes_used() };
    views.len() * size_of::<u128>() + outside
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
