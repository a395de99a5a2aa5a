//! Works out a column's bounds from its values.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, AsArray, GenericByteViewArray};
use arrow::compute as kernels;
use arrow::datatypes::{ByteViewType, DataType, Float64Type, i256};
use smol_str::SmolStr;

use super::{Bounds, bound_values, integer_type, reinterpret, with_integer_type};
use crate::error::Result;
use crate::schema::{ColumnId, decoded_type};

/// Longer text and bytes are cut, to keep events small.
const MAX_BOUND_BYTES: usize = 64;

/// A value of any ordered type. One column's values are all of one variant.
#[derive(Clone, PartialEq, PartialOrd)]
enum Value {
    Boolean(bool),
    Integer(i256),
    Float(f64),
    Text(String),
    Bytes(Vec<u8>),
}

/// The bounds of one leaf column, over all the arrays that it has seen.
pub struct BoundsCollector {
    id: ColumnId,
    nulls: u64,
    nan: bool,
    range: Option<(Value, Value)>,
}

impl BoundsCollector {
    pub fn new(id: ColumnId) -> Self {
        Self { id, nulls: 0, nan: false, range: None }
    }

    pub fn update(&mut self, array: &ArrayRef) -> Result<()> {
        self.nulls += array.logical_null_count() as u64;
        let found = if array.data_type().is_floating() {
            self.float_range(array)?
        } else {
            range_of(array)?
        };
        let Some((low, high)) = found else {
            return Ok(());
        };
        self.range = Some(match self.range.take() {
            None => (low, high),
            Some((min, max)) => {
                (if low < min { low } else { min }, if high > max { high } else { max })
            }
        });
        Ok(())
    }

    fn float_range(&mut self, array: &ArrayRef) -> Result<Option<(Value, Value)>> {
        let floats = kernels::cast(array, &DataType::Float64)?;
        let (mut min, mut max) = (f64::INFINITY, f64::NEG_INFINITY);
        for value in floats.as_primitive::<Float64Type>().iter().flatten() {
            self.nan |= value.is_nan();
            (min, max) = (min.min(value), max.max(value));
        }
        // A zero bound covers both zeros, however a reader orders them.
        let min = if min == 0.0 { -0.0 } else { min };
        let max = if max == 0.0 { 0.0 } else { max };
        Ok((min <= max).then_some((Value::Float(min), Value::Float(max))))
    }

    /// What the values that were seen have against `recorded`. Another writer may
    /// spell or cut a bound otherwise, so this compares values and not text.
    pub fn contradiction(&self, recorded: &Bounds, data_type: &DataType) -> Result<Option<String>> {
        let value = |text: &Option<SmolStr>| -> Result<_> {
            let mut one = Self::new(self.id);
            one.update(&bound_values(decoded_type(data_type), [text.as_deref()].into_iter())?)?;
            Ok(one.range.map(|(value, _)| value))
        };
        let fits = |bound: Option<Value>, found: Option<&Value>, side: Ordering| {
            bound.is_none_or(|bound| match found.and_then(|found| bound.partial_cmp(found)) {
                Some(Ordering::Equal) => true,
                order => recorded.inexact && order.is_none_or(|order| order == side),
            })
        };
        let (min, max) = self.range.as_ref().map(|(min, max)| (min, max)).unzip();
        Ok(Some(if self.nulls != recorded.nulls {
            format!("{} nulls, where {} are on record,", self.nulls, recorded.nulls)
        } else if self.nan != recorded.nan {
            format!("{} NaN, against the record,", if self.nan { "a" } else { "no" })
        } else if !fits(value(&recorded.min)?, min, Ordering::Less) {
            "another least value than is on record".to_owned()
        } else if !fits(value(&recorded.max)?, max, Ordering::Greater) {
            "another greatest value than is on record".to_owned()
        } else {
            return Ok(None);
        }))
    }

    pub fn finish(self) -> Bounds {
        let (min, max) = self.range.unzip();
        let too_long = |value: &Value| match value {
            Value::Text(text) => text.len() > MAX_BOUND_BYTES,
            Value::Bytes(bytes) => bytes.len() > MAX_BOUND_BYTES,
            _ => false,
        };
        Bounds {
            id: self.id,
            nulls: self.nulls,
            inexact: min.iter().chain(&max).any(too_long),
            min: min.map(|min| spell(if too_long(&min) { prefix(min) } else { min })),
            max: max
                .and_then(|max| if too_long(&max) { successor(prefix(max)) } else { Some(max) })
                .map(spell),
            nan: self.nan,
        }
    }
}

fn range_of(array: &ArrayRef) -> Result<Option<(Value, Value)>> {
    macro_rules! range {
        ($array:expr, $min:ident, $max:ident, $value:expr) => {
            kernels::$min($array).map($value).zip(kernels::$max($array).map($value))
        };
    }
    if let Some(integer) = integer_type(array.data_type()) {
        let integers = reinterpret(array, integer)?;
        macro_rules! integers {
            ($type:ty) => {
                range!(integers.as_primitive::<$type>(), min, max, |value| Value::Integer(
                    value.widen()
                ))
            };
        }
        return Ok(with_integer_type!(integers.data_type(), integers));
    }
    let text = |text: &str| Value::Text(text.to_owned());
    let bytes = |bytes: &[u8]| Value::Bytes(bytes.to_owned());
    Ok(match array.data_type() {
        DataType::Boolean => range!(array.as_boolean(), min_boolean, max_boolean, Value::Boolean),
        DataType::Utf8 => range!(array.as_string::<i32>(), min_string, max_string, text),
        DataType::LargeUtf8 => range!(array.as_string::<i64>(), min_string, max_string, text),
        DataType::Utf8View => {
            view_range(array.as_string_view()).map(|(min, max)| (text(min), text(max)))
        }
        DataType::Binary => range!(array.as_binary::<i32>(), min_binary, max_binary, bytes),
        DataType::LargeBinary => range!(array.as_binary::<i64>(), min_binary, max_binary, bytes),
        DataType::BinaryView => {
            view_range(array.as_binary_view()).map(|(min, max)| (bytes(min), bytes(max)))
        }
        DataType::FixedSizeBinary(_) => {
            range!(
                array.as_fixed_size_binary(),
                min_fixed_size_binary,
                max_fixed_size_binary,
                bytes
            )
        }
        _ => None,
    })
}

/// Settles most values by their views alone, and without a branch. Arrow's kernels call
/// a comparison for each value, which took a twentieth of the time of a load.
fn view_range<T: ByteViewType>(
    array: &GenericByteViewArray<T>,
) -> Option<(&T::Native, &T::Native)> {
    let views = &array.views()[..];
    let nulls = array.nulls();
    let rows =
        || (0..views.len()).filter(move |&row| nulls.is_none_or(|nulls| nulls.is_valid(row)));
    let bytes = |row: &usize| -> &[u8] { array.value(*row).as_ref() };
    let (min, max) = if array.data_buffers().is_empty() {
        // Each value lies in its view, and this key orders them.
        let key = |row: usize| GenericByteViewArray::<T>::inline_key_fast(views[row]);
        let (least, greatest) = extremes(rows().map(key))?;
        (rows().find(|&row| key(row) == least)?, rows().find(|&row| key(row) == greatest)?)
    } else {
        // A view holds the value's first four bytes, padded with zeros, after its length.
        let start = |row: usize| ((views[row] >> 32) as u32).swap_bytes();
        let (least, greatest) = extremes(rows().map(start))?;
        let starting = |with: u32| rows().filter(move |&row| start(row) == with);
        (starting(least).min_by_key(bytes)?, starting(greatest).max_by_key(bytes)?)
    };
    Some((array.value(min), array.value(max)))
}

fn extremes<K: Ord + Copy>(mut keys: impl Iterator<Item = K>) -> Option<(K, K)> {
    let first = keys.next()?;
    Some(keys.fold((first, first), |(min, max), key| (min.min(key), max.max(key))))
}

trait Widen {
    fn widen(self) -> i256;
}

impl Widen for i256 {
    fn widen(self) -> i256 {
        self
    }
}

macro_rules! widen {
    ($($native:ty),*) => {
        $(impl Widen for $native {
            fn widen(self) -> i256 {
                i256::from_i128(self.into())
            }
        })*
    };
}
widen!(i8, i16, i32, i64, i128, u8, u16, u32, u64);

fn prefix(mut value: Value) -> Value {
    match &mut value {
        Value::Text(text) => text.truncate(text.floor_char_boundary(MAX_BOUND_BYTES)),
        Value::Bytes(bytes) => bytes.truncate(MAX_BOUND_BYTES),
        _ => {}
    }
    value
}

/// A value above all that start with `prefix`, if there is one.
fn successor(prefix: Value) -> Option<Value> {
    match prefix {
        Value::Text(mut text) => loop {
            if let Some(next) = (text.pop()?..=char::MAX).nth(1) {
                text.push(next);
                return Some(Value::Text(text));
            }
        },
        Value::Bytes(mut bytes) => loop {
            if let Some(next) = bytes.pop()?.checked_add(1) {
                bytes.push(next);
                return Some(Value::Bytes(bytes));
            }
        },
        _ => None,
    }
}

fn spell(value: Value) -> SmolStr {
    match value {
        Value::Boolean(boolean) => boolean.to_string(),
        Value::Integer(integer) => integer.to_string(),
        // The shortest text that reads back as the same number.
        Value::Float(float) => format!("{float:?}"),
        Value::Text(text) => text,
        Value::Bytes(bytes) => hex::encode(bytes),
    }
    .into()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{BinaryArray, Decimal128Array, Float32Array, StringArray, UInt64Array};

    use super::*;

    fn recorded(array: impl Array + 'static) -> String {
        let mut collector = BoundsCollector::new(1);
        let array: ArrayRef = Arc::new(array);
        for row in 0..array.len() {
            collector.update(&array.slice(row, 1)).unwrap();
        }
        serde_json::to_string(&collector.finish()).unwrap()
    }

    #[test]
    fn wide_numbers_keep_every_digit() {
        assert_eq!(
            recorded(UInt64Array::from(vec![Some(u64::MAX), None, Some(1)])),
            r#"{"id":1,"nulls":1,"min":"1","max":"18446744073709551615"}"#
        );
        assert_eq!(
            recorded(Decimal128Array::from(vec![10_i128.pow(37) + 1, -5])),
            r#"{"id":1,"nulls":0,"min":"-5","max":"10000000000000000000000000000000000001"}"#
        );
    }

    #[test]
    fn floats_flag_nan_and_cover_both_zeros() {
        assert_eq!(
            recorded(Float32Array::from(vec![f32::NAN, 0.0, 0.1])),
            r#"{"id":1,"nulls":0,"min":"-0.0","max":"0.10000000149011612","nan":true}"#
        );
        assert_eq!(
            recorded(Float32Array::from(vec![f32::NEG_INFINITY, -0.0])),
            r#"{"id":1,"nulls":0,"min":"-inf","max":"0.0"}"#
        );
        assert_eq!(
            recorded(Float32Array::from(vec![f32::NAN])),
            r#"{"id":1,"nulls":0,"nan":true}"#
        );
    }

    #[test]
    fn long_text_is_cut_between_characters_and_rounded_outward() {
        let stem = "a".repeat(61);
        assert_eq!(
            recorded(StringArray::from(vec![format!("{stem}éé")])),
            format!(r#"{{"id":1,"nulls":0,"min":"{stem}é","max":"{stem}ê","inexact":true}}"#)
        );
    }

    #[test]
    fn views_have_the_range_that_their_bytes_have() {
        use rand::{Rng, SeedableRng};
        let rng = &mut rand::rngs::StdRng::seed_from_u64(0);
        for _ in 0..2_000 {
            let rows = 0..rng.random_range(0..8);
            let value = |_| {
                let bytes =
                    (0..rng.random_range(0..16)).map(|_| [0, 0, 0, 1, 255][rng.random_range(0..5)]);
                Some(bytes.collect::<Vec<u8>>()).filter(|_| rng.random_bool(0.8))
            };
            let array: arrow::array::BinaryViewArray = rows.map(value).collect();
            let values = || array.iter().flatten();
            assert_eq!(view_range(&array), values().min().zip(values().max()));
        }
    }

    #[test]
    fn a_maximum_that_cannot_be_rounded_up_is_unknown() {
        assert_eq!(
            recorded(BinaryArray::from(vec![&[0xff; 65][..], &[1]])),
            r#"{"id":1,"nulls":0,"min":"01","inexact":true}"#
        );
    }
}
