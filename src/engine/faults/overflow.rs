//! Integers wrap around, and a decimal may grow past the digits of its type.
//!
//! The simplifier also takes `price % 1` for zero, and `-k` for the complement of `k`. So all
//! such arithmetic goes through a function of our own.

use std::mem::take;

use arrow::array::{ArrayRef, Datum};
use arrow::compute::kernels::numeric::{add, div, mul, rem, sub};
use arrow::datatypes::{DataType, Field, FieldRef};
use arrow::error::ArrowError;
use datafusion::common::ScalarValue;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::binary::BinaryTypeCoercer;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, Operator, ScalarFunctionArgs, lit,
};
use datafusion::physical_expr_common::datum::apply;
use ledgerlake_core::schema::check_precision;

use crate::engine::function::{Function, field_of};
use crate::engine::short_decimals::{self, Kernel};
use crate::engine::tree_walk::Scope;
use crate::error::Error;

/// Works from left to right. Its first argument has the operators, so `'+*', a, b, c` is `(a + b) * c`.
pub static CHECKED: Function = Function::strict("ledgerlake_checked", result, run);

const OPERATORS: [(char, Operator, Kernel); 5] = [
    ('+', Operator::Plus, add),
    ('-', Operator::Minus, sub),
    ('*', Operator::Multiply, mul),
    ('/', Operator::Divide, div),
    ('%', Operator::Modulo, rem),
];

fn operators(signs: Option<&ScalarValue>) -> impl Iterator<Item = (Operator, Kernel)> {
    let signs = signs.and_then(ScalarValue::try_as_str).flatten().unwrap_or_default();
    let known = signs.chars().filter_map(|sign| OPERATORS.iter().find(|known| known.0 == sign));
    known.map(|&(_, op, kernel)| (op, kernel))
}

pub fn check_arithmetic(expr: &mut Expr, scope: &Scope) -> Result<bool> {
    if let Expr::Negative(value) = expr
        && let data_type = scope.type_of(value)?
        && data_type.is_integer()
    {
        *expr = lit(ScalarValue::new_zero(&data_type)?) - take(&mut **value);
    }
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = expr else {
        return Ok(false);
    };
    let Some(&(sign, ..)) = OPERATORS.iter().find(|known| known.1 == *op) else {
        return Ok(false);
    };
    let data_type = scope.type_of(right)?;
    if !data_type.is_integer() && !data_type.is_decimal() {
        return Ok(false);
    }
    let (mut left, right) = (take(&mut **left), take(&mut **right));
    let is_chain = CHECKED.is_called_by(&left);
    // Planning takes the cube of the depth of calls. Two stay apart, so that a product can be shared.
    if let (true, Expr::ScalarFunction(call)) = (is_chain, &mut left)
        && let [Expr::Literal(ScalarValue::Utf8(Some(signs)), _), first, ..] = &mut call.args[..]
        && CHECKED.is_called_by(first)
    {
        signs.push(sign);
        call.args.push(right);
        *expr = left;
    } else {
        *expr = CHECKED.call([lit(sign.to_string()), left, right]);
    }
    Ok(true)
}

fn result(given: &[FieldRef], literals: &[Option<&ScalarValue>]) -> Result<Field> {
    let mut data_type = given[1].data_type().clone();
    for ((op, _), next) in operators(literals[0]).zip(&given[2..]) {
        if data_type != *next.data_type() || !data_type.is_integer() {
            data_type =
                BinaryTypeCoercer::new(&data_type, &op, next.data_type()).get_result_type()?;
        }
    }
    Ok(field_of(data_type, given))
}

pub fn too_large(what: &str, data_type: &DataType) -> DataFusionError {
    let problem = format!("overflow: {what} doesn't fit {data_type}; CAST to a wider type first");
    Error::bad_input(problem).into()
}

fn run(call: &ScalarFunctionArgs) -> Result<ColumnarValue> {
    let signs = ScalarValue::try_from_array(&call.args[0].to_array(1)?, 0)?;
    let mut steps = operators(Some(&signs)).zip(&call.args[2..]);
    steps.try_fold(call.args[1].clone(), |left, (operator, right)| {
        apply(&left, right, |left, right| checked(operator, left, right)).map_err(|error| {
            let DataFusionError::ArrowError(cause, _) = &error else { return error };
            match (&**cause, call.return_type()) {
                (ArrowError::ArithmeticOverflow(sum), _) if right.data_type().is_integer() => {
                    too_large(sum.trim_start_matches("Overflow happened on: "), &right.data_type())
                }
                (ArrowError::ArithmeticOverflow(_), result) => too_large("a result", result),
                _ => error,
            }
        })
    })
}

fn checked(
    operator: (Operator, Kernel),
    left: &dyn Datum,
    right: &dyn Datum,
) -> Result<ArrayRef, ArrowError> {
    use DataType::{Decimal32, Decimal64, Decimal128, Decimal256};
    if let Some(values) = short_decimals::compute(operator, left, right) {
        return Ok(values);
    }
    let values = operator.1(left, right)?;
    // Below these, DataFusion has given the result all the digits that it can need.
    if let Decimal32(9, _) | Decimal64(18, _) | Decimal128(38, _) | Decimal256(76, _) =
        values.data_type()
    {
        check_precision(&values)
            .map_err(|error| ArrowError::ArithmeticOverflow(error.to_string()))?;
    }
    Ok(values)
}
