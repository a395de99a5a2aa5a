//! A statement's parameters as text that gives the same values back.

use std::collections::HashMap;

use arrow::datatypes::DataType;
use datafusion::common::{ParamValues, ScalarValue};
use ledgerlake_core::schema::{format_value_type, parse_value_type};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::sql::clause_value::by_name;

/// A value that a [`Receipt`](crate::Receipt)'s statement was given.
///
/// [`Recording::tag_inputs`](crate::Recording::tag_inputs) has an example.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReceiptParameter {
    /// What follows the `$`.
    pub name: String,
    /// Its type as an event spells it, such as `int64`.
    #[serde(rename = "type")]
    pub data_type: String,
    /// Text that casts to it. `None` for null.
    pub value: Option<String>,
}

impl ReceiptParameter {
    fn of(name: String, given: &ScalarValue) -> Result<Self> {
        let text = given.cast_to(&DataType::Utf8).ok();
        let value = text.as_ref().and_then(ScalarValue::try_as_str).flatten().map(str::to_owned);
        let data_type = format_value_type(&given.data_type()).unwrap_or_default();
        let parameter = Self { name, data_type, value };
        if parameter.scalar().is_ok_and(|again| again == *given) {
            return Ok(parameter);
        }
        Err(Error::bad_input(format!(
            "a receipt can't hold ${}, a {}, exactly; pass text, and convert it in the statement",
            parameter.name,
            given.data_type()
        )))
    }

    fn scalar(&self) -> Result<ScalarValue> {
        let unknown = || Error::bad_input(format!("unknown type {:.80}", self.data_type));
        let data_type = parse_value_type(&self.data_type).ok_or_else(unknown)?;
        Ok(match &self.value {
            None => ScalarValue::try_from(&data_type)?,
            Some(text) => ScalarValue::from(&text[..]).cast_to(&data_type)?,
        })
    }
}

pub fn spell(given: Option<ParamValues>) -> Result<Vec<ReceiptParameter>> {
    by_name(given).into_iter().map(|(name, value)| ReceiptParameter::of(name, &value)).collect()
}

pub fn values(parameters: &[ReceiptParameter]) -> Result<ParamValues> {
    let value = |parameter: &ReceiptParameter| {
        let within = |error: Error| error.within(format_args!("in ${}", parameter.name));
        Ok((parameter.name.clone(), parameter.scalar().map_err(within)?))
    };
    Ok(parameters.iter().map(value).collect::<Result<HashMap<_, _>>>()?.into())
}
