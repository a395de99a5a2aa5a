//! A point as DuckDB's `read_parquet` takes it: its files, and its columns by field id.

use std::collections::HashSet;

use ledgerlake::SegmentInfo;
use ledgerlake::arrow::datatypes::{DataType, Field, FieldRef, Schema, TimeUnit};

use crate::failure::{Failure, Outcome};
use crate::terminal::escape::is_harmful;

/// What can follow `FROM`. `schema` has the field ids.
pub fn call(segments: &[SegmentInfo], schema: &Schema) -> Outcome<String> {
    let columns = named(schema.fields());
    check_names(schema.fields())?;
    if segments.is_empty() {
        let null = |field: &FieldRef| {
            Ok(format!("NULL::{} AS {}", type_of(field)?, identifier(field.name())))
        };
        return Ok(format!(
            "(SELECT {} WHERE false)",
            joined(schema.fields().iter().map(null), ", ")?
        ));
    }
    let files = segments.iter().map(|segment| Ok(text(&without_patterns(&segment.path))));
    Ok(format!(
        "read_parquet([\n  {}\n], hive_partitioning = false, schema = MAP {{\n  {}\n}})",
        joined(files, ",\n  ")?,
        joined(columns.into_iter().map(entry), ",\n  ")?
    ))
}

fn joined(parts: impl Iterator<Item = Outcome<String>>, between: &str) -> Outcome<String> {
    Ok(parts.collect::<Outcome<Vec<_>>>()?.join(between))
}

fn named(fields: &[FieldRef]) -> Vec<(&str, &Field)> {
    fields.iter().map(|field| (&field.name()[..], &**field)).collect()
}

/// The fields inside, by the names that DuckDB wants for them.
fn children(field: &Field) -> Vec<(&str, &Field)> {
    match field.data_type() {
        DataType::Struct(fields) => named(fields),
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            vec![("element", item)]
        }
        DataType::Map(entries, _) => ["key", "value"]
            .into_iter()
            .zip(children(entries))
            .map(|(name, (_, field))| (name, field))
            .collect(),
        _ => Vec::new(),
    }
}

fn entry((name, field): (&str, &Field)) -> Outcome<String> {
    let id = field.metadata().get("PARQUET:field_id").ok_or_else(|| refuse(field, "has no id"))?;
    let inner = joined(children(field).into_iter().map(entry), ", ")?;
    let inner = if inner.is_empty() { inner } else { format!(", children: MAP {{{inner}}}") };
    Ok(format!(
        "{id}: {{name: {}, type: {}, default_value: NULL{inner}}}",
        text(name),
        text(&type_of(field)?)
    ))
}

fn type_of(field: &Field) -> Outcome<String> {
    use DataType as T;
    let inner = || joined(children(field).into_iter().map(|(_, field)| type_of(field)), ", ");
    let name = match field.data_type() {
        T::FixedSizeBinary(16) if field.extension_type_name() == Some("arrow.uuid") => "UUID",
        text if text.is_string() && field.extension_type_name() == Some("arrow.json") => "JSON",
        T::Boolean => "BOOLEAN",
        T::Int8 => "TINYINT",
        T::Int16 => "SMALLINT",
        T::Int32 | T::Null => "INTEGER",
        T::Int64 => "BIGINT",
        T::UInt8 => "UTINYINT",
        T::UInt16 => "USMALLINT",
        T::UInt32 => "UINTEGER",
        T::UInt64 => "UBIGINT",
        T::Float16 | T::Float32 => "FLOAT",
        T::Float64 => "DOUBLE",
        T::Utf8 | T::LargeUtf8 | T::Utf8View => "VARCHAR",
        T::Binary | T::LargeBinary | T::BinaryView | T::FixedSizeBinary(_) => "BLOB",
        T::Date32 => "DATE",
        T::Time64(TimeUnit::Nanosecond) => "TIME_NS",
        T::Time32(TimeUnit::Millisecond) | T::Time64(_) => "TIME",
        T::Timestamp(TimeUnit::Millisecond | TimeUnit::Microsecond, None) => "TIMESTAMP",
        T::Timestamp(TimeUnit::Millisecond | TimeUnit::Microsecond, Some(_)) => "TIMESTAMPTZ",
        T::Timestamp(TimeUnit::Nanosecond, None) => "TIMESTAMP_NS",
        T::Timestamp(TimeUnit::Nanosecond, Some(_)) => "TIMESTAMPTZ_NS",
        T::Decimal32(digits, scale)
        | T::Decimal64(digits, scale)
        | T::Decimal128(digits, scale)
        | T::Decimal256(digits @ ..=38, scale) => {
            return Ok(format!("DECIMAL({digits}, {scale})"));
        }
        T::List(_) | T::LargeList(_) | T::FixedSizeList(..) => {
            return Ok(format!("{}[]", inner()?));
        }
        T::Map(..) => return Ok(format!("MAP({})", inner()?)),
        T::Struct(fields) => {
            check_names(fields)?;
            let member =
                |field: &FieldRef| Ok(format!("{} {}", identifier(field.name()), type_of(field)?));
            return Ok(format!("STRUCT({})", joined(fields.iter().map(member), ", ")?));
        }
        // Parquet has no type for these, or DuckDB has none, so it would give other values.
        other => return Err(refuse(field, &format!("holds {other}"))),
    };
    Ok(name.to_owned())
}

fn check_names(fields: &[FieldRef]) -> Outcome {
    let mut seen = HashSet::new();
    let clash = |field: &&FieldRef| {
        field.name().is_empty() || !seen.insert(field.name().to_ascii_lowercase())
    };
    fields
        .iter()
        .find(clash)
        .map_or(Ok(()), |field| Err(refuse(field, "has no name of its own, letter case aside")))
}

fn refuse(field: &Field, problem: &str) -> Failure {
    Failure::Other(format!(
        "DuckDB can't read these files exactly: column {:?} {problem}; give it the rows instead, from sql --format arrow",
        field.name()
    ))
}

/// DuckDB takes a path for a pattern.
fn without_patterns(path: &str) -> String {
    path.chars().map(|c| if "*?[".contains(c) { format!("[{c}]") } else { c.into() }).collect()
}

fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn text(text: &str) -> String {
    let spell = |c: char| match c {
        '\'' => "''".to_owned(),
        _ if is_harmful(c) => format!("' || chr({}) || '", u32::from(c)),
        _ => c.into(),
    };
    format!("'{}'", text.chars().map(spell).collect::<String>())
}
