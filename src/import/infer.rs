//! Finds, for each column, a type that holds every value that was seen in it.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::compute::kernels::cast_utils::{Parser, string_to_datetime, string_to_time_nanoseconds};
use arrow::datatypes::{DataType, Date32Type, Field, Fields, TimeUnit};
use chrono::Utc;

use super::number::{Number, is_non_finite};
use super::text::{is_boolean, is_date, time_shape, timestamp_shape};

/// What the values so far have in common.
#[derive(Default)]
pub enum Guess {
    #[default]
    Nothing,
    Values(Kind),
    List(Box<Guess>),
    Struct(Members),
}

/// Columns in the order in which they first appeared.
#[derive(Default)]
pub struct Members {
    guesses: Vec<(String, Guess)>,
    positions: HashMap<String, usize>,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Boolean,
    Number(Numbers),
    Date,
    Time { nanos: bool },
    Timestamp { nanos: bool, zoned: bool, fits_nanos: bool },
    Text,
}

#[derive(Clone, Copy)]
pub struct Numbers {
    all_integers: bool,
    all_floats: bool,
    all_decimals: bool,
    /// "Nan" by itself is more likely a name.
    any_finite: bool,
    before: i64,
    after: i64,
}

impl Members {
    pub fn position(&mut self, name: &str) -> usize {
        if let Some(&position) = self.positions.get(name) {
            return position;
        }
        self.guesses.push((name.to_owned(), Guess::Nothing));
        self.positions.insert(name.to_owned(), self.guesses.len() - 1);
        self.guesses.len() - 1
    }

    pub fn at(&mut self, position: usize) -> &mut Guess {
        &mut self.guesses[position].1
    }

    pub fn fields(&self) -> Fields {
        self.guesses.iter().map(|(name, guess)| Field::new(name, guess.data_type(), true)).collect()
    }
}

impl Guess {
    /// Takes in one value. False if lists or objects were seen here before.
    pub fn observe(&mut self, kind: impl FnOnce() -> Kind) -> bool {
        match self {
            Self::Values(Kind::Text) => {}
            Self::Values(known) => *known = known.with(kind()),
            Self::Nothing => *self = Self::Values(kind()),
            Self::List(_) | Self::Struct(_) => return false,
        }
        true
    }

    fn data_type(&self) -> DataType {
        match self {
            Self::Nothing => DataType::Utf8,
            Self::Values(kind) => kind.data_type(),
            Self::List(item) => {
                DataType::List(Arc::new(Field::new_list_field(item.data_type(), true)))
            }
            Self::Struct(members) => DataType::Struct(members.fields()),
        }
    }
}

impl Kind {
    /// Of a value that could be anything, as in CSV.
    pub fn of(text: &str) -> Self {
        match Number::parse(text) {
            Some(number) if number.looks_like_code() => Self::Text,
            Some(number) => Self::Number(Numbers {
                all_integers: text.parse::<i64>().is_ok(),
                all_floats: number.fits_f64(),
                all_decimals: !number.has_exponent(),
                any_finite: true,
                before: number.places().0.max(0),
                after: number.places().1.max(0),
            }),
            None if is_non_finite(text) => Self::Number(Numbers {
                all_integers: false,
                all_floats: true,
                all_decimals: false,
                any_finite: false,
                before: 0,
                after: 0,
            }),
            None if is_boolean(text) => Self::Boolean,
            None => Self::of_string(text),
        }
    }

    /// Of a value that was written as a string, as in JSON.
    pub fn of_string(text: &str) -> Self {
        if is_date(text) && Date32Type::parse(text).is_some() {
            Self::Date
        } else if let Some(shape) = timestamp_shape(text)
            && let Ok(time) = string_to_datetime(&Utc, text)
        {
            Self::Timestamp {
                nanos: shape.unit == TimeUnit::Nanosecond,
                zoned: shape.zoned,
                fits_nanos: time.timestamp_nanos_opt().is_some(),
            }
        } else if let Some(shape) = time_shape(text).filter(|shape| !shape.zoned)
            && string_to_time_nanoseconds(text).is_ok()
        {
            Self::Time { nanos: shape.unit == TimeUnit::Nanosecond }
        } else {
            Self::Text
        }
    }

    fn with(self, other: Self) -> Self {
        match (self, other) {
            (Self::Boolean, Self::Boolean) | (Self::Date, Self::Date) => self,
            (Self::Number(a), Self::Number(b)) => Self::Number(Numbers {
                all_integers: a.all_integers && b.all_integers,
                all_floats: a.all_floats && b.all_floats,
                all_decimals: a.all_decimals && b.all_decimals,
                any_finite: a.any_finite || b.any_finite,
                before: a.before.max(b.before),
                after: a.after.max(b.after),
            }),
            (Self::Time { nanos: a }, Self::Time { nanos: b }) => Self::Time { nanos: a || b },
            (
                Self::Timestamp { nanos, zoned, fits_nanos },
                Self::Timestamp { nanos: more, zoned: also, fits_nanos: fits },
            ) if zoned == also => {
                Self::Timestamp { nanos: nanos || more, zoned, fits_nanos: fits_nanos && fits }
            }
            (Self::Date, time @ Self::Timestamp { zoned: false, .. })
            | (time @ Self::Timestamp { zoned: false, .. }, Self::Date) => time,
            _ => Self::Text,
        }
    }

    fn data_type(self) -> DataType {
        let unit = |nanos| if nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Number(numbers) => numbers.data_type(),
            Self::Date => DataType::Date32,
            Self::Time { nanos } => DataType::Time64(unit(nanos)),
            Self::Timestamp { nanos, zoned, fits_nanos } if fits_nanos || !nanos => {
                DataType::Timestamp(unit(nanos), zoned.then(|| "UTC".into()))
            }
            Self::Timestamp { .. } | Self::Text => DataType::Utf8,
        }
    }
}

impl Numbers {
    fn data_type(self) -> DataType {
        // Whole numbers that are too long for 64 bits are ids, which a float would ruin sooner or later.
        let long_ids = self.all_decimals && self.after == 0 && self.before > 18;
        if self.all_integers {
            DataType::Int64
        } else if self.all_floats && self.any_finite && !long_ids {
            DataType::Float64
        } else if self.all_decimals && self.before + self.after <= 38 {
            DataType::Decimal128(38, self.after as i8)
        } else {
            DataType::Utf8
        }
    }
}
