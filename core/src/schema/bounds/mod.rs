//! The least and greatest value of a column in a segment.
//!
//! Values are recorded as text, so that no JSON reader passes them through a float.

mod collect;
mod values;

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

pub use collect::BoundsCollector;
pub use values::bound_values;

use super::{Column, ColumnId, TableSchema};
use crate::error::{Error, Result};

/// What a segment holds in one leaf column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bounds {
    pub id: ColumnId,
    pub nulls: u64,
    /// No value other than NaN is below this. Absent means unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<SmolStr>,
    /// No value other than NaN is above this. Absent means unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<SmolStr>,
    /// A long value was cut, so `min` and `max` need not be values of the column.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inexact: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub nan: bool,
}

/// Which columns get bounds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BoundsPolicy {
    First(u32),
    Columns(Vec<ColumnId>),
}

impl Default for BoundsPolicy {
    fn default() -> Self {
        Self::First(32)
    }
}

impl BoundsPolicy {
    /// Bounds for the named columns. A struct stands for all its fields, and
    /// `address.city` for one of them, unless a column has that very name.
    pub fn for_names(names: &[String], schema: &TableSchema) -> Result<Self> {
        let mut ids = Vec::new();
        for name in names {
            let named = (schema.columns().iter().find(|column| column.name == *name))
                .or_else(|| schema.walk().find(|column| schema.dotted_name(column.id) == *name));
            let leaves = named.into_iter().flat_map(Column::walk);
            let before = ids.len();
            ids.extend(leaves.filter(|leaf| schema.can_have_bounds(leaf)).map(|leaf| leaf.id));
            if ids.len() == before {
                return Err(Error::bad_input(format!(
                    "can't keep bounds for {name:?}: the table has no such column outside lists and maps"
                )));
            }
        }
        ids.sort_unstable();
        ids.dedup();
        Ok(Self::Columns(ids))
    }

    /// The columns of `schema` that get bounds.
    pub fn select(&self, schema: &TableSchema) -> std::collections::HashSet<ColumnId> {
        let eligible = |column: &&Column| schema.can_have_bounds(column);
        let id = |column: &Column| column.id;
        match self {
            Self::First(count) => {
                schema.walk().filter(eligible).take(*count as usize).map(id).collect()
            }
            Self::Columns(ids) => {
                ids.iter().filter_map(|&id| schema.column(id)).filter(eligible).map(id).collect()
            }
        }
    }
}

/// The integer type that holds the values of `data_type`, and orders them alike.
fn integer_type(data_type: &DataType) -> Option<DataType> {
    use DataType as T;
    match data_type {
        integer if integer.is_integer() => Some(integer.clone()),
        T::Date32 | T::Time32(_) | T::Decimal32(..) => Some(T::Int32),
        T::Date64 | T::Time64(_) | T::Timestamp(..) | T::Duration(_) | T::Decimal64(..) => {
            Some(T::Int64)
        }
        T::Decimal128(..) => Some(T::Decimal128(38, 0)),
        T::Decimal256(..) => Some(T::Decimal256(76, 0)),
        _ => None,
    }
}

/// Calls `$apply!(T)` with the Arrow type of an [`integer_type`].
macro_rules! with_integer_type {
    ($data_type:expr, $apply:ident) => {{
        use arrow::datatypes as types;
        match $data_type {
            DataType::Int8 => $apply!(types::Int8Type),
            DataType::Int16 => $apply!(types::Int16Type),
            DataType::Int32 => $apply!(types::Int32Type),
            DataType::Int64 => $apply!(types::Int64Type),
            DataType::UInt8 => $apply!(types::UInt8Type),
            DataType::UInt16 => $apply!(types::UInt16Type),
            DataType::UInt32 => $apply!(types::UInt32Type),
            DataType::UInt64 => $apply!(types::UInt64Type),
            DataType::Decimal128(..) => $apply!(types::Decimal128Type),
            _ => $apply!(types::Decimal256Type),
        }
    }};
}
use with_integer_type;

/// The same bytes under another type of the same width.
fn reinterpret(
    array: &dyn arrow::array::Array,
    as_type: DataType,
) -> Result<arrow::array::ArrayRef> {
    Ok(arrow::array::make_array(array.to_data().into_builder().data_type(as_type).build()?))
}
