//! What one column's values show about its type, and about the ways of their file.

use std::fmt;

use arrow::datatypes::DataType;

use super::kind::{BOOLEANS, Kind, Numbers};
use super::moment::{Moment, has_short_year};
use super::number::{Number, is_infinite, is_nan, respelled, shape_as_code};
use super::{Vocabulary, Ways, quoted, trimmed};
use crate::import::{DateOrder, DecimalMark};
use crate::schema::plain;

/// After this many values that are only text, and no more of any other kind, a column is text.
const PLAINLY_TEXT: u64 = 16;

pub const MARKS: [DecimalMark; 2] = [DecimalMark::Point, DecimalMark::Comma];
pub const ORDERS: [DateOrder; 2] = [DateOrder::DayFirst, DateOrder::MonthFirst];

/// Where a value comes from, which limits what it may be taken for.
#[derive(Clone, Copy, PartialEq)]
pub enum Written {
    /// In a CSV file.
    InCell,
    /// As a JSON number or boolean.
    Plainly,
    /// In a folder's name, where `1.10` is a version and not the same as `1.1`.
    InPath,
    /// As a JSON string, which is never taken for a number or a boolean.
    AsString,
}

#[derive(Clone, Debug)]
pub struct Sample {
    pub line: u64,
    pub text: String,
}

/// What the values that depend on one of the two choices show, for each way that it can go.
#[derive(Clone, Debug, Default)]
pub struct Clues {
    kinds: [Kind; 2],
    /// A value that can be read only in that way.
    pub only: [Option<Sample>; 2],
    /// A value that means one thing or another.
    pub open: Option<Sample>,
    /// The same, but one such as `1.234`, which is how any program writes a fraction.
    pub leaning: Option<Sample>,
}

#[derive(Clone, Debug, Default)]
pub struct Evidence {
    /// Its type, if that isn't to be inferred.
    known: Option<DataType>,
    has_value: bool,
    /// Of the values that need no choice.
    kind: Kind,
    marks: Clues,
    orders: Clues,
    /// How many values were numbers, dates or times, and how many were only text.
    typed: u64,
    texts: u64,
    first_text: Option<Sample>,
    first_code: Option<Sample>,
    first_marker: Option<Sample>,
}

#[inline]
fn keep_first(sample: &mut Option<Sample>, line: u64, text: &str) {
    sample.get_or_insert_with(|| Sample { line, text: quoted(text) });
}

fn merge_first(sample: &mut Option<Sample>, later: Option<Sample>) {
    *sample = sample.take().or(later);
}

impl Clues {
    #[inline]
    fn add(&mut self, kinds: [Kind; 2], line: u64, text: &str) {
        self.kinds = [0, 1].map(|way| self.kinds[way].with(kinds[way]));
        match kinds {
            [_, Kind::Text] => keep_first(&mut self.only[0], line, text),
            [Kind::Text, _] => keep_first(&mut self.only[1], line, text),
            _ if Number::parse(text).is_some() => keep_first(&mut self.leaning, line, text),
            _ => keep_first(&mut self.open, line, text),
        }
    }

    fn merge(&mut self, later: Self) {
        self.kinds = [0, 1].map(|way| self.kinds[way].with(later.kinds[way]));
        self.only.iter_mut().zip(later.only).for_each(|(own, later)| merge_first(own, later));
        merge_first(&mut self.open, later.open);
        merge_first(&mut self.leaning, later.leaning);
    }
}

impl Evidence {
    pub fn new(known: Option<&DataType>) -> Self {
        Self { known: known.map(|known| plain(known).clone()), ..Self::default() }
    }

    /// Whether further values can show nothing more.
    #[inline]
    pub fn is_closed(&self) -> bool {
        match &self.known {
            Some(known) => known.is_string(),
            None => self.kind == Kind::Text && self.texts > self.typed.max(PLAINLY_TEXT),
        }
    }

    pub fn observe(&mut self, cell: &str, written: Written, line: u64, words: &Vocabulary) {
        let text = trimmed(cell);
        if words.is_given_null(cell) || words.is_given_null(text) {
            return;
        }
        let format = words.date_format.as_deref();
        let is_dated = format.is_some_and(|format| Moment::in_format(text, format).is_some());
        if (written != Written::AsString && !is_dated && self.see_number(text, written, line))
            || self.see_moment(text, line, words)
            || (written == Written::InCell && self.see_spelled_number(text, line))
        {
            self.typed += 1;
        } else if !words.is_null_marker(text) {
            self.see_word(text, written, line);
        } else if !text.is_empty() {
            keep_first(&mut self.first_marker, line, text);
        }
    }

    #[inline]
    fn see_number(&mut self, text: &str, written: Written, line: u64) -> bool {
        let Some(number) = Number::parse(text) else {
            return false;
        };
        if written == Written::InPath && self.known.is_none() && number.has_point() {
            return false;
        } else if written != Written::Plainly && number.looks_like_code() {
            keep_first(&mut self.first_code, line, text);
            if self.known.is_none() {
                return false;
            }
        }
        let kind = Kind::Number(Numbers::of(&number, text));
        if written != Written::InCell || !number.has_point() {
            self.kind = self.kind.with(kind);
        } else if number.could_be_thousands() {
            self.marks.add([kind, kind_with(text, DecimalMark::Comma).0], line, text);
            // In a column of integers, `1.000` is no more likely to be 1 than 1000.
            if self.known.as_ref().is_some_and(DataType::is_integer) {
                keep_first(&mut self.marks.open, line, text);
            }
        } else {
            self.marks.add([kind, Kind::Text], line, text);
        }
        true
    }

    fn see_spelled_number(&mut self, text: &str, line: u64) -> bool {
        match MARKS.map(|mark| kind_with(text, mark)) {
            [(Kind::Text, _), (Kind::Text, _)] => return false,
            [(kind, plain), (_, other)] if plain == other => self.kind = self.kind.with(kind),
            [(with_point, _), (with_comma, _)] => {
                self.marks.add([with_point, with_comma], line, text)
            }
        }
        true
    }

    #[inline]
    fn see_moment(&mut self, text: &str, line: u64, words: &Vocabulary) -> bool {
        let read = |order| Moment::parse(text, order, words.date_format.as_deref());
        let kind = |moment: Option<Moment>| {
            moment.map_or(Kind::Text, |moment| Kind::of_moment(&moment, words.zone.is_some()))
        };
        match read(None).map_or_else(|| ORDERS.map(Some).map(read), |moment| [Some(moment); 2]) {
            [None, None] => return false,
            [one, other] if one == other => self.kind = self.kind.with(kind(one)),
            moments => self.orders.add(moments.map(kind), line, text),
        }
        true
    }

    fn see_word(&mut self, text: &str, written: Written, line: u64) {
        let boolean = BOOLEANS.iter().position(|word| word.eq_ignore_ascii_case(text));
        let kind = match boolean.filter(|_| written != Written::AsString) {
            Some(word) => Kind::Boolean(1 << word),
            None if is_nan(text) => Kind::Nan,
            None if is_infinite(text) => Kind::Number(Numbers::INFINITY),
            None if has_short_year(text) => Kind::ShortYear,
            None => Kind::Text,
        };
        if matches!(kind, Kind::Text | Kind::ShortYear) {
            self.texts += 1;
            keep_first(&mut self.first_text, line, text);
        }
        self.kind = self.kind.with(kind);
    }

    /// Counts values that are like some that were observed.
    pub fn count_typed(&mut self, count: u64) {
        self.typed += count;
    }

    pub fn merge(&mut self, later: Self) {
        self.kind = self.kind.with(later.kind);
        self.has_value |= later.has_value;
        self.marks.merge(later.marks);
        self.orders.merge(later.orders);
        (self.typed, self.texts) = (self.typed + later.typed, self.texts + later.texts);
        merge_first(&mut self.first_text, later.first_text);
        merge_first(&mut self.first_code, later.first_code);
        merge_first(&mut self.first_marker, later.first_marker);
    }

    /// What it shows about the decimal mark, unless it is no column of numbers either way.
    pub(super) fn marks(&self) -> Option<&Clues> {
        self.bearing(&self.marks, DataType::is_numeric)
    }

    /// What it shows about the order of dates, unless it is no column of those either way.
    pub(super) fn orders(&self) -> Option<&Clues> {
        self.bearing(&self.orders, DataType::is_temporal)
    }

    fn bearing<'a>(&self, clues: &'a Clues, is_such: fn(&DataType) -> bool) -> Option<&'a Clues> {
        let could_be =
            || clues.kinds.iter().any(|&kind| is_such(&self.kind.with(kind).data_type()));
        self.known.as_ref().map_or_else(could_be, is_such).then_some(clues)
    }

    /// Takes each value in the file's way, so that evidence from several files can be merged.
    pub fn fix(&mut self, ways: Ways) {
        let (marks, orders) = (std::mem::take(&mut self.marks), std::mem::take(&mut self.orders));
        let mark = usize::from(ways.mark == Some(DecimalMark::Comma));
        let order = usize::from(ways.order == Some(DateOrder::MonthFirst));
        self.kind = self.kind.with(marks.kinds[mark]).with(orders.kinds[order]);
    }

    /// After [`fix`](Self::fix).
    pub fn data_type(&self) -> DataType {
        self.known.clone().unwrap_or_else(|| self.kind.data_type())
    }

    pub(super) fn has_typed_values(&self) -> bool {
        self.typed > 0
    }

    /// Notes that the column holds single values, and so no lists or objects.
    pub fn note_value(&mut self) {
        self.has_value = true;
    }

    pub fn is_empty(&self) -> bool {
        !self.has_value && self.kind == Kind::Nothing
    }

    /// A date without its century, if the column is to be inferred and has only such dates.
    pub(super) fn short_year(&self) -> Option<&Sample> {
        self.first_text.as_ref().filter(|_| self.known.is_none() && self.kind == Kind::ShortYear)
    }

    /// What the user might not expect of this column, after [`fix`](Self::fix).
    pub fn surprise(&self) -> Option<String> {
        match (&self.known, &self.first_code, &self.first_text) {
            (Some(known), Some(code), _) if known.is_numeric() => {
                Some(format!("holds numbers, so {code} is read as one"))
            }
            (None, _, Some(text)) if self.typed >= self.texts => {
                Some(format!("is text because of {text}"))
            }
            (None, _, None) if self.typed > 0 && self.kind.data_type() == DataType::Utf8 => {
                Some("is text, because no other type holds all its values unchanged".to_owned())
            }
            (None, ..) if self.kind.data_type() != DataType::Utf8 => {
                Some(format!("takes {} for null", self.first_marker.as_ref()?))
            }
            _ => None,
        }
    }
}

/// What a number that people wrote is with this mark, and its plain spelling.
fn kind_with(text: &str, mark: DecimalMark) -> (Kind, Option<String>) {
    let plain = respelled(text, mark);
    let numbers = plain.as_deref().and_then(|plain| {
        let number = Number::parse(plain).filter(|number| !number.looks_like_code())?;
        let mut numbers = Numbers::of(&number, plain);
        numbers.code_shape = shape_as_code(text);
        Some(numbers)
    });
    (numbers.map_or(Kind::Text, Kind::Number), plain)
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => write!(f, "{} in the path", self.text),
            line => write!(f, "{} on line {line}", self.text),
        }
    }
}
