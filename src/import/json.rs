//! JSON Lines: one object on each line.
//!
//! Numbers are taken as the text that they were written in, so none passes
//! through a float on its way to a column.

use std::fmt;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use arrow::json::ReaderBuilder;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::infer::{Guess, Kind, Members};
use super::input::Input;
use super::text::{MAX_ROW_BYTES, at_line, check_row_size, parse_batch};
use super::{BATCH_BYTES, BATCH_ROWS, Batches};
use crate::error::{Error, Result};
use crate::ledger::refuse_repeated_keys;
use crate::schema::{Column, Shape, TableSchema};

/// The lines that aren't blank, each checked to be one JSON object.
struct Lines {
    text: BufReader<File>,
    number: u64,
}

impl Lines {
    fn open(input: &Input) -> Result<Self> {
        Ok(Self { text: input.text()?, number: 0 })
    }

    fn next(&mut self) -> Result<Option<Vec<u8>>> {
        let mut line = Vec::new();
        while line.trim_ascii().is_empty() {
            line.clear();
            self.number += 1;
            if (&mut self.text).take(MAX_ROW_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
                return Ok(None);
            }
        }
        let checked =
            check_row_size(line.len()).and_then(|()| match line.trim_ascii_start().first() {
                Some(b'{') => refuse_repeated_keys(&line).map_err(malformed),
                _ => Err(Error::bad_input(
                    "JSON Lines has one whole object on each line, and this isn't one",
                )),
            });
        checked.map(|()| Some(line)).map_err(|error| at_line(self.number, error))
    }
}

fn malformed(error: serde_json::Error) -> Error {
    let message = error.to_string();
    let problem = message.rsplit_once(" at line ").map_or(&message[..], |(problem, _)| problem);
    Error::bad_input(format!("this isn't one whole JSON object: {problem}"))
}

/// Shows every value to `columns`, and returns how many rows there are.
pub fn observe(input: &Input, columns: &mut Members) -> Result<u64> {
    let (mut lines, mut rows) = (Lines::open(input)?, 0);
    while let Some(line) = lines.next()? {
        observe_object(&line, columns).map_err(|error| at_line(lines.number, error))?;
        rows += 1;
    }
    Ok(rows)
}

fn observe_object(json: &[u8], members: &mut Members) -> Result<()> {
    let Entries(entries) = serde_json::from_slice(json).map_err(malformed)?;
    entries.into_iter().try_for_each(|(name, value)| {
        let position = members.position(&name);
        observe_value(value.get(), members.at(position))
            .map_err(|error| error.within(format_args!("{name:?}")))
    })
}

/// Recursion is bounded: `Lines` has refused JSON that nests deeper than 128 levels.
fn observe_value(json: &str, guess: &mut Guess) -> Result<()> {
    let opening = json.bytes().next();
    match (opening, &guess) {
        (Some(b'{'), Guess::Nothing) => *guess = Guess::Struct(Members::default()),
        (Some(b'['), Guess::Nothing) => *guess = Guess::List(Box::default()),
        _ => {}
    }
    let alike = match (opening, guess) {
        (Some(b'n'), _) => true,
        (Some(b'{'), Guess::Struct(members)) => return observe_object(json.as_bytes(), members),
        (Some(b'['), Guess::List(item)) => {
            let items: Vec<&RawValue> = serde_json::from_str(json).map_err(malformed)?;
            return items.into_iter().try_for_each(|value| observe_value(value.get(), item));
        }
        (Some(b'{' | b'['), _) => false,
        (Some(b'"'), guess) => guess.observe(|| Kind::of_string(json.trim_matches('"'))),
        (_, guess) => guess.observe(|| Kind::of(json)),
    };
    if alike {
        Ok(())
    } else {
        Err(Error::bad_input("objects, lists and single values can't share a column"))
    }
}

/// An object's entries in the order written, with their values unparsed.
struct Entries<'a>(Vec<(String, &'a RawValue)>);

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

pub fn read(input: &Input, schema: Arc<TableSchema>) -> Result<Batches> {
    let mut lines = Lines::open(input)?;
    let as_text = Arc::new(Schema::new(text_fields(schema.columns())));
    let mut next = move || {
        let (mut rows, mut numbers, mut bytes) = (Vec::new(), Vec::new(), 0);
        while rows.len() < BATCH_ROWS
            && bytes < BATCH_BYTES
            && let Some(line) = lines.next()?
        {
            bytes += line.len();
            rows.push(line);
            numbers.push(lines.number);
        }
        let batch = decode(&as_text, &rows).map_err(|error| {
            let alone = |(row, &line)| {
                Some(at_line(line, decode(&as_text, std::slice::from_ref(row)).err()?))
            };
            rows.iter().zip(&numbers).find_map(alone).unwrap_or(error)
        })?;
        batch.map(|batch| parse_batch(&batch, &numbers, &schema)).transpose()
    };
    Ok(Box::new(std::iter::from_fn(move || next().transpose())))
}

fn decode(as_text: &SchemaRef, rows: &[Vec<u8>]) -> Result<Option<RecordBatch>> {
    let builder =
        ReaderBuilder::new(as_text.clone()).with_coerce_primitive(true).with_strict_mode(true);
    let mut decoder = builder.with_batch_size(rows.len() + 1).build_decoder()?;
    for row in rows {
        decoder.decode(row)?;
    }
    Ok(decoder.flush()?)
}

/// The columns with the same nesting, but text at every leaf.
fn text_fields(columns: &[Column]) -> Fields {
    columns.iter().map(text_field).collect()
}

fn text_field(column: &Column) -> FieldRef {
    let data_type = match column.shape {
        Shape::Leaf(_) => DataType::Utf8,
        Shape::Struct => DataType::Struct(text_fields(&column.children)),
        Shape::Map { sorted } => {
            let pair = text_fields(&column.children[0].children);
            let pair = vec![Field::clone(&pair[0]).with_nullable(false), Field::clone(&pair[1])];
            DataType::Map(Arc::new(Field::new_struct("entries", pair, false)), sorted)
        }
        _ => DataType::List(text_field(&column.children[0])),
    };
    Arc::new(Field::new(&column.name, data_type, true))
}
