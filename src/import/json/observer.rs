//! Checks JSON objects, and gathers what their values show.
//!
//! Arrow's reader can't do that: it doesn't tell `12` from `"12"`, passes over missing commas, and
//! takes the last of two keys alike.

use std::borrow::Cow;
use std::fmt;

use arrow::datatypes::DataType;
use ledgerlake_core::schema::{MAX_COLUMNS, Shape};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::objects::BARE;
use crate::error::{Error, Result};
use crate::import::observed_schema::{ObservedField, ObservedFields, mixed};
use crate::import::values::{ParseOptions, Profile, Written};

pub struct Observer<'a> {
    pub words: &'a ParseOptions,
    pub line: u64,
    keys: usize,
}

pub fn check_key_count(keys: usize) -> Result<()> {
    if keys <= MAX_COLUMNS {
        return Ok(());
    }
    Err(Error::bad_input(format!(
        "the objects have over {MAX_COLUMNS} different keys, and each would be a column"
    )))
}

fn parsed<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| Error::bad_input(error.to_string()))
}

/// The type of the items of a list, or of the values of a map.
fn inner(outer: Option<&DataType>) -> Option<&DataType> {
    match Shape::of(outer?)? {
        (Shape::Map { .. }, [entries]) => {
            Some(Shape::of(entries.data_type())?.1.get(1)?.data_type())
        }
        (Shape::Struct, _) => None,
        (_, items) => Some(items.first()?.data_type()),
    }
}

impl<'a> Observer<'a> {
    /// The rows have so many `keys` of their own.
    pub fn new(words: &'a ParseOptions, keys: usize) -> Self {
        Self { words, line: 0, keys }
    }

    fn object<'t>(
        &mut self,
        entries: Entries<'_>,
        members: &mut ObservedFields,
        known: &dyn Fn(&str) -> Option<&'t DataType>,
    ) -> Result<()> {
        let (mut next, mut is_in_order) = (0, true);
        for (Text(name), value) in &entries.0 {
            let position = members.position(name, next).unwrap_or_else(|| {
                self.keys += 1;
                members.push(name.to_string(), Profile::new(known(name)).into())
            });
            check_key_count(self.keys)?;
            (next, is_in_order) = (position + 1, is_in_order && position >= next);
            // A struct's fields are searched one by one, so only when that is needed.
            let known = value.get().starts_with(['{', '[']).then(|| known(name)).flatten();
            self.value(value.get(), members.at(position), known)
                .map_err(|error| error.within(format_args!("{name:?}")))?;
        }
        if is_in_order { Ok(()) } else { entries.check_keys() }
    }

    pub fn value(
        &mut self,
        json: &str,
        seen: &mut ObservedField,
        known: Option<&DataType>,
    ) -> Result<()> {
        let opening = json.bytes().next();
        if seen.is_empty() {
            let within = || Box::new(Profile::new(inner(known)).into());
            match (opening, known) {
                (Some(b'{'), Some(DataType::Map(..))) => *seen = ObservedField::Map(within()),
                (Some(b'{'), _) => *seen = ObservedField::Struct(ObservedFields::default()),
                (Some(b'['), _) => *seen = ObservedField::List(within()),
                _ => {}
            }
        }
        match (opening, seen) {
            (Some(b'n'), _) => Ok(()),
            (Some(b'{'), ObservedField::Struct(members)) => {
                self.object(parsed(json)?, members, &|name| match known? {
                    DataType::Struct(fields) => Some(fields.find(name)?.1.data_type()),
                    _ => None,
                })
            }
            (Some(b'{'), ObservedField::Map(values)) => {
                let entries: Entries<'_> = parsed(json)?;
                entries.check_keys()?;
                let mut entries = entries.0.into_iter();
                entries.try_for_each(|(_, value)| self.value(value.get(), values, inner(known)))
            }
            (Some(b'['), ObservedField::List(item)) => {
                let items: Vec<&RawValue> = parsed(json)?;
                items.into_iter().try_for_each(|value| self.value(value.get(), item, inner(known)))
            }
            (Some(b'{' | b'['), _)
            | (_, ObservedField::List(_) | ObservedField::Struct(_) | ObservedField::Map(_)) => {
                Err(mixed())
            }
            (_, ObservedField::Values(profile)) => self.scalar(json, profile),
        }
    }

    fn scalar(&self, json: &str, profile: &mut Profile) -> Result<()> {
        let string = string_in(json)?;
        let (text, written) = match string.as_deref().map(|it| (it, it.strip_prefix(BARE))) {
            Some((string, None)) => (string, Written::AsString),
            Some((_, Some(constant))) => (constant, Written::Plainly),
            None => (json, Written::Plainly),
        };
        profile.note_scalar();
        profile.observe(text, written, self.line, self.words);
        Ok(())
    }
}

/// The text of a value, if it is a string.
#[inline]
pub fn string_in(json: &str) -> Result<Option<Cow<'_, str>>> {
    Ok(match json.strip_prefix('"').and_then(|json| json.strip_suffix('"')) {
        Some(string) if string.as_bytes().contains(&b'\\') => Some(parsed::<Text<'_>>(json)?.0),
        string => string.map(Cow::from),
    })
}

/// Parsers disagree on which value of a repeated key wins.
pub fn repeated(key: &str) -> Error {
    Error::bad_input(format!("the key {key:?} is repeated"))
}

/// A JSON string, borrowed unless it holds escapes.
#[derive(Deserialize)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// An object's entries in the order written. Their values stay unparsed, so that no number
/// passes through a float.
pub struct Entries<'a>(pub Vec<(Text<'a>, &'a RawValue)>);

impl Entries<'_> {
    fn check_keys(&self) -> Result<()> {
        let mut keys: Vec<_> = self.0.iter().map(|(key, _)| &key.0).collect();
        keys.sort_unstable();
        keys.windows(2)
            .find(|pair| pair[0] == pair[1])
            .map_or(Ok(()), |pair| Err(repeated(pair[0])))
    }
}

impl<'de> Deserialize<'de> for Entries<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Entries(Vec::with_capacity(16)))
    }
}

impl<'de> Visitor<'de> for Entries<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}
