//! Fractions pass through floats, and floats through decimals.
//!
//! A setting makes `554.33` a decimal. DataFusion then turns a float that meets a decimal into one
//! of 15 places, and a decimal into a float that isn't always the nearest. Here a float column
//! stays a float, and a float constant beside a decimal means its shortest spelling.

use std::mem::take;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array};
use arrow::compute::cast as cast_array;
use arrow::compute::kernels::numeric::div;
use arrow::datatypes::{DataType, Decimal128Type, Field, Float64Type};
use arrow::error::ArrowError;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{
    BinaryExpr, Cast, ColumnarValue, Expr, Operator, ScalarFunctionArgs, TryCast, cast, lit,
};
use datafusion::sql::sqlparser::ast;

use crate::engine::function::{Function, field_of, map_first};
use crate::engine::walk::{Operand, Purpose, Scope, is_constant};

pub static TO_DOUBLE: Function = Function::strict(
    "ledgerlake_to_double",
    |given, _| Ok(field_of(DataType::Float64, given)),
    |call| map_first(call, nearest_doubles),
);

/// The double that is nearest to the quotient of two exact numbers.
pub static RATIO: Function =
    Function::strict("ledgerlake_ratio", |given, _| Ok(field_of(DataType::Float64, given)), ratio);

/// How many an exact number has before the point, and after it.
pub fn digits(data_type: &DataType) -> Option<(i16, i16)> {
    use DataType::*;
    Some(match *data_type {
        Decimal32(all, scale) | Decimal64(all, scale) => (all as i16 - scale as i16, scale.into()),
        Decimal128(all, scale) | Decimal256(all, scale) => {
            (all as i16 - scale as i16, scale.into())
        }
        // One more where the type is unsigned, so that a wider range has more digits.
        Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32 | UInt64 => {
            let whole = [3, 5, 10, 19][data_type.primitive_width()?.ilog2() as usize];
            (whole + i16::from(data_type.is_unsigned_integer()), 0)
        }
        _ => return None,
    })
}

/// In SQL a number with an exponent is approximate, and `1e300` fits no decimal.
pub fn read_exponent_as_float(expr: &mut ast::Expr) {
    if let ast::Expr::Value(value) = expr
        && let ast::Value::Number(text, _) = &value.value
        && text.contains(['e', 'E'])
    {
        *expr = ast::Expr::TypedString(ast::TypedString {
            data_type: ast::DataType::DoublePrecision,
            value: ast::Value::SingleQuotedString(text.replace('_', "")).with_empty_span(),
            uses_odbc_syntax: false,
        });
    }
}

/// Without our parser, `1e3` is a decimal of negative scale, on which the simplifier panics.
pub fn mend_literal(expr: &mut Expr) -> Result<bool> {
    let Expr::Literal(ScalarValue::Decimal128(Some(number), _, scale @ ..0), _) = expr else {
        return Ok(false);
    };
    let text = ScalarValue::from(format!("{number}e{}", scale.unsigned_abs()));
    *expr = lit(text.cast_to(&DataType::Float64)?);
    Ok(true)
}

/// The decimal that plain digits spell, if one of 38 digits holds it.
fn decimal(text: &str) -> Option<ScalarValue> {
    let (whole, fraction) = text.trim().split_once('.').unwrap_or((text.trim(), ""));
    let number: i128 = format!("{whole}{fraction}").parse().ok()?;
    let all = number.unsigned_abs().to_string().len().max(fraction.len());
    (all <= 38).then_some(ScalarValue::Decimal128(Some(number), all as u8, fraction.len() as i8))
}

fn spelled(literal: &ScalarValue, purpose: Purpose) -> Option<ScalarValue> {
    match literal {
        ScalarValue::Float64(Some(number)) => decimal(&number.to_string()),
        ScalarValue::Float32(Some(number)) => decimal(&number.to_string()),
        // It would be rounded to the places of the other side.
        text if purpose == Purpose::Compare => decimal(text.try_as_str()??),
        _ => None,
    }
}

/// The type itself, or that of a list's items.
fn item(data_type: &DataType) -> &DataType {
    use DataType::{FixedSizeList, LargeList, List};
    match data_type {
        List(items) | LargeList(items) | FixedSizeList(items, _) => item(items.data_type()),
        other => other,
    }
}

fn with_item(data_type: &DataType, new: &DataType) -> DataType {
    let items = |old: &Field| old.clone().with_data_type(with_item(old.data_type(), new)).into();
    match data_type {
        DataType::List(old) => DataType::List(items(old)),
        DataType::LargeList(old) => DataType::LargeList(items(old)),
        DataType::FixedSizeList(old, size) => DataType::FixedSizeList(items(old), *size),
        _ => new.clone(),
    }
}

pub fn align(operands: &mut [Operand], purpose: Purpose, scope: &Scope) {
    let is_decimal = |operand: &Operand| item(&operand.data_type).is_decimal();
    let is_float = |operand: &Operand| item(&operand.data_type).is_floating();
    let is_literal = |operand: &Operand| operand.expr.as_literal().is_some();
    let floats_are_literals = operands.iter().filter(|given| is_float(given)).all(is_literal);
    let spells = purpose == Purpose::Compare || scope.options.sql_parser.parse_float_as_decimal;
    if spells && floats_are_literals && operands.iter().any(is_decimal) {
        for operand in operands.iter_mut() {
            if let Some(exact) = operand.expr.as_literal().and_then(|it| spelled(it, purpose)) {
                operand.set(exact);
            }
        }
    }
    if !operands.iter().any(is_float) {
        return widen_small_decimals(operands);
    }
    // A REAL column equals the literal that was stored in it.
    let mut variables = operands.iter().filter(|operand| !is_constant(operand.expr)).peekable();
    let is_real = matches!(purpose, Purpose::Compare | Purpose::Match)
        && variables.peek().is_some()
        && variables.all(|operand| *item(&operand.data_type) == DataType::Float32);
    let float = if is_real { DataType::Float32 } else { DataType::Float64 };
    for operand in operands {
        let fits_real = matches!(operand.expr.as_literal(), Some(&ScalarValue::Float64(Some(number)))
            if (number as f32).is_normal());
        // DataFusion would compare a BIGINT with a REAL as two of the latter.
        let is_whole = operand.data_type.is_integer() && purpose == Purpose::Compare && !is_real;
        if is_decimal(operand) || is_whole || (is_real && fits_real) {
            operand.cast(with_item(&operand.data_type, &float));
        }
    }
}

/// Beside an integer of more digits than its kind can have, a small decimal would become one too.
fn widen_small_decimals(operands: &mut [Operand]) {
    if operands.iter().any(|operand| operand.data_type != operands[0].data_type) {
        for operand in operands {
            if let DataType::Decimal32(all, scale) | DataType::Decimal64(all, scale) =
                operand.data_type
            {
                operand.cast(DataType::Decimal128(all, scale));
            }
        }
    }
}

/// A quotient of decimals is cut after four more places. That is too few for `1.0 * hits / tries`,
/// whose fraction only asks for a division that isn't whole.
pub fn divide_whole_numbers(expr: &mut Expr, scope: &Scope) -> Result<bool> {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Divide, right }) = expr else {
        return Ok(false);
    };
    let types = [scope.type_of(left)?, scope.type_of(right)?];
    let is_ratio = types.iter().all(|side| digits(side).is_some())
        && types.iter().any(DataType::is_decimal)
        && !has_money(left, scope)?
        && !has_money(right, scope)?;
    if is_ratio {
        *expr = RATIO.call([take(&mut **left), take(&mut **right)]);
    }
    Ok(is_ratio)
}

/// Whether any decimal in it comes from elsewhere than a literal or an integer.
fn has_money(expr: &Expr, scope: &Scope) -> Result<bool> {
    let walked = expr.apply(|part| {
        Ok(match part {
            _ if !scope.type_of(part)?.is_decimal() => TreeNodeRecursion::Jump,
            // The cast that DataFusion gives an integer beside a decimal.
            Expr::Cast(Cast { expr, field })
                if scope.type_of(expr)?.is_integer()
                    && matches!(digits(field.data_type()), Some((_, 0))) =>
            {
                TreeNodeRecursion::Jump
            }
            Expr::Literal(..) | Expr::BinaryExpr(_) | Expr::Negative(_) => {
                TreeNodeRecursion::Continue
            }
            _ => TreeNodeRecursion::Stop,
        })
    })?;
    Ok(walked == TreeNodeRecursion::Stop)
}

fn ratio(call: &ScalarFunctionArgs) -> Result<ColumnarValue> {
    let sides = ColumnarValue::values_to_arrays(&call.args)?;
    let scales = sides.iter().filter_map(|side| digits(side.data_type()));
    let scale = scales.map(|(_, scale)| scale).max().unwrap_or(0) as i8;
    // As counts of the last place both are whole, so only the division rounds.
    let count = |side: &ArrayRef| -> Result<Float64Array> {
        let scaled = ColumnarValue::from(side.clone());
        let scaled = scaled.cast_to(&DataType::Decimal128(38, scale), None)?.into_array(side.len());
        Ok(scaled?.as_primitive::<Decimal128Type>().unary(|count| count as f64))
    };
    let (dividends, divisors) = (count(&sides[0])?, count(&sides[1])?);
    if dividends.iter().zip(&divisors).any(|pair| matches!(pair, (Some(_), Some(0.0)))) {
        return Err(ArrowError::DivideByZero.into());
    }
    Ok(div(&dividends, &divisors)?.into())
}

pub fn round_to_nearest_float(expr: &mut Expr, scope: &Scope) -> Result<bool> {
    let (Expr::Cast(Cast { expr: value, field }) | Expr::TryCast(TryCast { expr: value, field })) =
        expr
    else {
        return Ok(false);
    };
    if !field.data_type().is_floating() {
        return Ok(false);
    }
    let from = scope.type_of(value)?;
    let is_long = from.is_decimal() && digits(&from).is_some_and(|(a, b)| a + b > 15);
    if is_long {
        *expr = cast(TO_DOUBLE.call([take(&mut **value)]), field.data_type().clone());
    }
    Ok(is_long)
}

/// Arrow divides two doubles, which rounds once only while both are exact.
pub fn nearest_doubles(decimals: &ArrayRef) -> Result<ArrayRef> {
    let doubles = cast_array(decimals, &DataType::Float64)?;
    let scale = digits(crate::schema::plain(decimals.data_type())).map_or(0, |(_, scale)| scale);
    let exact_below = if (0..=22).contains(&scale) { 10f64.powi(15 - scale as i32) } else { 0.0 };
    if doubles.as_primitive::<Float64Type>().values().iter().all(|it| it.abs() < exact_below) {
        return Ok(doubles);
    }
    let texts = cast_array(decimals, &DataType::Utf8)?;
    let parsed = texts.as_string::<i32>().iter().map(|text| text?.parse().ok());
    Ok(Arc::new(parsed.collect::<Float64Array>()))
}
