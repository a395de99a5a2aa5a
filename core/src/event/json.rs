//! The stricter JSON that events are read with.

use std::cell::Cell;
use std::fmt;

use serde::Deserializer;
use serde::de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor};

use super::limits::{
    MAX_ACTIONS, MAX_FEATURES, MAX_INPUTS, MAX_KEYS, MAX_LISTED_RUNS, MAX_REPLACEMENTS,
};
use super::text::Text;
use crate::schema::{MAX_COLUMNS, MAX_METADATA_KEYS, MAX_SCHEMA_METADATA_KEYS};

/// Refuses JSON in which any object repeats a key. Parsers disagree on which
/// value wins, so two readers could take different answers from one text.
pub fn refuse_repeated_keys(json: &[u8]) -> serde_json::Result<()> {
    Outline { tally: None, max_items: usize::MAX, is_metadata: false }
        .check(serde_json::Deserializer::from_slice(json))
}

/// Refuses an event that repeats a key, or has too many of the things that take far more
/// room in memory than in JSON. It keeps nothing, so an absurd event costs little.
pub fn check_outline(event: &str) -> serde_json::Result<()> {
    Outline { tally: Some(&Tally::default()), max_items: usize::MAX, is_metadata: false }
        .check(serde_json::Deserializer::from_str(event))
}

#[derive(Clone, Copy)]
struct Outline<'c> {
    /// Kept only for an event.
    tally: Option<&'c Tally>,
    /// If the value at hand is a list.
    max_items: usize,
    is_metadata: bool,
}

#[derive(Default)]
struct Tally {
    columns: Cell<usize>,
    metadata_keys: Cell<usize>,
}

impl Outline<'_> {
    fn check<'a>(
        self,
        mut parser: serde_json::Deserializer<impl serde_json::de::Read<'a>>,
    ) -> serde_json::Result<()> {
        self.deserialize(&mut parser).and_then(|()| parser.end())
    }

    /// What holds for the value of `key`, which is an object's `count`th.
    fn under(self, key: &str, count: usize) -> Result<Self, String> {
        let Some(Tally { columns, metadata_keys }) = self.tally else {
            return Ok(self);
        };
        columns.update(|count| count + usize::from(key == "nullable" && !self.is_metadata));
        metadata_keys.update(|count| count + usize::from(self.is_metadata));
        if metadata_keys.get() > MAX_SCHEMA_METADATA_KEYS + MAX_METADATA_KEYS {
            return Err(format!(
                "its columns are past the limit of {MAX_SCHEMA_METADATA_KEYS} keys of metadata"
            ));
        }
        if columns.get() > MAX_COLUMNS {
            return Err(format!("it is past the limit of {MAX_COLUMNS} columns"));
        }
        if count > MAX_METADATA_KEYS {
            return Err(format!("an object is past the limit of {MAX_METADATA_KEYS} keys"));
        }
        let max_items = match key {
            "reader_features" | "writer_features" => MAX_FEATURES,
            "columns" | "bounds" | "sorted_by" => MAX_COLUMNS,
            "actions" => MAX_ACTIONS,
            "replace" | "entries" => MAX_REPLACEMENTS,
            "affected" => MAX_LISTED_RUNS,
            "keys" | "set_keys" => MAX_KEYS,
            "inputs" => MAX_INPUTS,
            _ => usize::MAX,
        };
        Ok(Self { max_items, is_metadata: key == "metadata", ..self })
    }
}

impl<'de> DeserializeSeed<'de> for Outline<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! accept {
    ($($method:ident($($value:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $value)?) -> Result<(), E> {
            Ok(())
        })*
    };
}

impl<'de> Visitor<'de> for Outline<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    accept!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let mut count = 0;
        while items.next_element_seed(self)?.is_some() {
            count += 1;
            if count > self.max_items {
                return Err(A::Error::custom(format!(
                    "a list is past the limit of {} items",
                    self.max_items
                )));
            }
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let mut keys = Vec::with_capacity(16);
        while let Some(key) = entries.next_key::<Text<'_>>()? {
            entries
                .next_value_seed(self.under(&key.0, keys.len() + 1).map_err(A::Error::custom)?)?;
            keys.push(key);
        }
        keys.sort_unstable();
        match keys.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => Err(A::Error::custom(format!("the key {:?} is repeated", pair[0].0))),
            None => Ok(()),
        }
    }
}
