//! Turns text into a column's type, or says which value doesn't fit.
//!
//! Arrow does the parsing. It rounds and cuts without a word, so each value's
//! shape is checked first.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt64Array};
use arrow::compute::{cast, take_record_batch};
use arrow::datatypes::{DataType, TimeUnit};

use super::number::{Number, is_non_finite};
use crate::error::{Error, Result};
use crate::schema::{TableSchema, conform_with};

/// Parses a batch whose values are all text. `lines` has each row's line number.
pub fn parse_batch(
    batch: &RecordBatch,
    lines: &[u64],
    schema: &TableSchema,
) -> Result<RecordBatch> {
    let parse = |rows: &RecordBatch| conform_with(rows, schema, parse_values);
    parse(batch).map_err(|error| {
        let first =
            |rows: u64| parse(&take_record_batch(batch, &UInt64Array::from_iter_values(0..rows))?);
        let counts: Vec<_> = (1..=lines.len() as u64).collect();
        let row = counts.partition_point(|&rows| first(rows).is_ok());
        match (lines.get(row), first(0)) {
            (Some(&line), Ok(_)) => at_line(line, first(row as u64 + 1).err().unwrap_or(error)),
            _ => error,
        }
    })
}

pub fn at_line(line: u64, error: Error) -> Error {
    error.within(format_args!("line {line}"))
}

fn parse_values(array: &ArrayRef, to: &DataType) -> Result<ArrayRef, String> {
    let texts = array
        .as_string_opt::<i32>()
        .ok_or_else(|| format!("it holds {to}, but the value is nested"))?;
    if texts.null_count() == texts.len() {
        return Ok(arrow::array::new_null_array(to, texts.len()));
    }
    let misfit = |text: &str| {
        format!("it holds {to}, which can't take the value {:?}", format!("{text:.80}"))
    };
    if let Some(text) = texts.iter().flatten().find(|text| !has_shape_for(text, to)) {
        return Err(misfit(text));
    }
    let parsed = cast(array, to).map_err(|error| error.to_string())?;
    match (0..texts.len()).find(|&row| parsed.is_null(row) && texts.is_valid(row)) {
        Some(row) => Err(misfit(texts.value(row))),
        None => Ok(parsed),
    }
}

fn has_shape_for(text: &str, to: &DataType) -> bool {
    use DataType as T;
    let number = || Number::parse(text);
    match to {
        T::Utf8 | T::LargeUtf8 | T::Utf8View => true,
        integer if integer.is_integer() => true,
        T::Boolean => is_boolean(text),
        T::Float64 => number().map_or_else(|| is_non_finite(text), |number| number.fits_f64()),
        T::Float32 => {
            number().map_or_else(|| is_non_finite(text), |number| number.survives::<f32>())
        }
        T::Decimal32(_, scale)
        | T::Decimal64(_, scale)
        | T::Decimal128(_, scale)
        | T::Decimal256(_, scale) => {
            number().is_some_and(|number| number.places().1 <= i64::from(*scale))
        }
        T::Date32 | T::Date64 => is_date(text),
        T::Timestamp(unit, zone) => {
            (is_date(text) && zone.is_none())
                || timestamp_shape(text)
                    .is_some_and(|shape| shape.unit <= *unit && shape.zoned == zone.is_some())
        }
        T::Time32(unit) | T::Time64(unit) => {
            time_shape(text).is_some_and(|shape| shape.unit <= *unit && !shape.zoned)
        }
        _ => false,
    }
}

pub fn is_boolean(text: &str) -> bool {
    text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false")
}

/// Whether `text` is `model` with a digit for each `0`.
fn is_like(text: &str, model: &str) -> bool {
    let alike =
        |(byte, model): (u8, u8)| if model == b'0' { byte.is_ascii_digit() } else { byte == model };
    text.len() == model.len() && text.bytes().zip(model.bytes()).all(alike)
}

pub fn is_date(text: &str) -> bool {
    is_like(text, "0000-00-00")
}

pub struct TimeShape {
    /// The coarsest unit that keeps every digit.
    pub unit: TimeUnit,
    pub zoned: bool,
}

pub fn timestamp_shape(text: &str) -> Option<TimeShape> {
    let (date, time) = text.split_at_checked(10)?;
    time_shape(time.strip_prefix(['T', ' ']).filter(|_| is_date(date))?)
}

/// `09:30:00`, with any fraction of a second and any zone after it.
pub fn time_shape(text: &str) -> Option<TimeShape> {
    let (clock, rest) = text.split_at_checked(8)?;
    let digits = rest.strip_prefix('.').unwrap_or("");
    let count = digits.bytes().take_while(u8::is_ascii_digit).count();
    let unit = match digits[..count].trim_end_matches('0').len() {
        0 => TimeUnit::Second,
        1..=3 => TimeUnit::Millisecond,
        4..=6 => TimeUnit::Microsecond,
        7..=9 => TimeUnit::Nanosecond,
        _ => return None,
    };
    let zone = if count > 0 { &digits[count..] } else { rest };
    // Arrow would carry a leap second over into the next minute.
    (is_like(clock, "00:00:00") && !clock.ends_with("60"))
        .then_some(TimeShape { unit, zoned: !zone.is_empty() })
}

/// A row is held in memory whole, in arrays with 32-bit offsets.
pub const MAX_ROW_BYTES: usize = 1 << 30;

pub fn check_row_size(bytes: usize) -> Result<()> {
    if bytes > MAX_ROW_BYTES {
        return Err(Error::bad_input(format!("the row is longer than {MAX_ROW_BYTES} bytes")));
    }
    Ok(())
}
