//! Values as text, for the `table` and `csv` formats.

use std::borrow::Cow;
use std::sync::Arc;

use ledgerlake::arrow::array::{Array, ArrayRef, RecordBatch, StringArray};
use ledgerlake::arrow::datatypes::{DataType, FieldRef, SchemaRef, TimeUnit};
use ledgerlake::arrow::error::ArrowError;
use ledgerlake::arrow::util::display::{ArrayFormatter, FormatOptions};
use ledgerlake::arrow::util::pretty::pretty_format_batches_with_schema;

use super::json;

/// The text with its control characters spelled out, so that it can't drive a terminal.
pub fn harmless(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    let spell =
        |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(spell).collect::<String>().into()
}

/// Arrow drops a fraction's trailing zeros. An instant in UTC microseconds, such
/// as a commit time, always gets all six digits.
pub fn fixed_time_format(data_type: &DataType) -> Option<&'static str> {
    let DataType::Timestamp(TimeUnit::Microsecond, Some(zone)) = data_type else {
        return None;
    };
    ["UTC", "+00:00"].contains(&&**zone).then_some("%Y-%m-%dT%H:%M:%S%.6fZ")
}

/// A column's values as text. Lists, structs and maps become JSON.
fn cells(field: &FieldRef, column: &ArrayRef) -> Result<Vec<Option<String>>, ArrowError> {
    if column.data_type().is_nested() {
        return json::cells(field, column);
    }
    let options =
        FormatOptions::new().with_timestamp_tz_format(fixed_time_format(column.data_type()));
    let (formatter, nulls) = (ArrayFormatter::try_new(column, &options)?, column.logical_nulls());
    let is_valid = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
    (0..column.len())
        .map(|row| is_valid(row).then(|| formatter.value(row).try_to_string()).transpose())
        .collect()
}

fn columns(batch: &RecordBatch) -> Result<Vec<Vec<Option<String>>>, ArrowError> {
    let fields = batch.schema_ref().fields().iter();
    fields.zip(batch.columns()).map(|(field, column)| cells(field, column)).collect()
}

/// The batch with every value as harmless text.
pub fn for_table(batch: &RecordBatch) -> Result<RecordBatch, ArrowError> {
    let shown = columns(batch)?.into_iter().map(|cells| {
        let texts = cells.iter().map(|cell| harmless(cell.as_deref().unwrap_or("NULL")));
        Arc::new(StringArray::from_iter_values(texts)) as ArrayRef
    });
    RecordBatch::try_from_iter(
        batch.schema_ref().fields().iter().map(|field| harmless(field.name())).zip(shown),
    )
}

/// Lays out batches that came from [`for_table`].
pub fn table(schema: &SchemaRef, batches: &[RecordBatch]) -> Result<String, ArrowError> {
    let header = for_table(&RecordBatch::new_empty(schema.clone()))?.schema();
    Ok(format!("{}\n", pretty_format_batches_with_schema(header, batches)?))
}

pub fn csv_header(schema: &SchemaRef) -> Vec<u8> {
    let mut line = Vec::new();
    csv_line(schema.fields().iter().map(|field| Some(&field.name()[..])), &mut line);
    line
}

pub fn csv_rows(batch: &RecordBatch, lines: &mut Vec<u8>) -> Result<(), ArrowError> {
    let columns = columns(batch)?;
    for row in 0..batch.num_rows() {
        csv_line(columns.iter().map(|cells| cells[row].as_deref()), lines);
    }
    Ok(())
}

/// Null is an empty cell and the empty string is `""`, which the `csv` crate can't write apart.
fn csv_line<'a>(cells: impl Iterator<Item = Option<&'a str>>, line: &mut Vec<u8>) {
    for (position, cell) in cells.enumerate() {
        line.extend((position > 0).then_some(b','));
        match cell {
            Some(text) if text.is_empty() || text.contains([',', '"', '\n', '\r']) => {
                line.extend(format!("\"{}\"", text.replace('"', "\"\"")).as_bytes());
            }
            _ => line.extend(cell.unwrap_or_default().as_bytes()),
        }
    }
    line.push(b'\n');
}
