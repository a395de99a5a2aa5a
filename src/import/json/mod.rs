//! JSON objects as rows.
//!
//! Numbers are taken as the text that they were written in, so none passes
//! through a float on its way to a column.

mod objects;

use std::borrow::Cow;
use std::fmt;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, SchemaRef};
use arrow::json::ReaderBuilder;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

pub use objects::Objects;

use super::names::Names;
use super::seen::{Members, Seen, mixed};
use super::values::{Evidence, Vocabulary, Written};
use super::{BATCH_BYTES, at_line};
use crate::error::{Error, Result};
use crate::ledger::refuse_repeated_keys;
use crate::schema::{MAX_COLUMNS, Shape};
use objects::malformed;

/// What all the file's values show, under its own names, and how many rows it has.
pub fn observe(objects: &mut Objects, names: &Names, words: &Vocabulary) -> Result<(Members, u64)> {
    let (mut members, mut rows, mut observer) =
        (Members::default(), 0, Observer { words, line: 0, keys: 0 });
    while let Some((line, object)) = objects.next()? {
        refuse_repeated_keys(object.as_bytes()).map_err(|error| malformed(line, &error))?;
        (observer.line, rows) = (line, rows + 1);
        observer
            .object(object, &mut members, &|name| names.known(name))
            .map_err(|error| at_line(line, error))?;
    }
    Ok((members, rows))
}

struct Observer<'a> {
    words: &'a Vocabulary,
    line: u64,
    keys: usize,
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

impl Observer<'_> {
    fn object<'t>(
        &mut self,
        json: &str,
        members: &mut Members,
        known: &dyn Fn(&str) -> Option<&'t DataType>,
    ) -> Result<()> {
        for (Key(name), value) in parsed::<Entries<'_>>(json)?.0 {
            // A struct's fields are searched one by one, so only when that is needed.
            let is_needed = members.get(&name).is_none() || value.get().starts_with(['{', '[']);
            let known = is_needed.then(|| known(&name)).flatten();
            let seen = members.get_or_push(&name, || {
                self.keys += 1;
                Evidence::new(known).into()
            });
            if self.keys > MAX_COLUMNS {
                return Err(Error::bad_input(format!(
                    "the objects have over {MAX_COLUMNS} different keys, and each would be a column"
                )));
            }
            self.value(value.get(), seen, known)
                .map_err(|error| error.within(format_args!("{name:?}")))?;
        }
        Ok(())
    }

    /// Recursion is bounded, since JSON that nests deeper than 128 levels has been refused.
    fn value(&mut self, json: &str, seen: &mut Seen, known: Option<&DataType>) -> Result<()> {
        let opening = json.bytes().next();
        if seen.is_empty() {
            let within = || Box::new(Evidence::new(inner(known)).into());
            match (opening, known) {
                (Some(b'{'), Some(DataType::Map(..))) => *seen = Seen::Map(within()),
                (Some(b'{'), _) => *seen = Seen::Struct(Members::default()),
                (Some(b'['), _) => *seen = Seen::List(within()),
                _ => {}
            }
        }
        match (opening, seen) {
            (Some(b'n'), _) => Ok(()),
            (Some(b'{'), Seen::Struct(members)) => {
                self.object(json, members, &|name| match known? {
                    DataType::Struct(fields) => Some(fields.find(name)?.1.data_type()),
                    _ => None,
                })
            }
            (Some(b'{'), Seen::Map(values)) => {
                let Entries(entries) = parsed(json)?;
                entries
                    .into_iter()
                    .try_for_each(|(_, value)| self.value(value.get(), values, inner(known)))
            }
            (Some(b'['), Seen::List(item)) => {
                let items: Vec<&RawValue> = parsed(json)?;
                items.into_iter().try_for_each(|value| self.value(value.get(), item, inner(known)))
            }
            (Some(b'{' | b'['), _) | (_, Seen::List(_) | Seen::Struct(_) | Seen::Map(_)) => {
                Err(mixed())
            }
            (_, Seen::Values(evidence)) => {
                evidence.note_value();
                match opening {
                    _ if evidence.is_closed() => {}
                    Some(b'"') => evidence.observe(
                        &parsed::<Key<'_>>(json)?.0,
                        Written::AsString,
                        self.line,
                        self.words,
                    ),
                    _ => evidence.observe(json, Written::Plainly, self.line, self.words),
                }
                Ok(())
            }
        }
    }
}

/// A JSON string, borrowed unless it holds escapes.
#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's entries in the order written, with their values unparsed.
struct Entries<'a>(Vec<(Key<'a>, &'a RawValue)>);

impl<'de> Deserialize<'de> for Entries<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Entries(Vec::new()))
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

/// Some objects, one after another, and the line of each.
#[derive(Default)]
pub struct Block {
    text: String,
    pub lines: Vec<u64>,
}

impl Block {
    /// `None` at the end.
    pub fn read(objects: &mut Objects, rows: usize) -> Result<Option<Self>> {
        let mut block = Self::default();
        while block.lines.len() < rows
            && block.text.len() < BATCH_BYTES
            && let Some((line, object)) = objects.next()?
        {
            block.text.push_str(object);
            block.lines.push(line);
        }
        Ok((!block.lines.is_empty()).then_some(block))
    }

    /// `as_text` has the file's own nesting, with text for each single value.
    pub fn decode(&self, as_text: &SchemaRef) -> Result<RecordBatch> {
        let builder =
            ReaderBuilder::new(as_text.clone()).with_coerce_primitive(true).with_strict_mode(true);
        let mut decoder = builder.with_batch_size(self.lines.len() + 1).build_decoder()?;
        if as_text.fields().is_empty() {
            let options = RecordBatchOptions::new().with_row_count(Some(self.lines.len()));
            return Ok(RecordBatch::try_new_with_options(as_text.clone(), Vec::new(), &options)?);
        }
        decoder.decode(self.text.as_bytes())?;
        decoder.flush()?.ok_or_else(|| Error::bad_input("the JSON can't be decoded"))
    }
}
