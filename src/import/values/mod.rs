//! Values that are written as text: what they could be, and what they become.
//!
//! Some can be read in two ways, such as `1,234` and `03/04/2026`. A file is taken to
//! write all its numbers in one way, and all its dates. So `profile` gathers what each
//! column shows, `infer_locale` chooses the file's locale from that, and `parse` follows it.
//! `ambiguity` stops what no locale would read right.

mod ambiguity;
mod amount;
mod datetime;
mod fast_path;
mod infer_locale;
mod kind;
mod locale;
mod number;
mod parse;
mod profile;
mod samples;

use arrow::datatypes::DataType;

pub use ambiguity::check_ambiguities;
pub use datetime::DateFormat;
pub use fast_path::FastColumn;
pub use infer_locale::{Findings, Origin, infer_locale};
pub use locale::{Locale, ParseOptions, quoted};
pub use parse::{ParseFailure, Parser};
pub use profile::{Profile, Written};

/// Whether the text is a number, a date or a time in some way, and so hardly a column's name.
pub fn is_typed(text: &str) -> bool {
    let mut profile = Profile::new(Some(&DataType::Float64));
    profile.observe(text, Written::InCell { is_quoted: false }, 0, &ParseOptions::default());
    profile.has_typed_values()
}

/// Whether the text could be no value in a column of numbers, dates or times.
pub fn is_name(text: &str) -> bool {
    !is_typed(text) && !ParseOptions::default().is_null_marker(text)
}
