//! A date plus nine hours stays a date, without the hours. Here it is a timestamp, unless the
//! interval is a constant of whole days. Likewise a timestamp gets a unit that holds the interval.

use std::mem::{swap, take};

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::error::Result;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, binary_expr, cast};

use super::intervals::fields_of;
use super::times::places;
use crate::engine::tree_walk::Scope;

fn days_of(date: &mut Expr) -> Expr {
    cast(cast(take(date), DataType::Date32), DataType::Int64)
}

/// The coarsest in which `step` is whole. An interval that isn't known yet is taken for microseconds.
fn unit_for(step: &Expr, data_type: &DataType, scope: &Scope) -> TimeUnit {
    use TimeUnit::{Microsecond, Millisecond, Nanosecond, Second};
    let nanoseconds = match data_type {
        DataType::Duration(unit) if scope.value_of(step).is_none() => return *unit,
        DataType::Duration(_) | DataType::Interval(_) => {
            scope.value_of(step).as_ref().and_then(fields_of).map_or(1_000, |it| it.nanoseconds)
        }
        _ => 0,
    };
    let is_whole = |unit: &TimeUnit| nanoseconds % 10i64.pow(9 - places(*unit)) == 0;
    [Second, Millisecond, Microsecond].into_iter().find(is_whole).unwrap_or(Nanosecond)
}

pub fn keep_hours(expr: &mut Expr, scope: &Scope) -> Result<bool> {
    let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Plus | Operator::Minus), right }) =
        expr
    else {
        return Ok(false);
    };
    let is_date = |data_type: &DataType| matches!(data_type, DataType::Date32 | DataType::Date64);
    let (mut date, mut step) = (&mut **left, &mut **right);
    let (mut date_type, mut step_type) = (scope.type_of(date)?, scope.type_of(step)?);
    if *op == Operator::Plus
        && (is_date(&step_type) || matches!(step_type, DataType::Timestamp(..)))
    {
        swap(&mut date, &mut step);
        swap(&mut date_type, &mut step_type);
    }
    if let DataType::Timestamp(unit, zone) = date_type {
        let needed = unit_for(step, &step_type, scope);
        if needed > unit {
            *date = cast(take(date), DataType::Timestamp(needed, zone));
        }
        return Ok(needed > unit);
    }
    match step_type {
        _ if !is_date(&date_type) => return Ok(false),
        // In a filter, DataFusion's estimates take their difference for a duration, and fail.
        _ if is_date(&step_type) && *op == Operator::Minus => {
            *expr = days_of(date) - days_of(step);
        }
        // DataFusion would make an interval of it, which would look like hours the next time.
        _ if step_type.is_integer() => {
            let days = binary_expr(days_of(date), *op, cast(take(step), DataType::Int64));
            *expr = cast(cast(cast(days, DataType::Int32), DataType::Date32), date_type);
        }
        DataType::Interval(_) | DataType::Duration(_) => {
            let fields = scope.value_of(step).as_ref().and_then(fields_of);
            if fields.is_some_and(|fields| fields.nanoseconds == 0) {
                return Ok(false);
            }
            let unit = unit_for(step, &step_type, scope).max(TimeUnit::Microsecond);
            *date = cast(take(date), DataType::Timestamp(unit, None));
        }
        _ => return Ok(false),
    }
    Ok(true)
}
