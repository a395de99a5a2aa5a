//! A shift drops the bits that leave its type, and takes its count modulo the width: `1 << 64` is 1.
//! Here `<<` multiplies by a power of two, and `>>` divides by one and rounds down.

use std::mem::take;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type};
use datafusion::error::Result;
use datafusion::logical_expr::{BinaryExpr, ColumnarValue, Expr, Operator, ScalarFunctionArgs};

use super::overflow::too_large;
use crate::engine::function::{Function, field_of};
use crate::engine::tree_walk::Scope;
use crate::error::Error;

/// It holds every integer of up to 64 bits.
const WIDE: DataType = DataType::Decimal128(38, 0);

pub static LEFT: Function = Function::strict(
    "ledgerlake_shift_left",
    |given, _| Ok(field_of(given[0].data_type().clone(), given)),
    |call| shift(call, |value, count| value.saturating_mul(1 << count)),
);

pub static RIGHT: Function = Function::strict(
    "ledgerlake_shift_right",
    |given, _| Ok(field_of(given[0].data_type().clone(), given)),
    |call| shift(call, |value, count| value >> count),
);

pub fn check(expr: &mut Expr, scope: &Scope) -> Result<bool> {
    let (function, left, right) = match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
            Operator::BitwiseShiftLeft => (&LEFT, left, right),
            Operator::BitwiseShiftRight => (&RIGHT, left, right),
            _ => return Ok(false),
        },
        _ => return Ok(false),
    };
    let is_integer = scope.type_of(left)?.is_integer();
    if is_integer {
        *expr = function.call([take(&mut **left), take(&mut **right)]);
    }
    Ok(is_integer)
}

fn shift(call: &ScalarFunctionArgs, by: fn(i128, i128) -> i128) -> Result<ColumnarValue> {
    let given = ColumnarValue::values_to_arrays(&call.args)?;
    let (values, counts) = (cast(&given[0], &WIDE)?, cast(&given[1], &WIDE)?);
    let pairs =
        values.as_primitive::<Decimal128Type>().iter().zip(counts.as_primitive::<Decimal128Type>());
    let shifted = pairs.map(|(value, count)| match value.zip(count) {
        Some((_, ..0)) => Err(Error::bad_input("a shift's count can't be negative")),
        // By then every bit has left.
        pair => Ok(pair.map(|(value, count)| by(value, count.min(64)))),
    });
    let wide: ArrayRef =
        Arc::new(shifted.collect::<Result<Decimal128Array, _>>()?.with_data_type(WIDE));
    let narrow = cast(&wide, call.return_type())?;
    match narrow.logical_null_count() == wide.null_count() {
        true => Ok(narrow.into()),
        false => Err(too_large("the result of <<", call.return_type())),
    }
}
