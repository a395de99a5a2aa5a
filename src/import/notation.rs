//! The two choices that numbers and dates can leave open.

use std::str::FromStr;

use crate::error::{Error, Result};

/// What stands between a number's whole part and its fraction.
///
/// [`ImportOptions`](crate::ImportOptions) has an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum DecimalMark {
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
}

impl FromStr for DecimalMark {
    type Err = Error;

    /// From `point` or `comma`, or the mark itself.
    fn from_str(name: &str) -> Result<Self> {
        match name {
            "point" | "." => Ok(Self::Point),
            "comma" | "," => Ok(Self::Comma),
            _ => Err(Error::bad_input(format!("{name:?} is no decimal mark; use point or comma"))),
        }
    }
}

/// How to read a date that ends with its year.
///
/// [`ImportOptions`](crate::ImportOptions) has an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum DateOrder {
    /// `03/04/2026` is in April.
    DayFirst,
    /// `03/04/2026` is in March.
    MonthFirst,
}

impl FromStr for DateOrder {
    type Err = Error;

    /// From `dmy` or `mdy`.
    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "dmy" => Ok(Self::DayFirst),
            "mdy" => Ok(Self::MonthFirst),
            _ => Err(Error::bad_input(format!("{name:?} is no order of dates; use dmy or mdy"))),
        }
    }
}
