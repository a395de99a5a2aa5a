//! Dates and times as people and programs write them.

use std::borrow::Cow;
use std::fmt::Write;

use arrow::array::timezone::Tz;
use arrow::compute::kernels::cast_utils::string_to_time_nanoseconds;
use chrono::{DateTime, Datelike, FixedOffset, NaiveDate, NaiveDateTime, TimeDelta, Utc};

use crate::error::{Error, Result};
use crate::import::DateOrder;

/// `%B` takes a month's short name too.
const PLAIN_FORMATS: [&str; 3] = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"];
const NAMED_FORMATS: [&str; 8] = [
    "%d %B %Y",
    "%d-%B-%Y",
    "%d/%B/%Y",
    "%B %d, %Y",
    "%B %d %Y",
    "%Y-%B-%d",
    "%A, %d %B %Y",
    "%A, %B %d, %Y",
];
const DAY_FIRST_FORMATS: [&str; 3] = ["%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y"];
const MONTH_FIRST_FORMATS: [&str; 3] = ["%m/%d/%Y", "%m.%d.%Y", "%m-%d-%Y"];
const SHORT_YEAR_FORMATS: [&str; 6] =
    ["%d/%m/%y", "%m/%d/%y", "%d-%B-%y", "%d.%m.%y", "%d-%m-%y", "%m-%d-%y"];

const MAX_BYTES: usize = 80;

/// A spelling of dates that the user gave, in `strftime`'s terms.
pub struct DateFormat {
    pub pattern: String,
    /// Where it ends with the year, and has the month as a number.
    pub order: Option<DateOrder>,
    /// Whether it is like `%Y-%d-%m`, whose dates look like ordinary ones.
    is_swapped: bool,
}

impl DateFormat {
    /// A time or a zone in the pattern would be parsed and then dropped. A date can't print one.
    pub fn new(pattern: &str) -> Result<Self> {
        let (date, mut printed) =
            (NaiveDate::from_ymd_opt(1999, 12, 25).unwrap_or_default(), String::new());
        let prints = write!(printed, "{}", date.format(pattern)).is_ok();
        if !prints || NaiveDate::parse_from_str(&printed, pattern) != Ok(date) {
            return Err(Error::bad_input(format!(
                "the date format {pattern:?} must give a day, a month and a year, and no time, as %d/%m/%y does"
            )));
        }
        let (order, is_swapped) = match ["99", "12", "25"].map(|part| printed.find(part)) {
            [Some(year), Some(month), Some(day)] if year < day => (None, day < month),
            [_, Some(month), Some(day)] if day < month => (Some(DateOrder::DayFirst), false),
            [_, Some(_), Some(_)] => (Some(DateOrder::MonthFirst), false),
            _ => (None, false),
        };
        Ok(Self { pattern: pattern.to_owned(), order, is_swapped })
    }
}

/// A date, a time of day, or both.
#[derive(Clone, Copy, PartialEq)]
pub struct ParsedTime {
    pub date: Option<NaiveDate>,
    /// Since midnight.
    pub nanos: Option<i64>,
    pub offset: Option<FixedOffset>,
}

impl ParsedTime {
    /// Without an `order`, a date such as `25/03/2026` isn't read.
    #[inline]
    pub fn parse(
        text: &str,
        order: Option<DateOrder>,
        format: Option<&DateFormat>,
    ) -> Option<Self> {
        let Some(format) = format else {
            return iso_date(text.as_bytes())
                .map_or_else(|| Self::spelled(text, order), |date| Self::on(date, &text[10..]));
        };
        // A date that doesn't fit the format must not be read in the opposite order.
        let is_safe = !format.is_swapped || text.bytes().take(3).any(|byte| byte == b':');
        let otherwise = || Self::spelled(text, format.order.or(order)).filter(|_| is_safe);
        Self::in_format(text, &format.pattern).or_else(otherwise)
    }

    fn spelled(text: &str, order: Option<DateOrder>) -> Option<Self> {
        if text.len() > MAX_BYTES || !text.bytes().any(|byte| byte.is_ascii_digit()) {
            return None;
        }
        if text.bytes().take(3).any(|byte| byte == b':') {
            return Some(Self { date: None, nanos: Some(time_of_day(text)?), offset: None });
        }
        let ordered = match order {
            Some(DateOrder::DayFirst) => &DAY_FIRST_FORMATS[..],
            Some(DateOrder::MonthFirst) => &MONTH_FIRST_FORMATS,
            None => &[],
        };
        let mut formats = ordered.iter().chain(&PLAIN_FORMATS).chain(&NAMED_FORMATS);
        formats.find_map(|format| Self::in_format(text, format))
    }

    pub fn in_format(text: &str, format: &str) -> Option<Self> {
        let (date, rest) = NaiveDate::parse_and_remainder(text, format).ok()?;
        // `%Y` would take `26` for the year 26.
        let has_whole_year = date.year() > 999 || text.contains(&format!("{:04}", date.year()));
        Self::on(date, rest).filter(|_| has_whole_year)
    }

    /// `rest` is what follows the date.
    #[inline]
    fn on(date: NaiveDate, rest: &str) -> Option<Self> {
        if rest.is_empty() {
            return Some(Self { date: Some(date), nanos: None, offset: None });
        }
        let (time, offset) = split_offset(rest.strip_prefix(['T', ' ', ','])?.trim_start())?;
        Some(Self { date: Some(date), nanos: Some(time_of_day(time.trim_end())?), offset })
    }

    /// What a clock on the wall showed. A date alone stands for its midnight.
    pub fn local(&self) -> Option<NaiveDateTime> {
        let since_midnight = TimeDelta::nanoseconds(self.nanos.unwrap_or(0));
        NaiveDateTime::from(self.date?).checked_add_signed(since_midnight)
    }

    /// `None` without an offset or a `zone`, or if the zone's clocks skip or repeat that time.
    pub fn instant(&self, zone: Option<Tz>) -> Option<DateTime<Utc>> {
        match self.offset {
            Some(offset) => Some(self.local()?.and_local_timezone(offset).single()?.to_utc()),
            None => Some(self.local()?.and_local_timezone(zone?).single()?.to_utc()),
        }
    }
}

/// Whether `text` is a date but for its century. `1.2.10` is more likely a version.
pub fn has_short_year(text: &str) -> bool {
    let date = text.split([' ', 'T']).next().unwrap_or(text);
    (date.contains('/') || date.len() >= 8)
        && SHORT_YEAR_FORMATS.iter().any(|format| ParsedTime::in_format(text, format).is_some())
}

/// The date in the first ten bytes. Most dates are like this, and a format takes far longer.
#[inline]
pub fn iso_date(text: &[u8]) -> Option<NaiveDate> {
    let &[y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1] = text.first_chunk()? else {
        return None;
    };
    let digits = [y0, y1, y2, y3, m0, m1, d0, d1].map(|digit| digit.wrapping_sub(b'0'));
    let pair = |at: usize| u32::from(digits[at]) * 10 + u32::from(digits[at + 1]);
    let year = (pair(0) * 100 + pair(2)).cast_signed();
    let are_digits = digits.iter().fold(true, |all, &digit| all & (digit < 10));
    NaiveDate::from_ymd_opt(year, pair(4), pair(6)).filter(|_| are_digits)
}

fn split_offset(text: &str) -> Option<(&str, Option<FixedOffset>)> {
    if let Some(time) = ["Z", "z", "UTC", "GMT"].iter().find_map(|utc| text.strip_suffix(utc)) {
        return Some((time, FixedOffset::east_opt(0)));
    }
    let Some(at) = text.bytes().position(|byte| matches!(byte, b'+' | b'-')) else {
        return Some((text, None));
    };
    let (time, offset) = text.split_at(at);
    // chrono passes over anything after the minutes.
    let offset = match offset.as_bytes() {
        [_, _, _] => format!("{offset}:00").parse(),
        [_, _, _, _, _] | [_, _, _, b':', _, _] => offset.parse(),
        _ => return None,
    };
    Some((time, Some(offset.ok()?)))
}

/// Arrow parses it. It would cut a tenth digit off, and carry a leap second over.
fn time_of_day(text: &str) -> Option<i64> {
    let mut text = Cow::from(text);
    if text.contains(',') {
        text = text.replace(',', ".").into();
    }
    if text.ends_with(['M', 'm']) {
        let (clock, half) = text.split_at_checked(text.len().checked_sub(2)?)?;
        text = format!("{} {half}", clock.trim_end()).into();
    }
    let seconds = text.splitn(3, ':').nth(2).unwrap_or_default();
    let mut past_nanos = seconds.bytes().skip("00.123456789".len()).take_while(u8::is_ascii_digit);
    let is_exact = !seconds.starts_with("60") && past_nanos.all(|digit| digit == b'0');
    string_to_time_nanoseconds(&text).ok().filter(|_| is_exact)
}
