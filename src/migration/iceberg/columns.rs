//! Iceberg's columns.

use arrow::datatypes::{DataType, TimeUnit};
use ledgerlake_core::schema::{EXTENSION_NAME, Shape, UUID, parse_value_type};
use serde_json::Value;

use crate::error::{Error, Result};
use crate::migration::source::{SourceField, unsupported};

fn malformed() -> Error {
    Error::bad_input("its schema is malformed")
}

/// `mapping` has the names that these fields go by in files without ids.
pub fn fields(of_struct: &Value, mapping: &Value) -> Result<Vec<SourceField>> {
    let column = |field: &Value| {
        let name = field["name"].as_str().ok_or_else(malformed)?;
        let made = match field["initial-default"].is_null() {
            true => part(name, [&field["id"], &field["type"], &field["required"]], mapping),
            false => Err(unsupported("a default for older rows")),
        };
        made.map_err(|error| error.within(format_args!("column {name:?}")))
    };
    of_struct["fields"].as_array().ok_or_else(malformed)?.iter().map(column).collect()
}

fn part(name: &str, [id, kind, required]: [&Value; 3], mapping: &Value) -> Result<SourceField> {
    let mapped = mapping
        .as_array()
        .into_iter()
        .flatten()
        .find(|it| it["field-id"] == *id)
        .unwrap_or(&Value::Null);
    let inside = |name: &str| {
        let is_required =
            if name == "key" { &Value::Bool(true) } else { &kind[format!("{name}-required")] };
        part(name, [&kind[format!("{name}-id")], &kind[name], is_required], &mapped["fields"])
    };
    let shape = match (kind.as_str(), kind["type"].as_str()) {
        (Some(leaf), _) => (Shape::Leaf(primitive(leaf)?), Vec::new()),
        (_, Some("struct")) => (Shape::Struct, fields(kind, &mapped["fields"])?),
        (_, Some("list")) => (Shape::List, vec![inside("element")?]),
        (_, Some("map")) => SourceField::map_of(inside("key")?, inside("value")?),
        _ => return Err(malformed()),
    };
    let names = mapped["names"].as_array().into_iter().flatten().filter_map(Value::as_str);
    Ok(SourceField {
        metadata: (*kind == "uuid")
            .then(|| (EXTENSION_NAME.to_owned(), UUID.to_owned()))
            .into_iter()
            .collect(),
        identity: id.to_string(),
        field_id: Some(id.as_i64().and_then(|id| id.try_into().ok()).ok_or_else(malformed)?),
        stored_as: names.map(str::to_owned).collect(),
        ..SourceField::part(name, shape, *required != true)
    })
}

fn primitive(name: &str) -> Result<DataType> {
    use TimeUnit::{Microsecond, Nanosecond};
    Ok(match name {
        "boolean" => DataType::Boolean,
        "int" => DataType::Int32,
        "long" => DataType::Int64,
        "float" => DataType::Float32,
        "double" => DataType::Float64,
        "date" => DataType::Date32,
        "time" => DataType::Time64(Microsecond),
        "timestamp" => DataType::Timestamp(Microsecond, None),
        "timestamptz" => DataType::Timestamp(Microsecond, Some("UTC".into())),
        "timestamp_ns" => DataType::Timestamp(Nanosecond, None),
        "timestamptz_ns" => DataType::Timestamp(Nanosecond, Some("UTC".into())),
        "string" => DataType::Utf8,
        "uuid" => DataType::FixedSizeBinary(16),
        "binary" => DataType::Binary,
        "unknown" => DataType::Null,
        _ => {
            let ours = match (name.strip_prefix("decimal("), name.strip_prefix("fixed[")) {
                (Some(rest), _) => format!("decimal128({rest}"),
                (_, Some(rest)) => format!("fixed_size_binary({}", rest.replace(']', ")")),
                _ => String::new(),
            };
            parse_value_type(&ours.replace(' ', ""))
                .ok_or_else(|| unsupported(format_args!("the type {name}")))?
        }
    })
}
