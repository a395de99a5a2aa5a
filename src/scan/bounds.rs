//! One column's bounds in many segments, side by side as Arrow arrays.

use arrow::array::{Array, ArrayRef, UInt64Array, new_empty_array, new_null_array};
use arrow::compute::{cast, concat};
use arrow::datatypes::DataType;
use ledgerlake_core::history::LiveSegment;
use ledgerlake_core::schema::{Bounds, Column, bound_values, decoded_type};

use crate::error::Result;

/// One entry for each segment. Null means unknown.
pub struct ColumnBounds {
    pub min: ArrayRef,
    pub max: ArrayRef,
    pub nulls: UInt64Array,
    /// Whether `min` and `max` are values that the segment holds.
    pub exact: Vec<bool>,
}

impl ColumnBounds {
    /// `None` for a column that holds other columns.
    pub fn of(column: &Column, segments: &[LiveSegment]) -> Result<Option<Self>> {
        let Some(data_type) = column.leaf_type().map(decoded_type) else {
            return Ok(None);
        };
        let nulls = |live: &LiveSegment| match live.schema.column(column.id) {
            Some(_) => live.file().bounds_of(column.id).map(|bounds| bounds.nulls),
            None => Some(live.record.rows),
        };
        // A float bound doesn't say which zero the segment holds.
        let exact = |live: &LiveSegment| {
            !data_type.is_floating()
                && live.file().bounds_of(column.id).is_none_or(|bounds| !bounds.inexact)
        };
        Ok(Some(Self {
            min: values(column, data_type, segments, |bounds| bounds.min.as_deref())?,
            max: values(column, data_type, segments, |bounds| bounds.max.as_deref())?,
            nulls: segments.iter().map(nulls).collect(),
            exact: segments.iter().map(exact).collect(),
        }))
    }
}

/// Reads each bound under the type that it was recorded with, then widens it
/// just as the scan widens the data.
fn values(
    column: &Column,
    data_type: &DataType,
    segments: &[LiveSegment],
    side: fn(&Bounds) -> Option<&str>,
) -> Result<ArrayRef> {
    let mut runs = vec![new_empty_array(data_type)];
    for run in segments.chunk_by(|a, b| std::sync::Arc::ptr_eq(&a.schema, &b.schema)) {
        let recorded_as = run[0].schema.column(column.id).and_then(Column::leaf_type);
        // NaN sorts outside all other values, at either end by its sign.
        let texts = run.iter().map(|live| {
            live.file().bounds_of(column.id).filter(|bounds| !bounds.nan).and_then(side)
        });
        runs.push(match recorded_as {
            Some(recorded_as) => cast(&bound_values(decoded_type(recorded_as), texts)?, data_type)?,
            None => new_null_array(data_type, run.len()),
        });
    }
    Ok(concat(&runs.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>())?)
}
