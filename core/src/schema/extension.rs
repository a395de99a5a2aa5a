//! The names of extension types, and their form in a column's metadata.

use std::collections::HashMap;

use arrow::datatypes::DataType;

use super::decoded_type;

pub const EXTENSION_NAME: &str = "ARROW:extension:name";

pub const PARAMETERS: &str = "ARROW:extension:metadata";

pub const UUID: &str = "arrow.uuid";

pub const JSON: &str = "arrow.json";

pub fn can_be_stored_as(extension: &str, stored: &DataType) -> bool {
    match extension {
        UUID => *decoded_type(stored) == DataType::FixedSizeBinary(16),
        JSON => decoded_type(stored).is_string(),
        _ => true,
    }
}

/// Other readers refuse a whole file or stream for a UUID that isn't 16 bytes, and Parquet's
/// writer overlooks JSON whose empty parameters are left out.
pub fn normalize(metadata: &mut HashMap<String, String>, stored: &DataType) {
    match metadata.get(EXTENSION_NAME) {
        Some(name) if !can_be_stored_as(name, stored) => {
            metadata.retain(|key, _| key != EXTENSION_NAME && key != PARAMETERS);
        }
        Some(name) if name == JSON => drop(metadata.entry(PARAMETERS.to_owned()).or_default()),
        _ => {}
    }
}

/// Where a time of day has this key, Parquet's writer says that it is in UTC.
pub const ADJUSTED_TO_UTC: &str = "adjusted_to_utc";
