//! A time that is moved to a zone and then cast to `TIMESTAMP` is back in UTC, though its date and
//! its hour are the zone's. And in the year 9999 `date_trunc` fails, and `date_bin` gives null.

use std::mem::take;
use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::compute::cast as cast_array;
use arrow::datatypes::{DataType, Field, Int64Type, TimeUnit};
use arrow::util::display::array_value_to_string;
use chrono::{DateTime, Datelike, Days, NaiveDateTime, Offset, TimeZone, Timelike};
use datafusion::common::{DFSchema, ScalarValue, exec_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, TryCast, cast, lit, when};

use super::times::places;
use crate::engine::function::{Function, map_first};
use crate::engine::origins::origins;
use crate::engine::tree_walk::{Scope, input_schema, refusal};
use datafusion::logical_expr::LogicalPlan;

/// What a clock in the time's zone shows.
pub static WALL_CLOCK: Function = Function::strict(
    "ledgerlake_wall_clock",
    |given, _| Ok(Field::clone(&given[0]).with_data_type(without_zone(given[0].data_type()))),
    |call| map_first(call, |times| on_the_clock(times, Some)),
);

/// The same, cut to the unit that its second argument names.
pub static TRUNCATED: Function =
    Function::strict("ledgerlake_truncated", WALL_CLOCK.returns, |call| {
        let unit = array_value_to_string(&call.args[1].to_array(1)?, 0)?.to_lowercase();
        map_first(call, |times| on_the_clock(times, |time| truncated(time, &unit)))
    });

pub static TOO_FAR: Function = Function {
    run: |_| {
        let what = "date_bin() of a time before 1680 or after 2259";
        Err(refusal(what, "use date_trunc()"))
    },
    ..Function::identity("ledgerlake_too_far")
};

fn without_zone(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Timestamp(unit, _) => DataType::Timestamp(*unit, None),
        other => other.clone(),
    }
}

fn on_the_clock(
    times: &ArrayRef,
    change: impl Fn(NaiveDateTime) -> Option<NaiveDateTime>,
) -> Result<ArrayRef> {
    let DataType::Timestamp(unit, zone) = times.data_type() else {
        return Ok(times.clone());
    };
    let zone: Tz = zone.as_deref().unwrap_or("+00:00").parse()?;
    let (per_second, nanos) = (10i64.pow(places(*unit)), 10i64.pow(9 - places(*unit)));
    let shown = |count: i64| {
        let fraction = count.rem_euclid(per_second) * nanos;
        let utc =
            DateTime::from_timestamp(count.div_euclid(per_second), fraction as u32)?.naive_utc();
        let local = change(utc.checked_add_offset(zone.offset_from_utc_datetime(&utc).fix())?)?;
        let whole = local.and_utc().timestamp().checked_mul(per_second)?;
        whole.checked_add(i64::from(local.nanosecond()) / nanos)
    };
    let counts = cast_array(times, &DataType::Int64)?;
    let counts: Int64Array = counts.as_primitive::<Int64Type>().try_unary(|count| {
        shown(count).ok_or_else(|| exec_datafusion_err!("a time or its unit is out of range"))
    })?;
    Ok(cast_array(&(Arc::new(counts) as ArrayRef), &without_zone(times.data_type()))?)
}

fn truncated(time: NaiveDateTime, unit: &str) -> Option<NaiveDateTime> {
    let (date, nanos) = (time.date(), time.nanosecond());
    let day = match unit {
        "microsecond" => return Some(time),
        "millisecond" => return time.with_nanosecond(nanos - nanos % 1_000_000),
        "second" => return time.with_nanosecond(0),
        "minute" => return date.and_hms_opt(time.hour(), time.minute(), 0),
        "hour" => return date.and_hms_opt(time.hour(), 0, 0),
        "day" => date,
        "week" => date.checked_sub_days(Days::new(date.weekday().num_days_from_monday().into()))?,
        "month" => date.with_day(1)?,
        "quarter" => date.with_day(1)?.with_month0(date.month0() / 3 * 3)?,
        "year" => date.with_ordinal(1)?,
        _ => return None,
    };
    day.and_hms_opt(0, 0, 0)
}

fn moves_zone(expr: &Expr, schema: &DFSchema) -> bool {
    let is_zoned =
        |time: &Expr| matches!(time.get_type(schema), Ok(DataType::Timestamp(_, Some(_))));
    matches!(expr, Expr::Cast(moved) if is_zoned(expr) && is_zoned(&moved.expr))
}

pub fn keep_zone(expr: &mut Expr, scope: &Scope) -> Result<bool> {
    let (Expr::Cast(Cast { expr: value, field }) | Expr::TryCast(TryCast { expr: value, field })) =
        expr
    else {
        return Ok(false);
    };
    Ok(keep_clock(value, field.data_type(), scope.schema, scope.inputs))
}

/// Whether the value is a time that was moved to a zone, here or in one of the `inputs`.
pub fn is_moved(value: &Expr, schema: &DFSchema, inputs: &[&LogicalPlan]) -> bool {
    let Expr::Column(column) = value else {
        return moves_zone(value, schema);
    };
    let mut origins = origins(column, inputs).into_iter().flatten();
    origins.any(|(expr, step)| input_schema(step).is_ok_and(|schema| moves_zone(expr, &schema)))
}

/// For a value that is about to be converted `to` another type.
pub fn keep_clock(
    value: &mut Expr,
    to: &DataType,
    schema: &DFSchema,
    inputs: &[&LogicalPlan],
) -> bool {
    let is_due = matches!(to, DataType::Timestamp(_, None)) && is_moved(value, schema, inputs);
    if is_due {
        WALL_CLOCK.wrap(value);
    }
    is_due
}

/// DataFusion would make a date nanoseconds.
pub fn truncate_dates(expr: &mut Expr, scope: &Scope) -> Result<bool> {
    if let Expr::ScalarFunction(call) = expr
        && let ("date_trunc" | "date_bin", [_, time, ..]) = (call.func.name(), &mut call.args[..])
        && let DataType::Date32 | DataType::Date64 = scope.type_of(time)?
    {
        *time = cast(take(time), DataType::Timestamp(TimeUnit::Microsecond, None));
        return Ok(true);
    }
    Ok(false)
}

pub fn truncate_far_times(expr: &mut Expr, scope: &Scope) -> Result<bool> {
    let Expr::ScalarFunction(call) = &*expr else {
        return Ok(false);
    };
    let (name @ ("date_trunc" | "date_bin"), [unit, time, ..]) = (call.name(), &call.args[..])
    else {
        return Ok(false);
    };
    let data_type = scope.type_of(time)?;
    if !matches!(data_type, DataType::Timestamp(unit, _) if unit < TimeUnit::Nanosecond) {
        return Ok(false);
    }
    let start_of = |year| ScalarValue::from(format!("{year}-01-01")).cast_to(&data_type).map(lit);
    let time = cast(time.clone(), data_type.clone());
    let is_far = time.clone().not_between(start_of(1680)?, start_of(2260)?);
    let far = match name {
        "date_bin" => cast(TOO_FAR.call([time]), scope.type_of(expr)?),
        _ => cast(TRUNCATED.call([time, unit.clone()]), data_type),
    };
    *expr = when(is_far, far).otherwise(take(expr))?;
    Ok(true)
}
