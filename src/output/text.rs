//! Values as text, for the `table` and `csv` formats.

use std::borrow::Cow;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, FieldRef, SchemaRef};
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};

use super::escape::harmless;
use super::json;
use super::values::{as_uuids, fixed_time_format, uuid_text};

/// A column's values as text. Lists, structs and maps become JSON.
fn cells(field: &FieldRef, column: &ArrayRef) -> Result<Vec<Option<String>>, ArrowError> {
    if column.data_type().is_nested() {
        return json::cells(field, column);
    }
    if let Some(uuids) = as_uuids(field, column) {
        return Ok(uuids.iter().map(|bytes| bytes.map(uuid_text)).collect());
    }
    let options =
        FormatOptions::new().with_timestamp_tz_format(fixed_time_format(column.data_type()));
    let (formatter, nulls) = (ArrayFormatter::try_new(column, &options)?, column.logical_nulls());
    let is_valid = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
    (0..column.len())
        .map(|row| is_valid(row).then(|| formatter.value(row).try_to_string()).transpose())
        .collect()
}

/// Column by column.
pub fn cell_texts(batch: &RecordBatch) -> Result<Vec<Vec<Option<String>>>, ArrowError> {
    let fields = batch.schema_ref().fields().iter();
    fields.zip(batch.columns()).map(|(field, column)| cells(field, column)).collect()
}

/// Each row, with every value as harmless text.
pub fn for_table(batch: &RecordBatch) -> Result<impl Iterator<Item = Vec<String>>, ArrowError> {
    let columns = cell_texts(batch)?;
    let shown = |cell: &Option<String>| harmless(cell.as_deref().unwrap_or("NULL")).into_owned();
    Ok((0..batch.num_rows())
        .map(move |row| columns.iter().map(|cells| shown(&cells[row])).collect()))
}

fn escape_formula(text: &mut String) {
    if let Cow::Owned(escaped) = super::escape::escape_formula(text) {
        *text = escaped;
    }
}

fn is_text(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => is_text(values),
        DataType::RunEndEncoded(_, values) => is_text(values.data_type()),
        other => other.is_string(),
    }
}

pub fn csv_header(schema: &SchemaRef, escapes_formulas: bool) -> Vec<u8> {
    let mut names: Vec<_> = schema.fields().iter().map(|field| field.name().clone()).collect();
    names.iter_mut().filter(|_| escapes_formulas).for_each(escape_formula);
    let mut line = Vec::new();
    csv_line(names.iter().map(|name| Some(&name[..])), &mut line);
    line
}

pub fn csv_rows(
    batch: &RecordBatch,
    escapes_formulas: bool,
    lines: &mut Vec<u8>,
) -> Result<(), ArrowError> {
    let mut columns = cell_texts(batch)?;
    for (cells, column) in columns.iter_mut().zip(batch.columns()) {
        if escapes_formulas && is_text(column.data_type()) {
            cells.iter_mut().flatten().for_each(escape_formula);
        }
    }
    for row in 0..batch.num_rows() {
        csv_line(columns.iter().map(|cells| cells[row].as_deref()), lines);
    }
    Ok(())
}

/// Null is an empty cell and the empty string is `""`, which the `csv` crate can't write apart.
/// Other delimiters are quoted too, since a reader or a spreadsheet may look for them.
fn csv_line<'a>(cells: impl Iterator<Item = Option<&'a str>>, line: &mut Vec<u8>) {
    for (position, cell) in cells.enumerate() {
        line.extend((position > 0).then_some(b','));
        match cell {
            Some(text)
                if text.is_empty() || text.contains([',', ';', '\t', '|', '"', '\n', '\r']) =>
            {
                line.extend(format!("\"{}\"", text.replace('"', "\"\"")).as_bytes());
            }
            _ => line.extend(cell.unwrap_or_default().as_bytes()),
        }
    }
    line.push(b'\n');
}
