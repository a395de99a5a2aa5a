//! What one column's values show about its type, and about the ways of their file.

use arrow::datatypes::DataType;
use ledgerlake_core::schema::decoded_type;

use super::amount::{Amount, shape_as_code};
use super::datetime::{ParsedTime, has_short_year};
use super::kind::{BOOLEANS, Kind, Numbers};
use super::locale::{Locale, ParseOptions};
use super::number::{Number, is_infinite, is_nan};
use super::samples::{Sample, Samples, keep_first, merge_first};
use crate::import::{DateOrder, DecimalMark};

/// After this many values that are only text, and no more of any other kind, a column is text.
const PLAINLY_TEXT: u64 = 16;

pub const MARKS: [DecimalMark; 2] = [DecimalMark::Point, DecimalMark::Comma];
pub const ORDERS: [DateOrder; 2] = [DateOrder::DayFirst, DateOrder::MonthFirst];

/// Where a value comes from, which limits what it may be taken for.
#[derive(Clone, Copy, PartialEq)]
pub enum Written {
    /// In a CSV file.
    InCell { is_quoted: bool },
    /// As a JSON number or boolean.
    Plainly,
    /// In a folder's name, where `1.10` is a version and not the same as `1.1`.
    InPath,
    /// As a JSON string, which is never taken for a number or a boolean.
    AsString,
}

/// A cell that may stand for null, such as `NA` or `""`.
#[derive(Clone, Debug)]
pub struct Marker {
    pub first: Sample,
    pub is_quoted: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// Its type, if that isn't to be inferred.
    pub(super) known: Option<DataType>,
    /// Whether it is text, should no value show a type.
    has_value: bool,
    /// Whether it has had a single value, be that one which stands for null.
    is_scalar: bool,
    /// Of the values that need no choice.
    kind: Kind,
    marks: Samples,
    orders: Samples,
    /// How many values were numbers, dates or times, and how many were only text.
    typed: u64,
    texts: u64,
    first_text: Option<Sample>,
    first_code: Option<Sample>,
    first_money: Option<Sample>,
    /// Whether a plain number stands in quotes, as in a file that quotes every cell.
    pub(super) quotes_numbers: bool,
    /// Each different one that its CSV cells hold.
    pub(super) markers: Vec<Marker>,
    pub(super) currencies: Vec<Sample>,
}

impl Profile {
    /// A column of the type `Null` is still waiting for its own.
    pub fn new(known: Option<&DataType>) -> Self {
        Self {
            known: known.map(decoded_type).filter(|known| !known.is_null()).cloned(),
            ..Self::default()
        }
    }

    /// Whether further values can show nothing more about its type.
    #[inline]
    pub fn is_closed(&self) -> bool {
        match &self.known {
            Some(known) => known.is_string(),
            None => self.kind == Kind::Text && self.texts > self.typed.max(PLAINLY_TEXT),
        }
    }

    #[inline]
    pub fn observe(&mut self, cell: &str, written: Written, line: u64, words: &ParseOptions) {
        let (text, is_null) = (cell.trim(), words.is_given_null(cell));
        let is_marker = is_null || words.is_null_marker(text);
        match written {
            Written::InCell { is_quoted } if is_marker || is_nan(text) => {
                self.see_marker(text, line, is_quoted)
            }
            Written::InCell { .. } => {}
            _ => self.has_value |= !is_null,
        }
        if !is_marker && !self.is_closed() {
            self.see_value(text, written, line, words);
        }
    }

    fn see_marker(&mut self, text: &str, line: u64, is_quoted: bool) {
        let is_same = |own: &Marker| own.first.text == text && own.is_quoted == is_quoted;
        if !self.markers.iter().any(is_same) {
            self.markers.push(Marker { first: Sample::new(line, text), is_quoted });
        }
    }

    fn see_value(&mut self, text: &str, written: Written, line: u64, words: &ParseOptions) {
        let format = words.date_format.as_ref();
        let is_dated = format.is_some_and(|it| ParsedTime::in_format(text, &it.pattern).is_some());
        let is_cell = matches!(written, Written::InCell { .. });
        if (written != Written::AsString && !is_dated && self.see_number(text, written, line))
            || self.see_moment(text, line, words)
            || (is_cell && self.see_amount(text, line, words))
        {
            self.typed += 1;
        } else {
            self.see_word(text, written, line);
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
        self.quotes_numbers |= written == Written::InCell { is_quoted: true };
        let kind = Kind::Number(Numbers::of(&number, text));
        if !matches!(written, Written::InCell { .. }) || !number.has_point() {
            self.kind = self.kind.with(kind);
        } else if number.could_be_thousands() {
            let (thousands, _) = kind_with(&Amount::split(text), text, DecimalMark::Comma);
            self.marks.add([kind, thousands], line, text);
            // In a column of integers, `1.000` is no more likely to be 1 than 1000.
            if self.known.as_ref().is_some_and(DataType::is_integer) {
                keep_first(&mut self.marks.open, line, text);
            }
        } else {
            self.marks.add([kind, Kind::Text], line, text);
        }
        true
    }

    fn see_amount(&mut self, text: &str, line: u64, words: &ParseOptions) -> bool {
        let amount = Amount::split(text);
        match MARKS.map(|mark| kind_with(&amount, text, mark)) {
            [(Kind::Text, _), (Kind::Text, _)] => return false,
            [(kind, plain), (_, other)] if plain == other => self.kind = self.kind.with(kind),
            [(with_point, _), (with_comma, _)] => {
                self.marks.add([with_point, with_comma], line, text);
                match amount.as_list() {
                    Some(digits) => self.marks.list_shapes |= 1 << digits,
                    None => self.marks.rules_out_lists |= with_point == Kind::Text,
                }
            }
        }
        match amount.could_be_triples() {
            Some(true) => keep_first(&mut self.marks.triples, line, text),
            grouped => self.marks.has_thousands |= grouped.is_some(),
        }
        if amount.currency.is_some() || amount.has_odd_sign {
            keep_first(&mut self.first_money, line, text);
        }
        if let Some(currency) = amount.currency.filter(|_| !words.drops_currency)
            && self.currencies.iter().all(|own| own.text != currency)
        {
            self.currencies.push(Sample::new(line, currency));
        }
        true
    }

    #[inline]
    fn see_moment(&mut self, text: &str, line: u64, words: &ParseOptions) -> bool {
        let read = |order| ParsedTime::parse(text, order, words.date_format.as_ref());
        let kind = |moment: Option<ParsedTime>| {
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
            None if is_infinite(text) => {
                Kind::Number(Numbers::infinity(written == Written::Plainly))
            }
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
        self.is_scalar |= later.is_scalar;
        self.quotes_numbers |= later.quotes_numbers;
        self.marks.merge(later.marks);
        self.orders.merge(later.orders);
        (self.typed, self.texts) = (self.typed + later.typed, self.texts + later.texts);
        merge_first(&mut self.first_text, later.first_text);
        merge_first(&mut self.first_code, later.first_code);
        merge_first(&mut self.first_money, later.first_money);
        for marker in later.markers {
            let is_same = |own: &Marker| {
                own.first.text == marker.first.text && own.is_quoted == marker.is_quoted
            };
            if !self.markers.iter().any(is_same) {
                self.markers.push(marker);
            }
        }
        for currency in later.currencies {
            if self.currencies.iter().all(|own| own.text != currency.text) {
                self.currencies.push(currency);
            }
        }
    }

    /// What it shows about the decimal mark, unless it is no column of numbers either way.
    pub(super) fn marks(&self) -> Option<&Samples> {
        self.bearing(&self.marks, DataType::is_numeric)
    }

    /// What it shows about the order of dates, unless it is no column of those either way.
    pub(super) fn orders(&self) -> Option<&Samples> {
        self.bearing(&self.orders, DataType::is_temporal)
    }

    fn bearing<'a>(
        &self,
        clues: &'a Samples,
        is_such: fn(&DataType) -> bool,
    ) -> Option<&'a Samples> {
        let could_be =
            || clues.kinds.iter().any(|&kind| is_such(&self.kind.with(kind).data_type()));
        self.known.as_ref().map_or_else(could_be, is_such).then_some(clues)
    }

    /// Takes each value in the ways of its `file`, so that evidence from several can be merged.
    pub(super) fn fix(&mut self, file: usize, locale: Locale, is_text: impl Fn(&Marker) -> bool) {
        let (marks, orders) = (std::mem::take(&mut self.marks), std::mem::take(&mut self.orders));
        let mark = usize::from(locale.mark == Some(DecimalMark::Comma));
        let order = usize::from(locale.order == Some(DateOrder::MonthFirst));
        self.kind = self.kind.with(marks.kinds[mark]).with(orders.kinds[order]);
        self.has_value |= self.markers.iter().any(is_text);
        let markers = self.markers.iter_mut().map(|marker| &mut marker.first);
        markers.chain(&mut self.currencies).for_each(|sample| sample.file = file);
    }

    /// After [`fix`](Self::fix). Without a value it is `Null`.
    pub fn data_type(&self) -> DataType {
        match &self.known {
            Some(known) => known.clone(),
            None if !self.has_value && self.kind == Kind::Nothing => DataType::Null,
            None if self.currencies.len() > 1 => DataType::Utf8,
            None => self.kind.data_type(),
        }
    }

    pub(super) fn has_typed_values(&self) -> bool {
        self.typed > 0
    }

    /// Notes that the column holds single values, and so no lists or objects.
    pub fn note_scalar(&mut self) {
        self.is_scalar = true;
    }

    pub fn is_empty(&self) -> bool {
        !self.is_scalar && self.kind == Kind::Nothing
    }

    /// A date without its century, if the column is to be inferred and has only such dates.
    pub(super) fn short_year(&self) -> Option<&Sample> {
        self.first_text.as_ref().filter(|_| self.known.is_none() && self.kind == Kind::ShortYear)
    }

    /// What the user might not expect of this column, after [`fix`](Self::fix).
    pub(super) fn surprise(&self) -> Option<String> {
        let marker = || self.markers.iter().find(|marker| !marker.first.text.is_empty());
        match (&self.known, &self.first_code, &self.first_text, self.data_type()) {
            (Some(known), Some(code), ..) if known.is_numeric() => {
                Some(format!("holds numbers, so {code} is read as one"))
            }
            (Some(_), ..) => None,
            (.., DataType::Null) => Some("has no values, so it waits for its type".to_owned()),
            (_, _, Some(text), _) if self.typed >= self.texts => {
                Some(format!("is text because of {text}"))
            }
            (_, _, None, DataType::Utf8) if self.typed > 0 => {
                Some("is text, because no other type holds all its values unchanged".to_owned())
            }
            (.., DataType::Utf8) => None,
            _ => match &self.first_money {
                Some(money) => Some(format!("takes {money} for an amount of money")),
                None => Some(format!(
                    "takes {} for null",
                    marker().filter(|it| !is_nan(&it.first.text))?.first
                )),
            },
        }
    }
}

/// What a number that people wrote is with this mark, and its plain spelling.
fn kind_with(amount: &Amount<'_>, text: &str, mark: DecimalMark) -> (Kind, Option<String>) {
    let plain = amount.respelled(mark);
    let numbers = plain.as_deref().and_then(|plain| {
        let number = Number::parse(plain).filter(|number| !number.looks_like_code())?;
        let mut numbers = Numbers::of(&number, plain);
        numbers.code_shape = shape_as_code(text);
        numbers.any_money = amount.is_money(number.written_scale());
        numbers.any_odd_sign = amount.has_odd_sign;
        Some(numbers)
    });
    (numbers.map_or(Kind::Text, Kind::Number), plain)
}
