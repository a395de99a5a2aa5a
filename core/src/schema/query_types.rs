//! Encodings that a table may hold, but that a query can't work with.
//!
//! Dictionary keys and run ends of 8 or 16 bits can count the values of one row group, but not
//! those of several in one batch. Parquet's writer panics on a dictionary of views, and its reader
//! can't take back one of values that Parquet stores as bytes of a fixed length.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};

use super::{Column, Shape, TableSchema};

fn is_narrow(integer: &DataType) -> bool {
    integer.primitive_width() < Some(4)
}

fn has_fixed_length(values: &DataType) -> bool {
    use DataType::{Decimal128, Decimal256, FixedSizeBinary, Float16};
    matches!(values, Float16 | FixedSizeBinary(_) | Decimal128(19.., _) | Decimal256(19.., _))
}

/// `None` if the type does as it is.
fn for_queries(column: &Column) -> Option<DataType> {
    use DataType::{
        BinaryView, Dictionary, Int32, LargeBinary, LargeUtf8, RunEndEncoded, Utf8View,
    };
    let stored = column.leaf_type()?;
    let queried = match stored {
        Dictionary(_, values) if has_fixed_length(values) => DataType::clone(values),
        Dictionary(keys, values) => Dictionary(
            match **keys {
                DataType::Int8 | DataType::Int16 => Int32.into(),
                // Polars takes only unsigned keys for its categories inside a list.
                DataType::UInt8 | DataType::UInt16 => DataType::UInt32.into(),
                _ => keys.clone(),
            },
            match **values {
                Utf8View => LargeUtf8.into(),
                BinaryView => LargeBinary.into(),
                _ => values.clone(),
            },
        ),
        RunEndEncoded(ends, values) if is_narrow(ends.data_type()) => {
            RunEndEncoded(Arc::new(Field::clone(ends).with_data_type(Int32)), values.clone())
        }
        _ => return None,
    };
    (queried != *stored).then_some(queried)
}

impl TableSchema {
    pub fn has_narrow_keys(&self) -> bool {
        self.walk().any(|column| match column.leaf_type() {
            Some(DataType::Dictionary(keys, _)) => is_narrow(keys),
            Some(DataType::RunEndEncoded(ends, _)) => is_narrow(ends.data_type()),
            _ => false,
        })
    }

    /// The same columns, as a query sees them.
    pub fn for_queries(self: &Arc<Self>) -> Arc<Self> {
        fn change(column: &mut Column) {
            if let Some(queried) = for_queries(column) {
                column.shape = Shape::Leaf(queried);
            }
            column.children.iter_mut().for_each(change);
        }
        if self.walk().all(|column| for_queries(column).is_none()) {
            return self.clone();
        }
        let mut columns = self.columns().to_vec();
        columns.iter_mut().for_each(change);
        Arc::new(self.with_types_of(columns))
    }
}
