//! Turns recorded bounds back into Arrow values.

use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Float64Array, PrimitiveArray, StringArray, new_null_array,
};
use arrow::compute::cast;
use arrow::datatypes::DataType;

use super::{integer_type, reinterpret, with_integer_type};
use crate::error::Result;

/// An array of `data_type` from bounds that were recorded under that type.
/// A bound that is absent or unreadable is null, which means unknown.
pub fn bound_values<'a>(
    data_type: &DataType,
    texts: impl ExactSizeIterator<Item = Option<&'a str>>,
) -> Result<ArrayRef> {
    fn parsed<T: FromStr>(text: Option<&str>) -> Option<T> {
        text?.parse().ok()
    }
    if let Some(integer) = integer_type(data_type) {
        macro_rules! integers {
            ($type:ty) => {
                reinterpret(
                    &texts
                        .map(parsed::<<$type as arrow::datatypes::ArrowPrimitiveType>::Native>)
                        .collect::<PrimitiveArray<$type>>(),
                    data_type.clone(),
                )
            };
        }
        return with_integer_type!(integer, integers);
    }
    let values: ArrayRef = match data_type {
        DataType::Boolean => Arc::new(texts.map(parsed::<bool>).collect::<BooleanArray>()),
        float if float.is_floating() => {
            Arc::new(texts.map(parsed::<f64>).collect::<Float64Array>())
        }
        text if text.is_string() => Arc::new(texts.collect::<StringArray>()),
        DataType::Binary
        | DataType::LargeBinary
        | DataType::BinaryView
        | DataType::FixedSizeBinary(_) => {
            Arc::new(texts.map(|text| hex::decode(text?).ok()).collect::<BinaryArray>())
        }
        _ => return Ok(new_null_array(data_type, texts.len())),
    };
    Ok(cast(&values, data_type)?)
}
