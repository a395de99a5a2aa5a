//! Which types a column can have, and how an event spells them.
//!
//! The spelling is ours, since Arrow's own changes between its releases.

use std::fmt;
use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::datatypes::{DataType, Field, IntervalUnit, TimeUnit};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A column's type, without the columns inside it.
#[derive(Clone, Debug, PartialEq)]
pub enum Shape {
    Leaf(DataType),
    Struct,
    List,
    LargeList,
    ListView,
    LargeListView,
    FixedSizeList(i32),
    Map { sorted: bool },
}

const UNITS: [(&str, TimeUnit); 4] = [
    ("s", TimeUnit::Second),
    ("ms", TimeUnit::Millisecond),
    ("us", TimeUnit::Microsecond),
    ("ns", TimeUnit::Nanosecond),
];

/// The shapes that have a fixed spelling.
#[rustfmt::skip]
static NAMED: &[(&str, Shape)] = {
    use {DataType::*, Shape::Leaf, TimeUnit::*};
    &[
        ("null", Leaf(Null)), ("boolean", Leaf(Boolean)),
        ("int8", Leaf(Int8)), ("int16", Leaf(Int16)), ("int32", Leaf(Int32)), ("int64", Leaf(Int64)),
        ("uint8", Leaf(UInt8)), ("uint16", Leaf(UInt16)), ("uint32", Leaf(UInt32)), ("uint64", Leaf(UInt64)),
        ("float16", Leaf(Float16)), ("float32", Leaf(Float32)), ("float64", Leaf(Float64)),
        ("utf8", Leaf(Utf8)), ("large_utf8", Leaf(LargeUtf8)), ("utf8_view", Leaf(Utf8View)),
        ("binary", Leaf(Binary)), ("large_binary", Leaf(LargeBinary)), ("binary_view", Leaf(BinaryView)),
        ("date32", Leaf(Date32)), ("date64", Leaf(Date64)),
        ("time(s)", Leaf(Time32(Second))), ("time(ms)", Leaf(Time32(Millisecond))),
        ("time(us)", Leaf(Time64(Microsecond))), ("time(ns)", Leaf(Time64(Nanosecond))),
        ("interval(year_month)", Leaf(Interval(IntervalUnit::YearMonth))),
        ("interval(day_time)", Leaf(Interval(IntervalUnit::DayTime))),
        ("struct", Shape::Struct),
        ("list", Shape::List), ("large_list", Shape::LargeList),
        ("list_view", Shape::ListView), ("large_list_view", Shape::LargeListView),
        ("map", Shape::Map { sorted: false }), ("map(sorted)", Shape::Map { sorted: true }),
    ]
};

/// The type of the values, without dictionary or run-end encoding.
pub fn decoded_type(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => decoded_type(values),
        DataType::RunEndEncoded(_, values) => decoded_type(values.data_type()),
        other => other,
    }
}

/// Parquet can't store it, but a query can take and give it.
pub const MONTH_DAY_NANO: &str = "interval(month_day_nano)";

/// The type of a single value, unless it holds others.
pub fn format_value_type(data_type: &DataType) -> Option<String> {
    match data_type {
        DataType::Interval(IntervalUnit::MonthDayNano) => Some(MONTH_DAY_NANO.to_owned()),
        other => Some(Shape::of(other).filter(|parts| parts.1.is_empty())?.0.to_string()),
    }
}

pub fn parse_value_type(text: &str) -> Option<DataType> {
    match Shape::parse(text) {
        Some(Shape::Leaf(leaf)) => Some(leaf),
        _ => (text == MONTH_DAY_NANO).then_some(DataType::Interval(IntervalUnit::MonthDayNano)),
    }
}

/// Which names exist depends on the build, so that is asked only of a new column.
fn is_like_a_zone(name: &str) -> bool {
    let is_usual = |byte: u8| byte.is_ascii_alphanumeric() || b"/_+-:".contains(&byte);
    (1..=64).contains(&name.len()) && name.bytes().all(is_usual)
}

impl Shape {
    /// The shape of an Arrow type and the fields inside it, if a table can hold it.
    pub fn of(data_type: &DataType) -> Option<(Self, &[Arc<Field>])> {
        if let DataType::Timestamp(_, Some(zone)) = decoded_type(data_type) {
            zone.parse::<Tz>().ok()?;
        }
        let one = std::slice::from_ref;
        let (shape, children) = match data_type {
            DataType::Struct(fields) => (Self::Struct, &fields[..]),
            DataType::List(item) => (Self::List, one(item)),
            DataType::LargeList(item) => (Self::LargeList, one(item)),
            DataType::ListView(item) => (Self::ListView, one(item)),
            DataType::LargeListView(item) => (Self::LargeListView, one(item)),
            DataType::FixedSizeList(item, size) => (Self::FixedSizeList(*size), one(item)),
            DataType::Map(entries, sorted) => (Self::Map { sorted: *sorted }, one(entries)),
            DataType::Dictionary(_, values) if !can_be_packed(values) => return Self::of(values),
            leaf => (Self::Leaf(leaf.clone()), &[][..]),
        };
        // Going through the spelling keeps out whatever an event couldn't bring back.
        Some((Self::parse(&shape.to_string())?, children))
    }

    fn parse(text: &str) -> Option<Self> {
        if let Some((_, shape)) = NAMED.iter().find(|(name, _)| *name == text) {
            return Some(shape.clone());
        }
        let (name, arguments) = text.strip_suffix(')')?.split_once('(')?;
        let (first, second) = match arguments.split_once(',') {
            Some((first, second)) => (first, Some(second)),
            None => (arguments, None),
        };
        let size = || first.parse().ok().filter(|size| (1..=1 << 24).contains(size));
        let unit = || UNITS.iter().find(|(name, _)| *name == first).map(|named| named.1);
        let decimal = |make: fn(u8, i8) -> DataType, max_precision| {
            let (precision, scale) = (first.parse().ok()?, second?.parse::<u8>().ok()?);
            let valid = (1..=max_precision).contains(&precision) && scale <= precision;
            valid.then(|| make(precision, scale.cast_signed()))
        };
        Some(Self::Leaf(match (name, second) {
            ("fixed_size_list", None) => return size().map(Self::FixedSizeList),
            ("fixed_size_binary", None) => DataType::FixedSizeBinary(size()?),
            ("duration", None) => DataType::Duration(unit()?),
            ("timestamp", zone) if zone.is_none_or(is_like_a_zone) => {
                DataType::Timestamp(unit()?, zone.map(Into::into))
            }
            ("decimal32", _) => decimal(DataType::Decimal32, 9)?,
            ("decimal64", _) => decimal(DataType::Decimal64, 18)?,
            ("decimal128", _) => decimal(DataType::Decimal128, 38)?,
            ("decimal256", _) => decimal(DataType::Decimal256, 76)?,
            ("dictionary", Some(values)) => {
                let keys = parse_plain(first).filter(DataType::is_dictionary_key_type)?;
                let values = parse_plain(values).filter(can_be_packed)?;
                DataType::Dictionary(Box::new(keys), Box::new(values))
            }
            ("run_end_encoded", Some(values)) => {
                let ends = parse_plain(first).filter(DataType::is_run_ends_type)?;
                DataType::RunEndEncoded(
                    Arc::new(Field::new("run_ends", ends, false)),
                    Arc::new(Field::new("values", parse_plain(values)?, true)),
                )
            }
            _ => return None,
        }))
    }
}

/// Whether Arrow can make a dictionary of such values again. A column that comes
/// as a dictionary of any others holds the plain values.
fn can_be_packed(values: &DataType) -> bool {
    use DataType::{Boolean, Duration, Interval, Null};
    !values.is_nested() && !matches!(values, Null | Boolean | Duration(_) | Interval(_))
}

fn parse_plain(text: &str) -> Option<DataType> {
    if text.starts_with("dictionary") || text.starts_with("run_end_encoded") {
        return None;
    }
    match Shape::parse(text)? {
        Shape::Leaf(leaf) if leaf != DataType::Null => Some(leaf),
        _ => None,
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use DataType as T;
        if let Some((name, _)) = NAMED.iter().find(|(_, shape)| shape == self) {
            return f.write_str(name);
        }
        let unit = |unit| UNITS.iter().find(|named| named.1 == unit).map_or("", |named| named.0);
        let leaf = |data_type: &DataType| Self::Leaf(data_type.clone());
        match self {
            Self::FixedSizeList(size) => write!(f, "fixed_size_list({size})"),
            Self::Leaf(T::FixedSizeBinary(size)) => write!(f, "fixed_size_binary({size})"),
            Self::Leaf(T::Duration(of)) => write!(f, "duration({})", unit(*of)),
            Self::Leaf(T::Timestamp(of, None)) => write!(f, "timestamp({})", unit(*of)),
            Self::Leaf(T::Timestamp(of, Some(zone))) => {
                write!(f, "timestamp({},{zone})", unit(*of))
            }
            Self::Leaf(T::Decimal32(precision, scale)) => {
                write!(f, "decimal32({precision},{scale})")
            }
            Self::Leaf(T::Decimal64(precision, scale)) => {
                write!(f, "decimal64({precision},{scale})")
            }
            Self::Leaf(T::Decimal128(precision, scale)) => {
                write!(f, "decimal128({precision},{scale})")
            }
            Self::Leaf(T::Decimal256(precision, scale)) => {
                write!(f, "decimal256({precision},{scale})")
            }
            Self::Leaf(T::Dictionary(keys, values)) => {
                write!(f, "dictionary({},{})", leaf(keys), leaf(values))
            }
            Self::Leaf(T::RunEndEncoded(ends, values)) => {
                let (ends, values) = (leaf(ends.data_type()), leaf(values.data_type()));
                write!(f, "run_end_encoded({ends},{values})")
            }
            _ => f.write_str("unsupported"),
        }
    }
}

impl Serialize for Shape {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Shape {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        Self::parse(&text).ok_or_else(|| de::Error::custom(format!("unknown type {text:.80}")))
    }
}
