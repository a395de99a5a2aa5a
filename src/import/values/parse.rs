//! Turns text into a column's type, or says which value doesn't fit. Nothing is rounded or cut.

use std::borrow::Cow;
use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, ArrowPrimitiveType, BooleanArray, LargeStringArray, PrimitiveBuilder, StringBuilder,
    StringViewArray, new_null_array,
};
use arrow::datatypes::{self as types, DataType, DecimalType, TimeUnit};
use chrono::{DateTime, NaiveDate, Utc};
use ledgerlake_core::schema::advise_widening;

use super::amount::Amount;
use super::datetime::{ParsedTime, has_short_year};
use super::kind::BOOLEANS;
use super::locale::{Locale, ParseOptions, quoted};
use super::number::{Number, is_infinite, is_nan};
use crate::import::DecimalMark;

/// `None` is a cell with nothing in it.
type Cells<'a> = [Option<&'a str>];

#[derive(Clone, Copy)]
pub struct Parser<'a> {
    pub words: &'a ParseOptions,
    pub locale: Locale,
}

pub struct ParseFailure {
    pub row: usize,
    pub problem: String,
}

impl Parser<'_> {
    /// `to` has no dictionary or run-end encoding.
    pub fn parse(&self, cells: &Cells<'_>, to: &DataType) -> Result<ArrayRef, ParseFailure> {
        self.column(cells, to).map_err(|row| {
            let text = cells[row].unwrap_or_default();
            let advice = self.advice(text.trim(), to).map(str::to_owned);
            let advice = advice.or_else(|| advise_widening(to, self.places(&cells[row..])?));
            let advice = advice.map(|advice| format!("; {advice}"));
            let (value, advice) = (quoted(text), advice.unwrap_or_default());
            ParseFailure {
                row,
                problem: format!("it holds {to}, which can't take the value {value}{advice}"),
            }
        })
    }

    /// The error is the first row that doesn't fit.
    fn column(&self, cells: &Cells<'_>, to: &DataType) -> Result<ArrayRef, usize> {
        use DataType as T;
        let is_text = |text: &&str| self.locale.quotes_make_text || !self.words.is_given_null(text);
        let texts = || cells.iter().map(|cell| cell.filter(is_text));
        macro_rules! each {
            ($type:ident, $parse:expr) => {
                self.primitives::<types::$type>(cells, to, $parse)
            };
        }
        match to {
            T::Utf8 => {
                let bytes = texts().flatten().map(str::len).sum();
                let mut column = StringBuilder::with_capacity(cells.len(), bytes);
                column.extend(texts());
                Ok(Arc::new(column.finish()))
            }
            T::LargeUtf8 => Ok(Arc::new(texts().collect::<LargeStringArray>())),
            T::Utf8View => Ok(Arc::new(texts().collect::<StringViewArray>())),
            T::Boolean => {
                Ok(Arc::new(self.values(cells, boolean).collect::<Result<BooleanArray, _>>()?))
            }
            // A column of UUIDs takes their text.
            T::FixedSizeBinary(16) => {
                let texts = self.values(cells, |text| {
                    Some(text.to_owned()).filter(|text| !self.words.is_null_marker(text))
                });
                Ok(Arc::new(texts.collect::<Result<LargeStringArray, _>>()?))
            }
            T::Int8 => each!(Int8Type, |text| self.integer(text)),
            T::Int16 => each!(Int16Type, |text| self.integer(text)),
            T::Int32 => each!(Int32Type, |text| self.integer(text)),
            T::Int64 => each!(Int64Type, |text| self.integer(text)),
            T::UInt8 => each!(UInt8Type, |text| self.integer(text)),
            T::UInt16 => each!(UInt16Type, |text| self.integer(text)),
            T::UInt32 => each!(UInt32Type, |text| self.integer(text)),
            T::UInt64 => each!(UInt64Type, |text| self.integer(text)),
            T::Float32 => each!(Float32Type, |text| self.float(text, |it| it.survives::<f32>())),
            T::Float64 => each!(Float64Type, |text| self.float(text, |it| it.fits_f64())),
            &T::Decimal32(digits, scale) => {
                self.decimals::<types::Decimal32Type>(cells, digits, scale)
            }
            &T::Decimal64(digits, scale) => {
                self.decimals::<types::Decimal64Type>(cells, digits, scale)
            }
            &T::Decimal128(digits, scale) => {
                self.decimals::<types::Decimal128Type>(cells, digits, scale)
            }
            &T::Decimal256(digits, scale) => {
                self.decimals::<types::Decimal256Type>(cells, digits, scale)
            }
            T::Date32 => {
                each!(Date32Type, |text| self.date(text).map(types::Date32Type::from_naive_date))
            }
            T::Date64 => {
                each!(Date64Type, |text| self.date(text).map(types::Date64Type::from_naive_date))
            }
            T::Time32(unit) | T::Time64(unit) | T::Timestamp(unit, _) => {
                let long = |text: &str| self.ticks(text, *unit, to);
                let short = |text: &str| long(text)?.try_into().ok();
                match (to, unit) {
                    (T::Time32(_), TimeUnit::Second) => each!(Time32SecondType, short),
                    (T::Time32(_), _) => each!(Time32MillisecondType, short),
                    (T::Time64(_), TimeUnit::Microsecond) => each!(Time64MicrosecondType, long),
                    (T::Time64(_), _) => each!(Time64NanosecondType, long),
                    (_, TimeUnit::Second) => each!(TimestampSecondType, long),
                    (_, TimeUnit::Millisecond) => each!(TimestampMillisecondType, long),
                    (_, TimeUnit::Microsecond) => each!(TimestampMicrosecondType, long),
                    (_, TimeUnit::Nanosecond) => each!(TimestampNanosecondType, long),
                }
            }
            _ => {
                self.values(cells, |_| None::<()>).try_for_each(|value| value.map(drop))?;
                Ok(new_null_array(to, cells.len()))
            }
        }
    }

    fn values<V>(
        &self,
        cells: &Cells<'_>,
        parse: impl Fn(&str) -> Option<V>,
    ) -> impl Iterator<Item = Result<Option<V>, usize>> {
        cells.iter().enumerate().map(move |(row, cell)| {
            let Some(text) = cell.filter(|text| !self.words.is_given_null(text)).map(str::trim)
            else {
                return Ok(None);
            };
            match parse(text) {
                None if !self.words.is_null_marker(text) && !is_nan(text) => Err(row),
                value => Ok(value),
            }
        })
    }

    fn primitives<T: ArrowPrimitiveType>(
        &self,
        cells: &Cells<'_>,
        to: &DataType,
        parse: impl Fn(&str) -> Option<T::Native>,
    ) -> Result<ArrayRef, usize> {
        let mut column =
            PrimitiveBuilder::<T>::with_capacity(cells.len()).with_data_type(to.clone());
        for value in self.values(cells, parse) {
            column.append_option(value?);
        }
        Ok(Arc::new(column.finish()))
    }

    /// Reads a number in the file's way. `take` also gets its plain spelling.
    #[inline]
    fn number<V>(&self, text: &str, take: impl Fn(&Number<'_>, &str) -> Option<V>) -> Option<V> {
        let plain = match (Number::parse(text), self.locale.mark) {
            (Some(number), None | Some(DecimalMark::Point)) => return take(&number, text),
            (Some(number), _) if !number.has_point() => Cow::from(text),
            (_, mark) => Amount::split(text).respelled(mark?)?.into(),
        };
        take(&Number::parse(&plain)?, &plain)
    }

    #[inline]
    fn integer<I: FromStr + TryFrom<i128>>(&self, text: &str) -> Option<I> {
        let exactly = || {
            self.number(text, |number, _| {
                number.scaled::<i128>(38, 0).filter(|_| !number.looks_rounded())?.try_into().ok()
            })
        };
        text.parse().ok().or_else(exactly)
    }

    #[inline]
    fn float<F: FromStr>(&self, text: &str, fits: impl Fn(&Number<'_>) -> bool) -> Option<F> {
        self.number(text, |number, plain| plain.parse().ok().filter(|_| fits(number)))
            .or_else(|| text.parse().ok().filter(|_| is_nan(text) || is_infinite(text)))
    }

    fn decimals<D: DecimalType>(
        &self,
        cells: &Cells<'_>,
        digits: u8,
        scale: i8,
    ) -> Result<ArrayRef, usize> {
        let parse = |text: &str| self.number(text, |number, _| number.scaled(digits, scale));
        self.primitives::<D>(cells, &D::TYPE_CONSTRUCTOR(digits, scale), parse)
    }

    #[inline]
    fn moment(&self, text: &str) -> Option<ParsedTime> {
        // As a new column this would be a number, but here the type is known.
        let compact = || ParsedTime::in_format(text, "%Y%m%d").filter(|_| is_eight_digits(text));
        ParsedTime::parse(text, self.locale.order, self.words.date_format.as_ref()).or_else(compact)
    }

    #[inline]
    fn date(&self, text: &str) -> Option<NaiveDate> {
        match self.moment(text)? {
            ParsedTime { date, nanos: None | Some(0), offset: None } => date,
            _ => None,
        }
    }

    /// A time of day or a timestamp, counted in `unit`.
    fn ticks(&self, text: &str, unit: TimeUnit, to: &DataType) -> Option<i64> {
        let moment = self.moment(text)?;
        let instant: DateTime<Utc> = match (to, moment) {
            (DataType::Timestamp(_, Some(_)), _) => moment.instant(self.words.zone)?,
            (DataType::Timestamp(..), ParsedTime { offset: None, .. }) => moment.local()?.and_utc(),
            (_, ParsedTime { date: None, nanos, .. }) => DateTime::from_timestamp_nanos(nanos?),
            _ => return None,
        };
        let nanos_each = match unit {
            TimeUnit::Second => 1_000_000_000,
            TimeUnit::Millisecond => 1_000_000,
            TimeUnit::Microsecond => 1_000,
            TimeUnit::Nanosecond => return instant.timestamp_nanos_opt(),
        };
        let nanos = i64::from(instant.timestamp_subsec_nanos());
        let whole = instant.timestamp().checked_mul(1_000_000_000 / nanos_each)?;
        (nanos % nanos_each == 0).then_some(whole + nanos / nanos_each)
    }

    /// The most digits that the numbers need before their point, and after it. The first cell
    /// must be one.
    fn places(&self, cells: &Cells<'_>) -> Option<(i64, i64)> {
        let places = |cell: &Option<&str>| {
            self.number((*cell)?.trim(), |it, _| (!it.looks_rounded()).then(|| it.places()))
        };
        let most = |a: (i64, i64), b: (i64, i64)| (a.0.max(b.0), a.1.max(b.1));
        Some(cells.iter().filter_map(places).fold(places(cells.first()?)?, most))
    }

    fn advice(&self, text: &str, to: &DataType) -> Option<&'static str> {
        let moment = self.moment(text).filter(|moment| moment.date.is_some());
        let is_zoned = moment.map(|moment| moment.offset.is_some());
        Some(match (to, is_zoned, self.words.zone) {
            (DataType::Timestamp(_, Some(_)), Some(false), None) => {
                "it has no offset, so give its zone with --time-zone"
            }
            (DataType::Timestamp(_, Some(_)), Some(false), zone)
                if moment?.instant(zone).is_none() =>
            {
                "that zone's clocks skip or repeat this time"
            }
            (DataType::Timestamp(_, None), Some(true), _) => "the column has no time zone",
            (DataType::Date32 | DataType::Date64 | DataType::Timestamp(..), None, _) => {
                match has_short_year(text) {
                    true => "a year of two digits needs a flag such as --date-format %d/%m/%y",
                    false => "--date-format takes another spelling of dates",
                }
            }
            _ => return None,
        })
    }
}

fn is_eight_digits(text: &str) -> bool {
    text.len() == 8 && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn boolean(text: &str) -> Option<bool> {
    let mut words = BOOLEANS.iter().chain(&["1", "0", "on", "off"]);
    words.position(|word| word.eq_ignore_ascii_case(text)).map(|at| at % 2 == 0)
}
