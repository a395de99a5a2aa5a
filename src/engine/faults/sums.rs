//! `sum` wraps around. So it adds in a type that no count of rows can fill, and the total is
//! checked as it goes back into its own.

use std::mem::take;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Decimal128Type, Decimal256Type, Int64Type, UInt64Type, i256};
use datafusion::error::Result;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, Window, cast};
use ledgerlake_core::schema::check_precision;

use super::overflow::too_large;
use crate::engine::function::{Function, field_of, map_first};
use crate::engine::tree_walk::{Scope, columns, null_of, project_as};

/// A cast that can't fail, and so is much quicker than Arrow's.
pub static WIDEN: Function = Function::strict(
    "ledgerlake_widen",
    |given, _| Ok(field_of(wider(given[0].data_type()), given)),
    |call| map_first(call, |values| Ok(widen(values, call.return_type().clone()))),
);

pub static NARROW: Function = Function::conversion("ledgerlake_narrow", |call| {
    let (to, exactly) = (call.return_type(), CastOptions { safe: false, ..Default::default() });
    map_first(call, |totals| {
        let narrowed = cast_with_options(totals, to, &exactly).ok();
        let fitting = narrowed.filter(|totals| check_precision(totals).is_ok());
        fitting.ok_or_else(|| too_large("a sum", to))
    })
});

fn wider(data_type: &DataType) -> DataType {
    match data_type {
        &DataType::Decimal128(digits, scale) => DataType::Decimal256(digits, scale),
        _ => DataType::Decimal128(20, 0),
    }
}

fn widen(values: &ArrayRef, to: DataType) -> ArrayRef {
    if let Some(values) = values.as_primitive_opt::<Decimal128Type>() {
        return Arc::new(values.unary::<_, Decimal256Type>(i256::from_i128).with_data_type(to));
    }
    let wide = match values.as_primitive_opt::<UInt64Type>() {
        Some(values) => values.unary::<_, Decimal128Type>(i128::from),
        None => values.as_primitive::<Int64Type>().unary(i128::from),
    };
    Arc::new(wide.with_data_type(to))
}

fn summand(expr: &mut Expr) -> Option<&mut Expr> {
    match expr {
        Expr::Alias(alias) => summand(&mut alias.expr),
        Expr::AggregateFunction(call) if call.func.name() == "sum" => call.params.args.first_mut(),
        Expr::WindowFunction(call) if call.fun.name() == "sum" => call.params.args.first_mut(),
        _ => None,
    }
}

/// Their sums would have 9 or 18 digits at most.
pub fn widen_small_decimals(expr: &mut Expr, scope: &Scope) -> Result<bool> {
    if let Some(value) = summand(expr)
        && let DataType::Decimal32(digits, scale) | DataType::Decimal64(digits, scale) =
            scope.type_of(value)?
    {
        *value = cast(take(value), DataType::Decimal128(digits, scale));
        return Ok(true);
    }
    Ok(false)
}

/// DataFusion gives a sum ten digits more than its values have, where the type has them.
fn with_room(value: Expr, data_type: &DataType) -> Result<Option<Expr>> {
    Ok(Some(match *data_type {
        DataType::Int64 | DataType::UInt64 | DataType::Decimal128(29.., _) => WIDEN.call([value]),
        DataType::Duration(_) => WIDEN.call([cast(value, DataType::Int64)]),
        DataType::Decimal256(67.., scale) => {
            NARROW.call([value, null_of(&DataType::Decimal256(66, scale))?])
        }
        _ => return Ok(None),
    }))
}

pub fn check_overflow(step: &mut LogicalPlan, scope: &Scope) -> Result<bool> {
    let schema = step.schema().clone();
    let (LogicalPlan::Aggregate(Aggregate { aggr_expr: calls, .. })
    | LogicalPlan::Window(Window { window_expr: calls, .. })) = step
    else {
        return Ok(false);
    };
    let (mut totals, mut is_changed) = (columns(&schema), false);
    for (at, call) in (totals.len() - calls.len()..).zip(calls) {
        let Some(value) = summand(call) else { continue };
        let Some(wide) = with_room(value.clone(), &scope.type_of(value)?)? else { continue };
        let (field, name) = (schema.field(at), format!("wide {}", schema.field(at).name()));
        *value = wide;
        *call = take(call).unalias().alias(&name);
        let (total, own) = (datafusion::prelude::ident(name), field.data_type());
        totals[at] = match own {
            DataType::Duration(_) => {
                cast(NARROW.call([total, null_of(&DataType::Int64)?]), own.clone())
            }
            _ => NARROW.call([total, null_of(own)?]),
        };
        is_changed = true;
    }
    if is_changed {
        *step = project_as(take(step).recompute_schema()?, totals, &schema)?;
    }
    Ok(is_changed)
}
