//! A date plus nine hours stays a date, without the hours. Here it is a timestamp, unless the
//! interval is a constant of whole days.

use std::mem::{swap, take};

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::error::Result;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, binary_expr, cast};

use super::intervals::fields_of;
use crate::engine::walk::Scope;

fn days_of(date: &mut Expr) -> Expr {
    cast(cast(take(date), DataType::Date32), DataType::Int64)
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
    if *op == Operator::Plus && is_date(&step_type) {
        swap(&mut date, &mut step);
        swap(&mut date_type, &mut step_type);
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
            *date = cast(take(date), DataType::Timestamp(TimeUnit::Microsecond, None));
        }
        _ => return Ok(false),
    }
    Ok(true)
}
