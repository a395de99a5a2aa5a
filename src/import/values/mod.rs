//! Values that are written as text: what they could be, and what they become.
//!
//! Some can be read in two ways, such as `1,234` and `03/04/2026`. A file is taken to
//! write all its numbers in one way, and all its dates. So `evidence` gathers what each
//! column shows, `settle` chooses the file's ways from that, and `parse` follows them.
//! `doubts` stops what no way would read right.

mod amount;
mod clues;
mod doubts;
mod evidence;
mod kind;
mod moment;
mod number;
mod parse;
mod plain;
mod settle;

use arrow::array::timezone::Tz;
use arrow::datatypes::DataType;

pub use doubts::check_doubts;
pub use evidence::{Evidence, Written};
pub use moment::DateFormat;
pub use parse::{Misfit, Parser};
pub use plain::PlainColumn;
pub use settle::{Findings, Origin, settle};

use super::{DateOrder, DecimalMark};

/// In any letter case. The first four are also words, or a country's code.
const NULL_MARKERS: [&str; 10] =
    ["NA", "None", "nil", "-", "N/A", "NULL", "NaT", "<NA>", "#N/A", "\\N"];

/// The words and forms that hold for all the files of an append.
#[derive(Default)]
pub struct Vocabulary {
    /// These are null in text columns too.
    pub nulls: Vec<String>,
    pub replaces_markers: bool,
    pub date_format: Option<DateFormat>,
    pub zone: Option<Tz>,
    pub drops_currency: bool,
}

/// How one file writes what could be read in two ways. With `None`, it may not write that at all.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Ways {
    pub mark: Option<DecimalMark>,
    pub order: Option<DateOrder>,
    /// Whether it writes a null as `NA`, and those letters as `"NA"`, as R does.
    pub quotes_make_text: bool,
}

impl Vocabulary {
    #[inline]
    pub fn is_given_null(&self, text: &str) -> bool {
        self.nulls.iter().any(|null| null == text || (!null.is_empty() && null == text.trim()))
    }

    /// Whether `text` is null unless it stands in a text column.
    #[inline]
    fn is_null_marker(&self, text: &str) -> bool {
        let is_usual = || NULL_MARKERS.iter().any(|marker| marker.eq_ignore_ascii_case(text));
        text.is_empty() || (text.len() <= 4 && !self.replaces_markers && is_usual())
    }
}

/// Whether the text is a number, a date or a time in some way, and so hardly a column's name.
pub fn is_typed(text: &str) -> bool {
    let mut evidence = Evidence::new(Some(&DataType::Float64));
    evidence.observe(text, Written::InCell { is_quoted: false }, 0, &Vocabulary::default());
    evidence.has_typed_values()
}

/// Whether the text could be no value in a column of numbers, dates or times.
pub fn is_name(text: &str) -> bool {
    !is_typed(text) && !Vocabulary::default().is_null_marker(text)
}

/// A value in quotes, cut short for a message.
pub fn quoted(text: &str) -> String {
    format!("{:?}", format!("{text:.80}"))
}
