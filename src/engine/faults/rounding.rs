//! The scale of `round(amt, 0)` depends on whether the 0 is a literal. DataFusion's coercion hides
//! that and its simplifier brings it back, so the steps above misread the result a hundredfold.

use std::mem::take;

use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, cast, lit};

use crate::engine::function::OPAQUE;
use crate::engine::tree_walk::Scope;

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
