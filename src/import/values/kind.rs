//! What values have in common, and the type that holds them all unchanged.

use arrow::datatypes::{DataType, TimeUnit};

use super::datetime::ParsedTime;
use super::number::Number;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    #[default]
    Nothing,
    /// Not a number in a column of floats, and null in any other.
    Nan,
    /// A bit for each of [`BOOLEANS`] that was seen.
    Boolean(u8),
    Number(Numbers),
    Date,
    /// A date whose year has two digits.
    ShortYear,
    Time {
        nanos: bool,
    },
    Timestamp {
        nanos: bool,
        zoned: bool,
        fits_nanos: bool,
    },
    Text,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Numbers {
    all_integers: bool,
    all_floats: bool,
    all_decimals: bool,
    are_numbers: bool,
    /// See [`shape_as_code`](super::amount::shape_as_code).
    pub code_shape: u8,
    /// See [`Amount::is_money`](super::amount::Amount::is_money).
    pub any_money: bool,
    /// Brackets or a dash behind are a minus only in a column of money.
    pub any_odd_sign: bool,
    before: i16,
    after: i16,
    /// Like `after`, with the zeros at the end.
    written: i16,
}

/// Each word for true, and then the one for false.
pub const BOOLEANS: [&str; 8] = ["true", "false", "yes", "no", "y", "n", "t", "f"];

impl Numbers {
    /// Unless it `is_bare` in JSON, "Inf" by itself is more likely a word.
    pub fn infinity(is_bare: bool) -> Self {
        Self { all_floats: true, are_numbers: is_bare, ..Self::default() }
    }

    #[inline]
    pub fn of(number: &Number<'_>, text: &str) -> Self {
        let (before, after) = number.places();
        Self {
            all_integers: after <= 0 && text.parse::<i64>().is_ok(),
            all_floats: number.fits_f64(),
            all_decimals: !number.has_exponent(),
            are_numbers: true,
            before: before.clamp(0, 1_000) as i16,
            after: after.clamp(0, 1_000) as i16,
            written: number.written_scale().min(1_000) as i16,
            ..Self::default()
        }
    }

    fn data_type(self) -> DataType {
        // Whole numbers that are too long for 64 bits are ids, which a float would ruin sooner or later.
        let long_ids = self.all_decimals && self.after == 0 && self.before > 18;
        let cents = self.written.max(2);
        if self.code_shape != 0 || (self.any_odd_sign && !self.any_money) {
            DataType::Utf8
        } else if self.any_money && self.all_decimals && self.before + cents <= 15 {
            // With digits to spare, the column can still be widened without a rewrite.
            DataType::Decimal128(18, cents as i8)
        } else if self.all_integers {
            DataType::Int64
        } else if self.all_floats && self.are_numbers && !long_ids && !self.any_money {
            DataType::Float64
        } else if self.all_decimals && self.before + self.after <= 38 {
            DataType::Decimal128(38, self.written.min(38 - self.before) as i8)
        } else {
            DataType::Utf8
        }
    }
}

impl Kind {
    /// With `has_zone`, the user has given one for the timestamps that lack it.
    pub fn of_moment(moment: &ParsedTime, has_zone: bool) -> Self {
        let nanos = moment.nanos.is_some_and(|nanos| nanos % 1_000 != 0);
        match (moment.date, moment.nanos) {
            (None, _) => Self::Time { nanos },
            (_, None) => Self::Date,
            _ => Self::Timestamp {
                nanos,
                zoned: has_zone || moment.offset.is_some(),
                fits_nanos: (moment.local())
                    .is_some_and(|time| time.and_utc().timestamp_nanos_opt().is_some()),
            },
        }
    }

    #[inline]
    pub fn with(self, other: Self) -> Self {
        use Kind::*;
        match (self, other) {
            (Number(a), Number(b)) => Number(Numbers {
                all_integers: a.all_integers && b.all_integers,
                all_floats: a.all_floats && b.all_floats,
                all_decimals: a.all_decimals && b.all_decimals,
                are_numbers: a.are_numbers || b.are_numbers,
                code_shape: if a.code_shape == b.code_shape { a.code_shape } else { 0 },
                any_money: a.any_money || b.any_money,
                any_odd_sign: a.any_odd_sign || b.any_odd_sign,
                before: a.before.max(b.before),
                after: a.after.max(b.after),
                written: a.written.max(b.written),
            }),
            (Date, Date) => Date,
            (Nothing, kind) | (kind, Nothing) => kind,
            (Nan, Number(numbers)) | (Number(numbers), Nan) => {
                Number(Numbers { all_integers: false, ..numbers })
            }
            (Nan, kind) | (kind, Nan) => kind,
            (Boolean(a), Boolean(b)) => Boolean(a | b),
            (Time { nanos: a }, Time { nanos: b }) => Time { nanos: a || b },
            (
                Timestamp { nanos, zoned, fits_nanos },
                Timestamp { nanos: more, zoned: also, fits_nanos: fits },
            ) if zoned == also => {
                Timestamp { nanos: nanos || more, zoned, fits_nanos: fits_nanos && fits }
            }
            (Date, time @ Timestamp { zoned: false, .. })
            | (time @ Timestamp { zoned: false, .. }, Date) => time,
            (ShortYear, ShortYear | Date | Timestamp { .. })
            | (Date | Timestamp { .. }, ShortYear) => ShortYear,
            _ => Text,
        }
    }

    pub fn data_type(self) -> DataType {
        let unit = |nanos| if nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
        match self {
            // `NO` alone may be Norway, and `F` alone female.
            Self::Boolean(seen @ (0..=0b1111 | 0b11_0000 | 0b1100_0000)) if seen != 0b1000 => {
                DataType::Boolean
            }
            Self::Number(numbers) => numbers.data_type(),
            Self::Nan => DataType::Float64,
            Self::Date => DataType::Date32,
            Self::Time { nanos } => DataType::Time64(unit(nanos)),
            Self::Timestamp { nanos, zoned, fits_nanos } if fits_nanos || !nanos => {
                DataType::Timestamp(unit(nanos), zoned.then(|| "UTC".into()))
            }
            _ => DataType::Utf8,
        }
    }
}
