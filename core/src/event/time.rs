//! Commit times.

use std::fmt;

use chrono::{DateTime, NaiveDate, SecondsFormat, Utc};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::text::parse_text;

/// The last microsecond of the year 9999, where RFC 3339 ends.
const MAX_MICROS: i64 = 253_402_300_799_999_999;

/// UTC microseconds since 1970, spelled `2026-03-01T08:30:00.000000Z`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(i64);

impl Time {
    /// `None` outside the years 1970 to 9999.
    fn from_micros(micros: i64) -> Option<Self> {
        (0..=MAX_MICROS).contains(&micros).then_some(Self(micros))
    }

    /// The time for a commit when the clock reads `now`. It is later than the
    /// previous commit's, whatever the clock says.
    pub fn after(previous: Option<Self>, now: DateTime<Utc>) -> Option<Self> {
        let earliest = previous.map_or(0, |previous| previous.0 + 1);
        Self::from_micros(now.timestamp_micros().max(earliest))
    }

    pub fn utc(self) -> DateTime<Utc> {
        DateTime::from_timestamp_micros(self.0).unwrap_or_default()
    }

    fn parse(text: &str) -> Option<Self> {
        let spelling = b"0000-00-00T00:00:00.000000Z";
        let fits = |(byte, &model): (u8, &u8)| match model {
            b'0' => byte.is_ascii_digit(),
            _ => byte == model,
        };
        if text.len() != spelling.len() || !text.bytes().zip(spelling).all(fits) {
            return None;
        }
        let number = |at: usize, digits: usize| {
            let digits = text.as_bytes()[at..at + digits].iter();
            digits.fold(0, |number, digit| number * 10 + u32::from(digit - b'0'))
        };
        let day = NaiveDate::from_ymd_opt(number(0, 4).cast_signed(), number(5, 2), number(8, 2))?;
        let time =
            day.and_hms_micro_opt(number(11, 2), number(14, 2), number(17, 2), number(20, 6))?;
        Self::from_micros(time.and_utc().timestamp_micros())
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.utc().to_rfc3339_opts(SecondsFormat::Micros, true))
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse_text(deserializer, "a UTC time with microseconds", Self::parse)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_has_one_spelling() {
        let time = Time::parse("2026-03-01T08:30:00.000001Z").unwrap();
        assert_eq!(time, Time(1_772_353_800_000_001));
        assert_eq!(time.to_string(), "2026-03-01T08:30:00.000001Z");
        for other in [
            "2026-03-01T08:30:00Z",
            "2026-03-01 08:30:00.000001Z",
            "2026-03-01T08:30:00.0+01:00",
            "2016-12-31T23:59:60.000000Z",
            "2026-02-30T08:30:00.000000Z",
            "2026-03-01T24:00:00.000000Z",
            "+026-03-01T08:30:00.000000Z",
            "1969-12-31T23:59:59.000000Z",
        ] {
            assert_eq!(Time::parse(other), None, "{other}");
        }
    }

    #[test]
    fn times_increase_when_the_clock_does_not() {
        assert_eq!(Time::after(Some(Time(50)), Time(50).utc()), Some(Time(51)));
        assert_eq!(Time::after(Some(Time(50)), Time(7).utc()), Some(Time(51)));
        assert_eq!(Time::after(Some(Time(50)), Time(90).utc()), Some(Time(90)));
        assert_eq!(Time::after(Some(Time(MAX_MICROS)), Time(0).utc()), None);
    }
}
