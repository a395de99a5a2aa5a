//! Two steps on Arrow arrays that several conversions share.

use arrow::array::{Array, ArrayRef, make_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::DataType;

use crate::error::Result;

pub fn cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef, String> {
    if array.data_type() == to {
        return Ok(array.clone());
    }
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    cast_with_options(array, to, &strict).map_err(|error| error.to_string())
}

/// A list or map with the same offsets and nulls over other items.
pub fn with_child(array: &ArrayRef, to: DataType, child: &ArrayRef) -> Result<ArrayRef, String> {
    let data = array.to_data().into_builder().data_type(to);
    let data = data.child_data(vec![child.to_data()]).build();
    data.map(make_array).map_err(|error| error.to_string())
}
