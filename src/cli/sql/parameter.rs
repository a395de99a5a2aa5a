//! `--param NAME=VALUE`.

use std::collections::HashMap;

use ledgerlake::arrow::datatypes::DataType;
use ledgerlake::datafusion::common::{ParamValues, ScalarValue};

/// Only what prints the same again is taken for a number, so `007` and `+1` stay text.
pub fn parse(given: &str) -> Result<(String, ScalarValue), &'static str> {
    let (name, text) = given.split_once('=').ok_or("write it as NAME=VALUE, or 1=VALUE for $1")?;
    let quoted = text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
    let number = text.parse::<i64>().ok().map(ScalarValue::from).or_else(|| decimal(text));
    let prints_so = |number: &ScalarValue| {
        number.cast_to(&DataType::Utf8).is_ok_and(|printed| printed == ScalarValue::from(text))
    };
    let value = number.filter(prints_so).unwrap_or_else(|| quoted.unwrap_or(text).into());
    Ok((name.trim_start_matches('$').to_owned(), value))
}

fn decimal(text: &str) -> Option<ScalarValue> {
    let (whole, fraction) = text.split_once('.')?;
    let digits = u8::try_from(whole.trim_start_matches('-').len() + fraction.len()).ok()?;
    let scale = i8::try_from(fraction.len()).ok()?;
    ScalarValue::from(text).cast_to(&DataType::Decimal128(digits, scale)).ok()
}

pub fn values(given: &[(String, ScalarValue)]) -> Option<ParamValues> {
    (!given.is_empty()).then(|| given.iter().cloned().collect::<HashMap<_, _>>().into())
}
