//! Values that an event holds as JSON strings.

use std::borrow::Cow;
use std::str::FromStr;

use serde::de::{Error as _, Unexpected};
use serde::{Deserialize, Deserializer};

use crate::digest::{Digest, Id};
use crate::error::Error;

/// A JSON string, borrowed from the input unless it holds escapes.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// Reads a JSON string through `parse`.
pub fn parse_text<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    expected: &str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<T, D::Error> {
    let Text(text) = Text::deserialize(deserializer)?;
    parse(&text).ok_or_else(|| {
        let shown: String = text.chars().take(80).collect();
        D::Error::invalid_value(Unexpected::Str(&shown), &expected)
    })
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse_text(deserializer, "64 lower-case hex digits", |text| Self::parse(text))
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse_text(deserializer, "32 lower-case hex digits", |text| Self::parse(text))
    }
}

impl FromStr for Digest {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text.to_ascii_lowercase())
            .ok_or_else(|| Error::bad_input(format!("{text:?} isn't a hash of 64 hex digits")))
    }
}
