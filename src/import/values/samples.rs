//! Values that are kept to be quoted, and what they show about a choice between two ways.

use std::fmt;

use super::kind::Kind;
use super::locale::quoted;
use super::number::Number;

#[derive(Clone, Debug)]
pub struct Sample {
    /// Its place among the files of the append.
    pub file: usize,
    pub line: u64,
    pub text: String,
}

impl Sample {
    pub fn new(line: u64, text: &str) -> Self {
        Self { file: 0, line, text: format!("{text:.80}") }
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => write!(f, "{} in the path", quoted(&self.text)),
            line => write!(f, "{} on line {line}", quoted(&self.text)),
        }
    }
}

#[inline]
pub fn keep_first(sample: &mut Option<Sample>, line: u64, text: &str) {
    sample.get_or_insert_with(|| Sample::new(line, text));
}

pub fn merge_first(sample: &mut Option<Sample>, later: Option<Sample>) {
    *sample = sample.take().or(later);
}

/// What the values that depend on one of the two choices show, for each way that it can go.
#[derive(Clone, Debug, Default)]
pub struct Samples {
    pub kinds: [Kind; 2],
    /// A value that can be read only in that way.
    pub only: [Option<Sample>; 2],
    /// A value that means one thing or another.
    pub open: Option<Sample>,
    /// The same, but one such as `1.234`, which is how any program writes a fraction.
    pub leaning: Option<Sample>,
    /// Whether a value has a decimal comma, and could be no list such as `4,15`.
    pub rules_out_lists: bool,
    /// For those that could, a bit for each count of digits after the comma.
    pub list_shapes: u32,
    /// A value such as `101,102,103`, and whether another has groups that can only be thousands.
    pub triples: Option<Sample>,
    pub has_thousands: bool,
}

impl Samples {
    #[inline]
    pub fn add(&mut self, kinds: [Kind; 2], line: u64, text: &str) {
        self.kinds = [0, 1].map(|way| self.kinds[way].with(kinds[way]));
        match kinds {
            [_, Kind::Text] => keep_first(&mut self.only[0], line, text),
            [Kind::Text, _] => keep_first(&mut self.only[1], line, text),
            _ if Number::parse(text).is_some() => keep_first(&mut self.leaning, line, text),
            _ => keep_first(&mut self.open, line, text),
        }
    }

    pub fn merge(&mut self, later: Self) {
        self.kinds = [0, 1].map(|way| self.kinds[way].with(later.kinds[way]));
        self.only.iter_mut().zip(later.only).for_each(|(own, later)| merge_first(own, later));
        merge_first(&mut self.open, later.open);
        merge_first(&mut self.leaning, later.leaning);
        self.rules_out_lists |= later.rules_out_lists;
        self.list_shapes |= later.list_shapes;
        merge_first(&mut self.triples, later.triples);
        self.has_thousands |= later.has_thousands;
    }
}
