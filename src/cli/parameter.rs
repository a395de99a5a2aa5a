//! `--param NAME=VALUE`.

use std::collections::HashMap;

use ledgerlake::datafusion::common::{ParamValues, ScalarValue};

/// Only what prints the same again is taken for a number, so `007` and `1.50` stay text.
pub fn parse(given: &str) -> Result<(String, ScalarValue), &'static str> {
    let (name, text) = given.split_once('=').ok_or("write it as NAME=VALUE, or 1=VALUE for $1")?;
    let quoted = text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
    let value = match (quoted, text.parse::<i64>(), text.parse::<f64>()) {
        (Some(text), ..) => text.into(),
        (_, Ok(whole), _) if whole.to_string() == text => whole.into(),
        (_, _, Ok(number)) if text.contains('.') && number.to_string() == text => number.into(),
        _ => text.into(),
    };
    Ok((name.trim_start_matches('$').to_owned(), value))
}

pub fn values(given: &[(String, ScalarValue)]) -> Option<ParamValues> {
    (!given.is_empty()).then(|| given.iter().cloned().collect::<HashMap<_, _>>().into())
}
