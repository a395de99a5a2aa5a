//! Times and UUIDs as all the text formats write them.

use arrow::array::{Array, AsArray, FixedSizeBinaryArray};
use arrow::datatypes::{DataType, Field, TimeUnit};

/// Arrow drops a fraction's trailing zeros. An instant in UTC microseconds, such
/// as a commit time, always gets all six digits.
pub fn fixed_time_format(data_type: &DataType) -> Option<&'static str> {
    let DataType::Timestamp(TimeUnit::Microsecond, Some(zone)) = data_type else {
        return None;
    };
    ["UTC", "+00:00"].contains(&&**zone).then_some("%Y-%m-%dT%H:%M:%S%.6fZ")
}

/// The values of a column of UUIDs.
pub fn as_uuids<'a>(field: &Field, column: &'a dyn Array) -> Option<&'a FixedSizeBinaryArray> {
    let is_uuid = field.extension_type_name() == Some("arrow.uuid");
    column.as_fixed_size_binary_opt().filter(|bytes| is_uuid && bytes.value_length() == 16)
}

pub fn uuid_text(bytes: &[u8]) -> String {
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode(&bytes[group])).join("-")
}
