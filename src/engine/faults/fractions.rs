//! Fractions pass through floats, and floats through decimals.
//!
//! A setting makes `554.33` a decimal. DataFusion then turns a float that meets a decimal into one
//! of 15 places, and a decimal into a float that isn't always the nearest. Here a float column
//! stays a float, and a float constant beside a decimal means its shortest spelling.

use std::mem::take;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array};
use arrow::compute::cast as cast_array;
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{Cast, Expr, TryCast, cast, lit};
use datafusion::sql::sqlparser::ast;

use crate::engine::ast::{cast_to, taken};
use crate::engine::function::{Function, field_of, map_first};
use crate::engine::tree_walk::{Operand, Purpose, Scope, is_constant};

pub static TO_DOUBLE: Function = Function::strict(
    "ledgerlake_to_double",
    |given, _| Ok(field_of(DataType::Float64, given)),
    |call| map_first(call, nearest_doubles),
);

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

pub fn as_double(expr: &mut ast::Expr) {
    let number = match &*expr {
        ast::Expr::UnaryOp { op: ast::UnaryOperator::Minus, expr } => expr,
        other => other,
    };
    if matches!(number, ast::Expr::Value(value)
        if matches!(&value.value, ast::Value::Number(text, _) if text.contains('.')))
    {
        *expr = cast_to(taken(expr), ast::DataType::DoublePrecision);
    }
}

/// The planner finds no type for a list of floats and a decimal, as in `array_has(weights, 0.5)`.
pub fn give_list_functions_floats(expr: &mut ast::Expr) {
    use ast::{FunctionArg::Unnamed, FunctionArgExpr, FunctionArguments};
    if let ast::Expr::Function(ast::Function { name, args: FunctionArguments::List(list), .. }) =
        expr
        && ["array_", "list_"]
            .iter()
            .any(|start| name.to_string().to_lowercase().starts_with(start))
    {
        let given = list.args.iter_mut().filter_map(|argument| match argument {
            Unnamed(FunctionArgExpr::Expr(argument)) => Some(argument),
            _ => None,
        });
        let given = Vec::from_iter(given);
        if given.len() > 1 && !given.iter().any(|argument| matches!(argument, ast::Expr::Array(_)))
        {
            given.into_iter().for_each(as_double);
        }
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
pub fn item(data_type: &DataType) -> &DataType {
    use DataType::{FixedSizeList, LargeList, List};
    match data_type {
        List(items) | LargeList(items) | FixedSizeList(items, _) => item(items.data_type()),
        other => other,
    }
}

/// `own`, with `float` for each decimal in whose place one of `others` has a float.
fn floated(own: &DataType, others: &[&DataType], float: &DataType) -> DataType {
    let part = |field: &FieldRef, others: &[&DataType]| -> FieldRef {
        Field::clone(field).with_data_type(floated(field.data_type(), others, float)).into()
    };
    match own {
        DataType::List(items) => DataType::List(part(items, others)),
        DataType::LargeList(items) => DataType::LargeList(part(items, others)),
        DataType::FixedSizeList(items, size) => DataType::FixedSizeList(part(items, others), *size),
        DataType::Struct(fields) => {
            let matched = fields.iter().map(|field| {
                let alike = others.iter().filter_map(|other| match item(other) {
                    DataType::Struct(theirs) => Some(theirs.find(field.name())?.1.data_type()),
                    _ => None,
                });
                part(field, &Vec::from_iter(alike))
            });
            DataType::Struct(matched.collect())
        }
        _ if own.is_decimal() && others.iter().any(|other| item(other).is_floating()) => {
            float.clone()
        }
        _ => own.clone(),
    }
}

fn is_decimal(operand: &Operand) -> bool {
    item(&operand.data_type).is_decimal()
}

fn is_float(operand: &Operand) -> bool {
    item(&operand.data_type).is_floating()
}

pub fn align(operands: &mut [Operand], purpose: Purpose, scope: &Scope) {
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
    if matches!(purpose, Purpose::Compare | Purpose::Match) {
        read_text_whole(operands);
    }
    use_floats(operands, purpose);
    widen_small_decimals(operands);
}

/// Text would be rounded to the places of the decimal that it is compared with.
fn read_text_whole(operands: &mut [Operand]) {
    let decimals = operands.iter().map(|operand| &operand.data_type).filter(|it| it.is_decimal());
    let wide = match decimals.filter_map(digits).map(|(whole, scale)| whole + scale).max() {
        Some(..=15) => DataType::Float64,
        Some(_) => DataType::Decimal256(76, 38),
        None => return,
    };
    for text in operands.iter_mut().filter(|operand| operand.data_type.is_string()) {
        text.cast(wide.clone());
    }
}

fn use_floats(operands: &mut [Operand], purpose: Purpose) {
    // A REAL column equals the literal that was stored in it.
    let is_real = |operand: &Operand| *item(&operand.data_type) == DataType::Float32;
    let is_compared = matches!(purpose, Purpose::Compare | Purpose::Match);
    let variables = Vec::from_iter(operands.iter().filter(|operand| !is_constant(operand.expr)));
    let uses_real = purpose != Purpose::Compute
        && variables.iter().any(|operand| is_real(operand))
        && variables.iter().all(|operand| is_real(operand) || (is_compared && is_decimal(operand)));
    let float = if uses_real { DataType::Float32 } else { DataType::Float64 };
    let has_float = operands.iter().any(is_float);
    let mut types = Vec::from_iter(operands.iter().map(|operand| operand.data_type.clone()));
    types.sort();
    types.dedup();
    for operand in operands {
        let fits_real = matches!(operand.expr.as_literal(), Some(&ScalarValue::Float64(Some(number)))
            if (number as f32).is_normal());
        // DataFusion would compare a BIGINT with a REAL as two of the latter.
        let is_whole = has_float && operand.data_type.is_integer() && purpose == Purpose::Compare;
        operand.cast(match if uses_real { fits_real && is_compared } else { is_whole } {
            true => float.clone(),
            false => floated(&operand.data_type, &Vec::from_iter(&types), &float),
        });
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
    let scale = digits(ledgerlake_core::schema::decoded_type(decimals.data_type()))
        .map_or(0, |(_, scale)| scale);
    let exact_below = if (0..=22).contains(&scale) { 10f64.powi(15 - scale as i32) } else { 0.0 };
    if doubles.as_primitive::<Float64Type>().values().iter().all(|it| it.abs() < exact_below) {
        return Ok(doubles);
    }
    let texts = cast_array(decimals, &DataType::Utf8)?;
    let parsed = texts.as_string::<i32>().iter().map(|text| text?.parse().ok());
    Ok(Arc::new(parsed.collect::<Float64Array>()))
}
