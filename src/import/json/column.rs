//! The values that a block of JSON objects has under one key.

use arrow::array::{Array, ArrayRef, StringBuilder, UInt32Array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::{DataType, FieldRef};
use arrow::json::ReaderBuilder;

use super::observer::{Observer, string_in};
use crate::error::{Error, Result};
use crate::import::observed_schema::ObservedField;
use crate::import::values::{FastColumn, Locale};

#[derive(Default)]
pub struct Column<'a> {
    /// Those that aren't null, as written, each with its row.
    values: Vec<(usize, &'a str)>,
    next_row: usize,
    /// The same, if they are plain numbers, dates or times.
    plain: Option<FastColumn>,
}

impl<'a> Column<'a> {
    /// False if the row has had this key.
    pub fn push(&mut self, row: usize, json: &'a str) -> bool {
        if json != "null" {
            self.values.push((row, json));
        }
        std::mem::replace(&mut self.next_row, row + 1) <= row
    }

    /// An error comes with its line.
    pub fn observe(
        &mut self,
        observer: &mut Observer<'_>,
        seen: &mut ObservedField,
        known: Option<&DataType>,
        line: impl Fn(usize) -> u64,
    ) -> Result<(), (u64, Error)> {
        let is_quoted = self.values.first().is_some_and(|it| it.1.starts_with('"'));
        let cell = |at: usize| match self.values[at].1.as_bytes() {
            [b'"', text @ .., b'"'] if is_quoted && !text.is_empty() => text,
            other => other,
        };
        // A string is never taken for a number.
        let plain = FastColumn::read(self.values.len(), cell, observer.words);
        self.plain = plain.filter(|it| it.is_number() != is_quoted);
        let mut observe = |&(row, json): &(usize, &str)| {
            observer.line = line(row);
            observer.value(json, seen, known).map_err(|error| (line(row), error))
        };
        let Some(plain) = &self.plain else {
            return self.values.iter().try_for_each(observe);
        };
        plain.examples.iter().try_for_each(|&at| observe(&self.values[at]))?;
        if let ObservedField::Values(profile) = seen {
            profile.count_typed(plain.others());
        }
        Ok(())
    }

    /// With the type `to` if that is quick, and otherwise as the field says.
    pub fn decode(
        &self,
        rows: usize,
        as_text: &FieldRef,
        to: &DataType,
        locale: Locale,
    ) -> Result<ArrayRef> {
        let present =
            match (self.plain.as_ref().and_then(|it| it.to_array(to, locale)), as_text.data_type())
            {
                (Some(plain), _) => plain,
                (_, DataType::Null) => return Ok(new_null_array(&DataType::Null, rows)),
                (_, DataType::Utf8) => self.texts()?,
                _ => self.nested(as_text)?,
            };
        if present.len() == rows {
            return Ok(present);
        }
        let mut places = vec![None; rows];
        (0..).zip(&self.values).for_each(|(at, &(row, _))| places[row] = Some(at));
        Ok(take(&present, &UInt32Array::from(places), None)?)
    }

    fn texts(&self) -> Result<ArrayRef> {
        let bytes = self.values.iter().map(|it| it.1.len()).sum();
        let mut texts = StringBuilder::with_capacity(self.values.len(), bytes);
        for (_, json) in &self.values {
            texts.append_value(string_in(json)?.as_deref().unwrap_or(json));
        }
        Ok(std::sync::Arc::new(texts.finish()))
    }

    fn nested(&self, field: &FieldRef) -> Result<ArrayRef> {
        let builder = ReaderBuilder::new_with_field(field.clone()).with_coerce_primitive(true);
        let mut decoder = builder.with_batch_size(self.values.len() + 1).build_decoder()?;
        self.values.iter().try_for_each(|it| decoder.decode(it.1.as_bytes()).map(drop))?;
        let batch =
            decoder.flush()?.ok_or_else(|| Error::bad_input("the JSON can't be decoded"))?;
        Ok(batch.column(0).clone())
    }
}
