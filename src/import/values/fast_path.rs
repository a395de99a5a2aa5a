//! A quick way through cells that are all spelled as programs write them.
//!
//! It saves over a quarter of the time of loading `lineitem`. It never refuses, it only gives up, and the general way then decides. Nor does it judge
//! types: it picks out one cell of each shape, and those show all that the others would.

use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowPrimitiveType, NullBufferBuilder, PrimitiveArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float64Type, Int32Type, Int64Type, TimeUnit,
    TimestampMicrosecondType,
};

use super::datetime::iso_date;
use super::locale::{Locale, ParseOptions};
use crate::import::DecimalMark;

/// So many digits fit a double exactly, as does ten to that power. Their quotient is then the
/// nearest double to the number.
const MAX_DIGITS: usize = 15;
const SHAPES: usize = 1 << 13;

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Number,
    Date,
    Timestamp { is_utc: bool },
}

/// A number's digits, days since 1970, or microseconds.
struct Cell {
    value: i64,
    /// How many of the digits follow the point.
    scale: u8,
    shape: usize,
}

pub struct FastColumn {
    form: Form,
    values: Vec<i64>,
    scales: Vec<u8>,
    nulls: Option<NullBuffer>,
    /// The first row of each shape, in order.
    pub examples: Vec<usize>,
}

impl FastColumn {
    /// An empty cell is null.
    #[inline]
    pub fn read<'a>(
        rows: usize,
        cell: impl Fn(usize) -> &'a [u8],
        words: &ParseOptions,
    ) -> Option<Self> {
        let has_digit = |null: &String| null.contains(|c: char| c.is_ascii_digit());
        if words.nulls.iter().any(has_digit) || words.date_format.is_some() {
            return None;
        }
        match (0..rows).map(&cell).find(|cell| !cell.is_empty())? {
            [_, _, _, _, b'-', _, _, b'-', _, _] => Self::all(Form::Date, rows, cell, date),
            [_, _, _, _, b'-', .., last] => {
                let is_utc = *last == b'Z';
                let read =
                    |cell: &[u8]| timestamp(if is_utc { cell.strip_suffix(b"Z")? } else { cell });
                Self::all(Form::Timestamp { is_utc }, rows, cell, read)
            }
            first => number(first).and_then(|_| Self::all(Form::Number, rows, cell, number)),
        }
    }

    #[inline]
    fn all<'a>(
        form: Form,
        rows: usize,
        cell: impl Fn(usize) -> &'a [u8],
        read: impl Fn(&[u8]) -> Option<Cell>,
    ) -> Option<Self> {
        let (mut values, mut scales, mut empty) = (vec![0; rows], vec![0; rows], Vec::new());
        let (mut seen, mut examples) = ([0_u64; SHAPES / 64], Vec::new());
        for (row, (value, scale)) in values.iter_mut().zip(&mut scales).enumerate() {
            let text = cell(row);
            if text.is_empty() {
                empty.push(row);
                continue;
            }
            let cell = read(text)?;
            (*value, *scale) = (cell.value, cell.scale);
            let (word, bit) = (&mut seen[cell.shape % SHAPES / 64], 1 << (cell.shape % 64));
            if *word & bit == 0 {
                *word |= bit;
                examples.push(row);
            }
        }
        let mut nulls = NullBufferBuilder::new(rows);
        for row in empty {
            nulls.append_n_non_nulls(row - nulls.len());
            nulls.append_null();
        }
        nulls.append_n_non_nulls(rows - nulls.len());
        Some(Self { form, values, scales, nulls: nulls.finish(), examples })
    }

    pub fn is_number(&self) -> bool {
        self.form == Form::Number
    }

    /// How many cells have a value and are no example.
    pub fn others(&self) -> u64 {
        let nulls = self.nulls.as_ref().map_or(0, NullBuffer::null_count);
        (self.values.len() - nulls - self.examples.len()) as u64
    }

    pub fn to_array(&self, to: &DataType, locale: Locale) -> Option<ArrayRef> {
        let are_whole = self.scales.iter().all(|&scale| scale == 0);
        let tens: [i64; MAX_DIGITS + 1] = std::array::from_fn(|power| 10_i64.pow(power as u32));
        match (self.form, to) {
            (Form::Number, _) if !are_whole && locale.mark == Some(DecimalMark::Comma) => None,
            (Form::Number, DataType::Int64) if are_whole => {
                self.array::<Int64Type>(to, |value, _| Some(value))
            }
            (Form::Number, DataType::Int32) if are_whole => {
                self.array::<Int32Type>(to, |value, _| value.try_into().ok())
            }
            (Form::Number, DataType::Float64) => self.array::<Float64Type>(to, |value, scale| {
                Some(value as f64 / *tens.get(usize::from(scale))? as f64)
            }),
            (Form::Number, &DataType::Decimal128(digits, wanted)) => {
                let limit = 10_u128.checked_pow(digits.into())?;
                self.array::<Decimal128Type>(to, |value, scale| {
                    let factor =
                        tens.get(usize::from(wanted.cast_unsigned().checked_sub(scale)?))?;
                    Some(i128::from(value) * i128::from(*factor))
                        .filter(|value| value.unsigned_abs() < limit)
                })
            }
            (Form::Date, DataType::Date32) => {
                self.array::<Date32Type>(to, |days, _| Some(days as i32))
            }
            (Form::Timestamp { is_utc }, DataType::Timestamp(TimeUnit::Microsecond, zone))
                if is_utc == zone.is_some() =>
            {
                self.array::<TimestampMicrosecondType>(to, |micros, _| Some(micros))
            }
            _ => None,
        }
    }

    #[inline]
    fn array<T: ArrowPrimitiveType>(
        &self,
        to: &DataType,
        convert: impl Fn(i64, u8) -> Option<T::Native>,
    ) -> Option<ArrayRef> {
        let mut values = vec![T::Native::default(); self.values.len()];
        for ((converted, &value), &scale) in values.iter_mut().zip(&self.values).zip(&self.scales) {
            *converted = convert(value, scale)?;
        }
        Some(Arc::new(
            PrimitiveArray::<T>::new(values.into(), self.nulls.clone()).with_data_type(to.clone()),
        ))
    }
}

/// Adds the digits at the start to `value`, and gives how many there are.
#[inline]
fn digits(text: &[u8], value: &mut i64) -> usize {
    let digits = text.iter().map(|byte| byte.wrapping_sub(b'0')).take_while(|&digit| digit < 10);
    digits.map(|digit| *value = value.wrapping_mul(10).wrapping_add(digit.into())).count()
}

#[inline]
fn number(text: &[u8]) -> Option<Cell> {
    let (unsigned, mut value) = (text.strip_prefix(b"-").unwrap_or(text), 0);
    let whole = digits(unsigned, &mut value);
    let fraction = match &unsigned[whole..] {
        [] => &[],
        [b'.', fraction @ ..]
            if !fraction.is_empty() && digits(fraction, &mut value) == fraction.len() =>
        {
            fraction
        }
        _ => return None,
    };
    let (starts_with_zero, is_negative) = (*unsigned.first()? == b'0', unsigned.len() < text.len());
    // A float has a zero with a sign, which `value` would lose.
    if whole == 0
        || whole + fraction.len() > MAX_DIGITS
        || (starts_with_zero && whole > 1)
        || (is_negative && value == 0)
    {
        return None;
    }
    let zeros = fraction.iter().fold(0, |zeros, &digit| if digit == b'0' { zeros + 1 } else { 0 });
    let shape = usize::from(starts_with_zero) << 12 | whole << 8 | fraction.len() << 4 | zeros;
    Some(Cell {
        value: if is_negative { -value } else { value },
        scale: fraction.len() as u8,
        shape,
    })
}

#[inline]
fn date(text: &[u8]) -> Option<Cell> {
    let days = iso_date(text).filter(|_| text.len() == 10)?.to_epoch_days();
    Some(Cell { value: days.into(), scale: 0, shape: 0 })
}

#[inline]
fn timestamp(text: &[u8]) -> Option<Cell> {
    let (days, mut fraction) = (i64::from(iso_date(text)?.to_epoch_days()), 0);
    let (&[b'T' | b' ', h0, h1, b':', m0, m1, b':', s0, s1], rest) =
        text[10..].split_first_chunk()?
    else {
        return None;
    };
    let mut seconds = days * 24;
    for (pair, limit, next) in [([h0, h1], 24, 60), ([m0, m1], 60, 60), ([s0, s1], 60, 1)] {
        let mut part = 0;
        (digits(&pair, &mut part) == 2 && part < limit).then_some(())?;
        seconds = (seconds + part) * next;
    }
    let micros = match rest {
        [] => 0,
        [b'.', rest @ ..]
            if (1..=6).contains(&rest.len()) && digits(rest, &mut fraction) == rest.len() =>
        {
            fraction * 10_i64.pow(6 - rest.len() as u32)
        }
        _ => return None,
    };
    let value = seconds * 1_000_000 + micros;
    Some(Cell { value, scale: 0, shape: usize::from(value.checked_mul(1_000).is_some()) })
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{Rng, SeedableRng};

    use super::super::{Parser, Profile, Written};
    use super::*;

    /// The model with a random digit for each `9`, and now and then a fault.
    fn cell_like(model: &str, rng: &mut StdRng) -> String {
        let mut spell = |c| match c {
            _ if rng.random_ratio(1, 200) => *['-', '.', ' ', '7', 'e', 'Z'].choose(rng).unwrap(),
            '9' if rng.random_ratio(1, 4) => '0',
            '9' => rng.random_range('1'..='9'),
            other => other,
        };
        model.chars().map(&mut spell).collect()
    }

    #[test]
    fn it_gives_up_or_agrees_with_the_general_way() {
        use DataType::*;
        let models: [&[&str]; 4] = [
            &[
                "9",
                "-999",
                "9999999999",
                "",
                "9.99",
                "99.999",
                "-9.9",
                "9999999.99999999",
                "99999999.99999999",
            ],
            &["9999-09-19", "2026-02-29", ""],
            &["9999-09-19 19:59:59", "1969-12-31T29:09:69.999", "2026-03-01T09:30:00.999999", ""],
            &["9999-09-19T19:59:59Z", "2026-03-01T09:30:00.9999999Z", "2026-03-01T09:30:00.9Z"],
        ];
        let zoned = Timestamp(TimeUnit::Microsecond, Some("UTC".into()));
        let types = [
            Int32,
            Int64,
            Float64,
            Decimal128(6, 3),
            Date32,
            Timestamp(TimeUnit::Microsecond, None),
            zoned,
        ];
        let (rng, words, mut compared) =
            (&mut StdRng::seed_from_u64(0), &ParseOptions::default(), [0; 7]);
        for round in 0..20_000 {
            let cells: Vec<_> = (0..rng.random_range(1..6))
                .map(|_| cell_like(models[round % 4].choose(rng).unwrap(), rng))
                .collect();
            let Some(plain) = FastColumn::read(cells.len(), |row| cells[row].as_bytes(), words)
            else {
                continue;
            };
            let locale = Locale {
                mark: [DecimalMark::Point, DecimalMark::Comma].choose(rng).copied(),
                ..Locale::default()
            };
            let shown = |rows: &[usize], others| {
                let mut profile = Profile::new(None);
                rows.iter().for_each(|&row| {
                    profile.observe(
                        &cells[row],
                        Written::InCell { is_quoted: false },
                        row as u64,
                        words,
                    )
                });
                profile.count_typed(others);
                format!("{profile:?}")
            };
            assert_eq!(
                shown(&plain.examples, plain.others()),
                shown(&Vec::from_iter((0..cells.len()).filter(|&row| !cells[row].is_empty())), 0),
                "{cells:?}"
            );
            let texts: Vec<_> = cells.iter().map(|cell| Some(&cell[..])).collect();
            for (to, compared) in types.iter().zip(&mut compared) {
                if let Some(quick) = plain.to_array(to, locale) {
                    assert_eq!(
                        Some(quick),
                        Parser { words, locale }.parse(&texts, to).ok(),
                        "{cells:?} as {to}"
                    );
                    *compared += 1;
                }
            }
        }
        assert!(compared.iter().all(|&count| count > 100), "{compared:?}");
    }
}
