//! Extension types: the field metadata that says what a column's stored values mean.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, FixedSizeBinaryArray};
use arrow::datatypes::{DataType, Field};
use serde_json::Value;

use super::arrays::cast;
use super::extension::{ADJUSTED_TO_UTC, EXTENSION_NAME, JSON, PARAMETERS, UUID, can_be_stored_as};
use super::{Column, decoded_type};

#[derive(PartialEq)]
struct Extension<'a> {
    name: &'a str,
    /// As JSON where they are that, so that spaces and the order of keys don't count.
    parameters: Option<Value>,
}

impl<'a> Extension<'a> {
    fn of(metadata: impl Fn(&str) -> Option<&'a String>, stored: &DataType) -> Option<Self> {
        if matches!(decoded_type(stored), DataType::Time32(_) | DataType::Time64(_))
            && metadata(ADJUSTED_TO_UTC).is_some()
        {
            return Some(Self { name: "TIME adjusted to UTC", parameters: None });
        }
        let name = metadata(EXTENSION_NAME).filter(|name| can_be_stored_as(name, stored))?;
        let parameters = metadata(PARAMETERS).filter(|text| !matches!(&text[..], "" | "{}"));
        let parse = |text: &String| serde_json::from_str(text).unwrap_or_else(|_| text[..].into());
        Some(Self { name, parameters: parameters.map(parse) })
    }
}

impl fmt::Display for Extension<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.100}", self.name)?;
        self.parameters.iter().try_for_each(|all| write!(f, " {:.200}", all.to_string()))
    }
}

/// Refuses values that would mean something else in `column`, whose type is `stored`. Values
/// without an extension type are taken as the column's own stored values.
pub fn check_extension(given: &Field, column: &Column, stored: &DataType) -> Result<(), String> {
    let Some(theirs) = Extension::of(|key| given.metadata().get(key), given.data_type()) else {
        return Ok(());
    };
    match Extension::of(|key| column.metadata.get(key), stored) {
        Some(own) if own == theirs => Ok(()),
        Some(own) => Err(format!("it holds {own}, but the rows have {theirs}")),
        // These are the same bytes and the same text without their type.
        None if matches!(theirs.name, UUID | JSON) => Ok(()),
        None => Err(format!("it holds plain {stored}, but the rows have {theirs}")),
    }
}

/// A period is stored as a count since 1970, so `202602` would be in the year 18853.
pub fn check_plain_values(given: &Field, column: &Column) -> Result<(), String> {
    let is_period = column.metadata.get(EXTENSION_NAME).is_some_and(|name| name == "pandas.period");
    if is_period && given.extension_type_name().is_none() {
        return Err(format!(
            "it holds pandas.period, but the rows have plain {}",
            given.data_type()
        ));
    }
    Ok(())
}

/// 32 hexadecimal digits in either case, with all four hyphens or none, and perhaps in braces.
pub fn uuid_bytes(text: &str) -> Option<[u8; 16]> {
    let bare = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(text);
    let (groups, mut bytes) = (|| bare.split('-').map(str::len), [0; 16]);
    hex::decode_to_slice(bare.replace('-', ""), &mut bytes).ok()?;
    (groups().eq([8, 4, 4, 4, 12]) || groups().eq([32])).then_some(bytes)
}

/// The values, as bytes if they are text for a column of UUIDs.
pub fn parse_uuids(values: ArrayRef, column: &Column) -> Result<ArrayRef, String> {
    let is_uuid = column.metadata.get(EXTENSION_NAME).is_some_and(|name| name == UUID)
        && column.leaf_type().is_some_and(|stored| can_be_stored_as(UUID, stored));
    if !is_uuid || !values.data_type().is_string() {
        return Ok(values);
    }
    let parse = |text: &str| uuid_bytes(text).ok_or_else(|| format!("'{text:.80}' isn't a UUID"));
    let texts = cast(&values, &DataType::Utf8View)?;
    let uuids = texts.as_string_view().iter().map(|text| text.map(parse).transpose());
    let uuids = uuids.collect::<Result<Vec<_>, _>>()?.into_iter();
    let array = FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids, 16);
    Ok(Arc::new(array.map_err(|error| error.to_string())?))
}
