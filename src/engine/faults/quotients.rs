//! A quotient of decimals is cut after four more places, an average too, and a median after none.
//!
//! That is too few for `amt / 1000000`, and for `1.0 * hits / tries`, whose fraction only asks for
//! a division that isn't whole. So money gets more places, and what is made of nothing but integers
//! and literals is divided as a `DOUBLE`.

use std::mem::take;

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::compute::kernels::numeric::div;
use arrow::datatypes::{DataType, Decimal128Type, Field};
use arrow::error::ArrowError;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{
    BinaryExpr, Cast, ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator,
    ScalarFunctionArgs, TryCast, cast,
};

use super::fractions::digits;
use crate::engine::function::{Function, field_of};
use crate::engine::origins::{Origin, origins, origins_at};
use crate::engine::tree_walk::{Scope, input_schema};

/// The least for a quotient. With more, the product of two would have no room before the point.
const PLACES: i8 = 12;
/// The name of a cast's field if the user wrote the cast.
const WRITTEN: &str = "as written";

/// The double that is nearest to the quotient of two exact numbers.
pub static RATIO: Function =
    Function::strict("ledgerlake_ratio", |given, _| Ok(field_of(DataType::Float64, given)), ratio);

pub fn keep_places(expr: &mut Expr, scope: &Scope) -> Result<bool> {
    let (name, value) = match expr {
        // Those that coercion adds don't come by here.
        Expr::Cast(Cast { field, .. }) | Expr::TryCast(TryCast { field, .. })
            if field.data_type().is_decimal() =>
        {
            *field = Field::clone(field).with_name(WRITTEN).into();
            return Ok(true);
        }
        Expr::BinaryExpr(_) => return divide(expr, scope),
        Expr::AggregateFunction(call) => (call.func.name(), call.params.args.first_mut()),
        Expr::WindowFunction(call) => (call.fun.name(), call.params.args.first_mut()),
        _ => return Ok(false),
    };
    let ("avg" | "median", Some(value)) = (name, value) else {
        return Ok(false);
    };
    let wider = match scope.type_of(value)? {
        DataType::Decimal128(..) if !has_decimal(value, scope.schema, scope.inputs, false)? => {
            DataType::Float64
        }
        DataType::Decimal128(all @ ..38, scale) if name == "median" => {
            DataType::Decimal128(all + 1, scale + 1)
        }
        _ => return Ok(false),
    };
    *value = cast(take(value), wider);
    Ok(true)
}

fn divide(expr: &mut Expr, scope: &Scope) -> Result<bool> {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Divide, right }) = expr else {
        return Ok(false);
    };
    let types = [scope.type_of(left)?, scope.type_of(right)?];
    let (Some((whole, scale)), Some(_)) = (digits(&types[0]), digits(&types[1])) else {
        return Ok(false);
    };
    let has_money = |side| has_decimal(side, scope.schema, scope.inputs, false);
    let has_fraction = |side| has_decimal(side, scope.schema, scope.inputs, true);
    let is_mixed =
        types.contains(&DataType::UInt64) && types.iter().any(DataType::is_signed_integer);
    let is_decimal = types.iter().any(DataType::is_decimal);
    if is_mixed || (is_decimal && !has_fraction(left)? && !has_fraction(right)?) {
        // Signed and unsigned integers meet as decimals, so `rank() / 2` would have a fraction.
        let (whole, rest) = (take(&mut **left), take(&mut **right));
        let quotient = (whole.clone() - whole % rest.clone()) / rest;
        *expr = cast(quotient, DataType::Decimal128(38, 0));
    } else if !is_decimal {
        return Ok(false);
    } else if !has_money(left)? && !has_money(right)? {
        *expr = RATIO.call([take(&mut **left), take(&mut **right)]);
    } else if scale < i16::from(PLACES - 4) && whole + scale <= 38 {
        let all = (whole + i16::from(PLACES - 4)).min(38) as u8;
        **left = cast(take(left), DataType::Decimal128(all, PLACES - 4));
    } else {
        return Ok(false);
    }
    Ok(true)
}

/// Whether any decimal in it comes from a table, from a cast that was written, or if they count
/// from `literals`.
fn has_decimal(
    expr: &Expr,
    schema: &DFSchema,
    inputs: &[&LogicalPlan],
    literals: bool,
) -> Result<bool> {
    let any_has = |origins: Option<Vec<Origin>>| -> Result<bool> {
        let Some(origins) = origins else { return Ok(true) };
        origins.into_iter().try_fold(false, |any, (expr, step)| {
            Ok(any || has_decimal(expr, &*input_schema(step)?, &step.inputs(), literals)?)
        })
    };
    let walked = expr.apply(|part| {
        let is_found = match part {
            Expr::BinaryExpr(_) => false,
            _ if !ledgerlake_core::schema::decoded_type(&part.get_type(schema)?).is_decimal() => {
                return Ok(TreeNodeRecursion::Jump);
            }
            Expr::Literal(..) => literals,
            Expr::Column(column) => any_has(origins(column, inputs))?,
            Expr::ScalarSubquery(query) => any_has(origins_at(&query.subquery, 0))?,
            Expr::Cast(Cast { field, .. }) | Expr::TryCast(TryCast { field, .. }) => {
                field.name() == WRITTEN
            }
            Expr::ScalarFunction(call) => !call
                .args
                .iter()
                .any(|argument| argument.get_type(schema).is_ok_and(|it| it.is_decimal())),
            _ => false,
        };
        Ok(if is_found { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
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
