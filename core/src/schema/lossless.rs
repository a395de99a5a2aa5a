//! Casts that either keep every value or refuse.

use arrow::array::{Array, ArrayRef, ArrowNativeTypeOp, AsArray, make_comparator};
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::{
    DataType, Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type, DecimalType,
};
use arrow::error::ArrowError;
use arrow::util::display::array_value_to_string;

use super::advise_widening;

/// Types whose values mean the same sort of thing.
#[derive(PartialEq)]
enum Family {
    Number,
    Text,
    Bytes,
    Date,
    TimeOfDay,
    Duration,
    Instant,
    WallClockTime,
}

fn family(data_type: &DataType) -> Option<Family> {
    use DataType as T;
    Some(match data_type {
        number if number.is_numeric() => Family::Number,
        T::Utf8 | T::LargeUtf8 | T::Utf8View => Family::Text,
        T::Binary | T::LargeBinary | T::BinaryView | T::FixedSizeBinary(_) => Family::Bytes,
        T::Date32 | T::Date64 => Family::Date,
        T::Time32(_) | T::Time64(_) => Family::TimeOfDay,
        T::Duration(_) => Family::Duration,
        T::Timestamp(_, Some(_)) => Family::Instant,
        T::Timestamp(_, None) => Family::WallClockTime,
        _ => return None,
    })
}

/// Casts within a family of types, provided that casting back gives the same values.
pub fn cast_losslessly(array: &ArrayRef, to: &DataType) -> Result<ArrayRef, String> {
    let from = array.data_type();
    if from == to {
        return check_precision(array).map(|()| array.clone()).map_err(|error| error.to_string());
    }
    if array.null_count() == array.len() {
        return Ok(arrow::array::new_null_array(to, array.len()));
    }
    if family(from).is_none() || family(from) != family(to) {
        return Err(format!("it holds {to}, but the rows have {from}"));
    }
    let failed = |error: ArrowError| format!("can't turn {from} into {to}: {error}");
    let converted = cast(array, to).map_err(failed)?;
    if family(to) != Some(Family::Text) {
        let back = cast(&converted, from).map_err(failed)?;
        if let Some(row) = first_difference(array, &back).map_err(failed)? {
            let value = array_value_to_string(array, row).map_err(failed)?;
            let (whole, fraction) = value.split_once('.').unwrap_or((&value, ""));
            let is_plain = |it: &str| it.bytes().all(|byte| byte.is_ascii_digit());
            let places = [whole.trim_start_matches('-'), fraction.trim_end_matches('0')];
            let advice = Some(places).filter(|places| places.iter().all(|it| is_plain(it)));
            let advice =
                advice.and_then(|it| advise_widening(to, (it[0].len() as i64, it[1].len() as i64)));
            let advice = advice.map(|advice| format!("; {advice}")).unwrap_or_default();
            return Err(format!("it holds {to}, which can't keep the value {value:.80}{advice}"));
        }
    }
    check_precision(&converted).map_err(failed)?;
    Ok(converted)
}

fn first_difference(left: &ArrayRef, right: &ArrayRef) -> Result<Option<usize>, ArrowError> {
    if left == right {
        return Ok(None);
    }
    let compare = make_comparator(left, right, SortOptions::default())?;
    Ok((0..left.len()).find(|&row| compare(row, row).is_ne()))
}

/// Arrow lets a decimal have more digits than its type says. Parquet would cut them off.
pub fn check_precision(array: &ArrayRef) -> Result<(), ArrowError> {
    fn check<D: DecimalType>(array: &ArrayRef, precision: u8) -> Result<(), ArrowError> {
        // Much quicker than Arrow's check, which is left to pass over nulls and name the value.
        let decimals = array.as_primitive::<D>();
        let fits = |most: &D::Native| {
            let range = most.neg_wrapping()..=*most;
            decimals.values().iter().all(|value| range.contains(value))
        };
        match D::MAX_FOR_EACH_PRECISION.get(usize::from(precision)).is_some_and(fits) {
            true => Ok(()),
            false => decimals.validate_decimal_precision(precision),
        }
    }
    match array.data_type() {
        DataType::Decimal32(precision, _) => check::<Decimal32Type>(array, *precision),
        DataType::Decimal64(precision, _) => check::<Decimal64Type>(array, *precision),
        DataType::Decimal128(precision, _) => check::<Decimal128Type>(array, *precision),
        DataType::Decimal256(precision, _) => check::<Decimal256Type>(array, *precision),
        _ => Ok(()),
    }
}
