//! How files write their nulls, numbers and dates.

use arrow::array::timezone::Tz;

use super::datetime::DateFormat;
use crate::import::{DateOrder, DecimalMark};

/// In any letter case. The first four are also words, or a country's code.
pub const NULL_MARKERS: [&str; 10] =
    ["NA", "None", "nil", "-", "N/A", "NULL", "NaT", "<NA>", "#N/A", "\\N"];

/// The words and forms that hold for all the files of an append.
#[derive(Default)]
pub struct ParseOptions {
    /// These are null in text columns too.
    pub nulls: Vec<String>,
    pub replaces_markers: bool,
    pub date_format: Option<DateFormat>,
    pub zone: Option<Tz>,
    pub drops_currency: bool,
}

impl ParseOptions {
    #[inline]
    pub fn is_given_null(&self, text: &str) -> bool {
        self.nulls.iter().any(|null| null == text || (!null.is_empty() && null == text.trim()))
    }

    /// Whether `text` is null unless it stands in a text column.
    #[inline]
    pub(super) fn is_null_marker(&self, text: &str) -> bool {
        let is_usual = || NULL_MARKERS.iter().any(|marker| marker.eq_ignore_ascii_case(text));
        text.is_empty() || (text.len() <= 4 && !self.replaces_markers && is_usual())
    }
}

/// How one file writes what could be read in two ways. With `None`, it may not write that at all.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Locale {
    pub mark: Option<DecimalMark>,
    pub order: Option<DateOrder>,
    /// Whether it writes a null as `NA`, and those letters as `"NA"`, as R does.
    pub quotes_make_text: bool,
}

/// A value in quotes, cut short for a message.
pub fn quoted(text: &str) -> String {
    format!("{:?}", format!("{text:.80}"))
}
