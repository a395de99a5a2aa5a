//! Integers wrap around, and a decimal may grow past the digits of its type.
//!
//! The simplifier also takes `price % 1` for zero, and `-k` for the complement of `k`. So all
//! such arithmetic goes through functions of our own.

use std::mem::take;

use arrow::array::{ArrayRef, Datum};
use arrow::compute::kernels::numeric::{add, div, mul, rem, sub};
use arrow::datatypes::{DataType, Field, FieldRef};
use arrow::error::ArrowError;
use datafusion::common::ScalarValue;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::binary::BinaryTypeCoercer;
use datafusion::logical_expr::{BinaryExpr, ColumnarValue, Expr, Operator, ScalarFunctionArgs, lit};
use datafusion::physical_expr_common::datum::apply;

use crate::engine::function::{Function, field_of};
use crate::engine::walk::Scope;
use crate::error::Error;
use crate::schema::check_precision;

macro_rules! checked {
    ($($op:ident $name:literal $kernel:ident),*) => {
        [$((
            Operator::$op,
            Function::strict($name, |given| result(Operator::$op, given), |call| run(call, $kernel)),
        )),*]
    };
}

pub static CHECKED: [(Operator, Function); 5] = checked! {
    Plus "ledgerlake_add" add,
    Minus "ledgerlake_subtract" sub,
    Multiply "ledgerlake_multiply" mul,
    Divide "ledgerlake_divide" div,
    Modulo "ledgerlake_remainder" rem
};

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
    let Some((_, function)) = CHECKED.iter().find(|(checked, _)| checked == op) else {
        return Ok(false);
    };
    let data_type = scope.type_of(right)?;
    let is_exact = data_type.is_integer() || data_type.is_decimal();
    if is_exact {
        *expr = function.call([take(&mut **left), take(&mut **right)]);
    }
    Ok(is_exact)
}

fn result(op: Operator, given: &[FieldRef]) -> Result<Field> {
    let coercer = BinaryTypeCoercer::new(given[0].data_type(), &op, given[1].data_type());
    Ok(field_of(coercer.get_result_type()?, given))
}

pub fn too_large(what: &str, data_type: &DataType) -> DataFusionError {
    let problem = format!("overflow: {what} doesn't fit {data_type}; CAST to a wider type first");
    Error::bad_input(problem).into()
}

type Kernel = fn(&dyn Datum, &dyn Datum) -> Result<ArrayRef, ArrowError>;

fn run(call: &ScalarFunctionArgs, kernel: Kernel) -> Result<ColumnarValue> {
    let data_type = call.return_type();
    // Below these, DataFusion has given the result all the digits that it can need.
    let is_capped = matches!(
        data_type,
        DataType::Decimal32(9, _)
            | DataType::Decimal64(18, _)
            | DataType::Decimal128(38, _)
            | DataType::Decimal256(76, _)
    );
    let checked = |left: &dyn Datum, right: &dyn Datum| {
        let values = kernel(left, right)?;
        match is_capped && check_precision(&values).is_err() {
            true => Err(ArrowError::ArithmeticOverflow(String::new())),
            false => Ok(values),
        }
    };
    apply(&call.args[0], &call.args[1], checked).map_err(|error| match &error {
        DataFusionError::ArrowError(cause, _) => match &**cause {
            ArrowError::ArithmeticOverflow(sum) if data_type.is_integer() => {
                too_large(sum.trim_start_matches("Overflow happened on: "), data_type)
            }
            ArrowError::ArithmeticOverflow(_) => too_large("a result", data_type),
            _ => error,
        },
        _ => error,
    })
}
