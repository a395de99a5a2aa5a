//! `round(x, 1)` and `trunc(x, 1)` of a float first multiply it by ten. The product is itself
//! rounded, and may overflow, so `round(1e300, 20)` is infinite and `trunc(0.29e0, 2)` is 0.28.

use std::fmt::LowerExp;
use std::mem::take;
use std::ops::Neg;
use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowPrimitiveType, AsArray};
use arrow::compute::{binary, cast};
use arrow::datatypes::{DataType, Float32Type, Float64Type, Int64Type};
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarFunctionArgs};

use crate::engine::function::{Function, field_of};
use crate::engine::tree_walk::Scope;

/// No float has a digit that is more places from the point.
const MAX_PLACES: i64 = 1_100;
/// Each is exact as a double.
const POWERS_OF_TEN: [f64; 23] = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16,
    1e17, 1e18, 1e19, 1e20, 1e21, 1e22,
];

pub static ROUND: Function = Function::strict(
    "ledgerlake_round",
    |given, _| Ok(field_of(given[0].data_type().clone(), given)),
    |call| each(call, round, |value, places| round(value.into(), places) as f32),
);

pub static TRUNC: Function = Function::strict(
    "ledgerlake_trunc",
    |given, _| Ok(field_of(given[0].data_type().clone(), given)),
    |call| each(call, trunc, trunc),
);

pub fn keep_exact(expr: &mut Expr, scope: &Scope) -> Result<bool> {
    let Expr::ScalarFunction(call) = expr else {
        return Ok(false);
    };
    let (function, value) = match (call.func.name(), &call.args[..]) {
        ("round", [value, _]) => (&ROUND, value),
        ("trunc", [value, _]) => (&TRUNC, value),
        _ => return Ok(false),
    };
    let is_float = matches!(scope.type_of(value)?, DataType::Float32 | DataType::Float64);
    if is_float {
        *expr = function.call(take(&mut call.args));
    }
    Ok(is_float)
}

fn each(
    call: &ScalarFunctionArgs,
    of_double: impl Fn(f64, i64) -> f64,
    of_real: impl Fn(f32, i64) -> f32,
) -> Result<ColumnarValue> {
    fn typed<T: ArrowPrimitiveType>(
        given: &[ArrayRef],
        cut: impl Fn(T::Native, i64) -> T::Native,
    ) -> Result<ArrayRef> {
        let places = cast(&given[1], &DataType::Int64)?;
        let (values, places) = (given[0].as_primitive::<T>(), places.as_primitive::<Int64Type>());
        let cut = |value, places: i64| cut(value, places.clamp(-MAX_PLACES, MAX_PLACES));
        Ok(Arc::new(binary::<_, _, _, T>(values, places, cut)?))
    }
    let given = ColumnarValue::values_to_arrays(&call.args)?;
    Ok(ColumnarValue::Array(match call.return_type() {
        DataType::Float32 => typed::<Float32Type>(&given, of_real)?,
        _ => typed::<Float64Type>(&given, of_double)?,
    }))
}

/// By its exact value, with halves away from zero.
fn round(value: f64, places: i64) -> f64 {
    let Some(&power) = POWERS_OF_TEN.get(places.unsigned_abs() as usize) else {
        return round_digits(value, places);
    };
    let size = value.abs();
    let units = if places < 0 { size / power } else { size * power };
    // Half a unit is less than half the way to the next double.
    if units >= 2f64.powi(55) {
        return value;
    }
    // Below this, every half is a double, so the error in `units` can reach one but not pass it.
    if units >= 2f64.powi(52) {
        return round_digits(value, places);
    }
    let is_too_high = || match places < 0 {
        true => units.mul_add(power, -size) > 0.0,
        false => size.mul_add(power, -units) < 0.0,
    };
    let is_below_half = units.round() - units == 0.5 && is_too_high();
    let whole = (units.round() - f64::from(is_below_half)).copysign(value);
    if places < 0 { whole * power } else { whole / power }
}

/// A double has at most 767 digits.
fn round_digits(value: f64, places: i64) -> f64 {
    cut(&format!("{value:.766e}"), places, |next| next >= b'5').unwrap_or(value)
}

/// By its shortest printed form. By its exact value, most floats would lose their last digit.
fn trunc<T: LowerExp + FromStr + Neg<Output = T>>(value: T, places: i64) -> T {
    cut(&format!("{value:e}"), places, |_| false).unwrap_or(value)
}

/// A number such as `-1.25e3` with so many places. `None` if it has no digit to lose.
fn cut<T: FromStr + Neg<Output = T>>(
    number: &str,
    places: i64,
    carries: fn(u8) -> bool,
) -> Option<T> {
    let (digits, exponent) = number.split_once('e')?;
    // A leading zero takes the carry, and two stand for a number far below the last place.
    let digits = format!("00{}", digits.replace(['-', '.'], ""));
    let kept = (3 + exponent.parse::<i64>().ok()? + places).max(1) as usize;
    let carry = carries(*digits.as_bytes().get(kept)?);
    let whole = digits[..kept].parse::<u64>().ok()?.checked_add(carry.into())?;
    let size: T = format!("{whole}e{}", -places).parse().ok()?;
    Some(if number.starts_with('-') { -size } else { size })
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn rounding_by_arithmetic_agrees_with_rounding_the_digits() {
        let rng = &mut StdRng::seed_from_u64(0);
        for _ in 0..20_000 {
            let (places, most) = (rng.random_range(-24..24), 10_i64.pow(rng.random_range(0..19)));
            let half = format!("{}5e{}", rng.random_range(-most..most), -places - 1);
            let half: f64 = half.parse().unwrap();
            for value in [half.next_down(), half, half.next_up(), half * rng.random::<f64>()] {
                let (quick, slow) = (round(value, places), round_digits(value, places));
                assert_eq!(quick.to_bits(), slow.to_bits(), "{value:e} to {places} places");
            }
        }
    }
}
