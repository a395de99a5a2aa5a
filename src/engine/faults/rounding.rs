//! The scale of `round(amt, 0)` depends on whether the 0 is a literal. DataFusion's coercion hides
//! that and its simplifier brings it back, so the steps above misread the result a hundredfold.
//! And `floor`, `ceil` and `trunc` make an integer a double, which may lose its last digits.

use std::mem::take;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, cast, lit};

use crate::engine::function::{Function, OPAQUE, field_of, map_first};
use crate::engine::tree_walk::{Scope, refusal};

/// Up to this size, every integer is a double.
const MAX_EXACT: f64 = ((1_u64 << f64::MANTISSA_DIGITS) - 1) as f64;

pub static EXACT_DOUBLE: Function = Function::strict(
    "ledgerlake_exact_double",
    |given, _| Ok(field_of(DataType::Float64, given)),
    |call| {
        map_first(call, |integers| {
            let doubles = arrow::compute::cast(integers, &DataType::Float64)?;
            if doubles.as_primitive::<Float64Type>().iter().flatten().any(|it| it.abs() > MAX_EXACT)
            {
                let what = "floor(), ceil() or trunc() of an integer too large for a DOUBLE";
                return Err(refusal(what, "cast it to DECIMAL(20,0)"));
            }
            Ok(doubles)
        })
    },
);

pub fn keep_digits(expr: &mut Expr, scope: &Scope) -> Result<bool> {
    if let Expr::ScalarFunction(call) = expr
        && let ("ceil" | "floor" | "trunc", [value, ..]) = (call.func.name(), &mut call.args[..])
        && let DataType::Int64 | DataType::UInt64 = scope.type_of(value)?
    {
        EXACT_DOUBLE.wrap(value);
        return Ok(true);
    }
    Ok(false)
}

/// `ceil(9.5)` needs a digit more than 9.5 has, and would fail.
pub fn make_room(expr: &mut Expr, scope: &Scope) -> Result<bool> {
    if let Expr::ScalarFunction(call) = expr
        && let ("ceil" | "floor", [value]) = (call.func.name(), &mut call.args[..])
        && let DataType::Decimal128(digits @ ..38, scale @ 1..) = scope.type_of(value)?
        && !matches!(value, Expr::Cast(widened)
            if scope.type_of(&widened.expr)? == DataType::Decimal128(digits - 1, scale))
    {
        *value = cast(take(value), DataType::Decimal128(digits + 1, scale));
        return Ok(true);
    }
    Ok(false)
}

pub fn fix_scale(expr: &mut Expr, scope: &Scope) -> Result<bool> {
    let Expr::ScalarFunction(call) = expr else {
        return Ok(false);
    };
    let ("round" | "trunc", [value, places]) = (call.func.name(), &mut call.args[..]) else {
        return Ok(false);
    };
    if places.as_literal().is_some() || !scope.type_of(value)?.is_decimal() {
        return Ok(false);
    }
    match scope.value_of(places) {
        Some(known) => *places = lit(known),
        // It may turn out to be a constant later.
        None => {
            let data_type = scope.type_of(expr)?;
            *expr = OPAQUE.call([cast(take(expr), data_type)]);
        }
    }
    Ok(true)
}
