//! Times of different units, zones or kinds are compared wrongly.
//!
//! A date beside a zoned time drops the zone. A constant is cut to the unit of its column, so that
//! `at = '12:00:00.5'` finds 12:00:00. And text or a date makes both sides nanoseconds, which end
//! in 2262. Here they get one zone, and if no unit suits both, they are compared as 128-bit counts.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, IntervalMonthDayNanoType, IntervalUnit, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::interval_arithmetic::Interval;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::SimplifyContext;
use ledgerlake_core::schema::decoded_type;

use crate::engine::function::{Function, field_of, map_first};
use crate::engine::tree_walk::{Operand, Purpose, Scope, is_constant};

const COUNT: DataType = DataType::Decimal128(38, 0);
pub const DAY: i128 = 86_400 * 1_000_000_000;

/// Those of a duration or an interval, or from 1970 to a time. A month has 30 days.
pub static NANOSECONDS: Function = Function {
    preimage: Some(times_at),
    ..Function::strict(
        "ledgerlake_nanoseconds",
        |given, _| Ok(field_of(COUNT, given)),
        |call| map_first(call, nanoseconds),
    )
};

/// How many digits a second has after the point.
pub fn places(unit: TimeUnit) -> u32 {
    match unit {
        TimeUnit::Second => 0,
        TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond => 6,
        TimeUnit::Nanosecond => 9,
    }
}

/// How many a text has after its point, but for zeros at the end.
pub fn places_in(text: &str) -> u32 {
    let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
    let digits = fraction.split(|letter: char| !letter.is_ascii_digit()).next().unwrap_or_default();
    digits.trim_end_matches('0').len() as u32
}

/// Microseconds, unless it needs more.
pub fn unit_of(text: &str) -> TimeUnit {
    if places_in(text) > 6 { TimeUnit::Nanosecond } else { TimeUnit::Microsecond }
}

fn nanoseconds(values: &ArrayRef) -> Result<ArrayRef> {
    let counts: Decimal128Array = match decoded_type(values.data_type()) {
        &(DataType::Timestamp(unit, _) | DataType::Duration(unit)) => {
            let (counts, each) = (cast(values, &DataType::Int64)?, 10i128.pow(9 - places(unit)));
            counts.as_primitive::<Int64Type>().unary(|count| count as i128 * each)
        }
        _ => cast(values, &DataType::Interval(IntervalUnit::MonthDayNano))?
            .as_primitive::<IntervalMonthDayNanoType>()
            .unary(|it| (it.months as i128 * 30 + it.days as i128) * DAY + it.nanoseconds as i128),
    };
    Ok(Arc::new(counts.with_data_type(COUNT)))
}

/// With this the simplifier compares the column itself again, so that bounds still skip data.
/// Between two steps of its unit the range is empty.
fn times_at(given: &[Expr], count: &Expr, context: &SimplifyContext) -> Result<PreimageResult> {
    let data_type = context.get_data_type(&given[0])?;
    let (&DataType::Timestamp(unit, _), Some(&ScalarValue::Decimal128(Some(count), _, 0))) =
        (decoded_type(&data_type), count.as_literal())
    else {
        return Ok(PreimageResult::None);
    };
    let each = 10i128.pow(9 - places(unit));
    let first_from = |count: i128| {
        let steps = i64::try_from((count + each - 1).div_euclid(each)).ok()?;
        ScalarValue::from(steps).cast_to(decoded_type(&data_type)).ok()?.cast_to(&data_type).ok()
    };
    let range = first_from(count).zip(first_from(count + 1));
    Ok(match range.and_then(|(first, end)| Interval::try_new(first, end).ok()) {
        Some(range) => PreimageResult::Range { expr: given[0].clone(), interval: range.into() },
        None => PreimageResult::None,
    })
}

pub fn count_nanoseconds(operands: &mut [Operand]) {
    for operand in operands.iter_mut().filter(|operand| !operand.data_type.is_null()) {
        NANOSECONDS.wrap(operand.expr);
        operand.data_type = COUNT;
    }
}

fn unit_and_zone<'a>(operand: &'a Operand) -> Option<(TimeUnit, &'a Option<Arc<str>>)> {
    match &operand.data_type {
        DataType::Timestamp(unit, zone) => Some((*unit, zone)),
        _ => None,
    }
}

/// The zone in which those without one are read. That of a value that was handed in never matters.
fn common_zone(operands: &[Operand], purpose: Purpose, scope: &Scope) -> Option<Arc<str>> {
    let zone_of = |operand: &Operand| unit_and_zone(operand)?.1.clone();
    let is_variable = |operand: &&Operand| !is_constant(operand.expr);
    operands.iter().filter(is_variable).find_map(zone_of).or_else(|| {
        operands.iter().find_map(zone_of)?;
        let mut written = operands.iter().filter(|operand| operand.expr.as_literal().is_none());
        let session = scope.options.execution.time_zone.as_deref().unwrap_or("UTC");
        let zone = written.find_map(zone_of).unwrap_or_else(|| session.into());
        // A cast to no zone gives UTC, and so a column needs none.
        (purpose != Purpose::Compare || !["UTC", "+00:00"].contains(&&*zone)).then_some(zone)
    })
}

pub fn align(operands: &mut [Operand], purpose: Purpose, scope: &Scope) -> Result<()> {
    let is_alike = |operands: &[Operand]| {
        let mut types = operands.iter().map(|it| &it.data_type).filter(|it| !it.is_null());
        types.next().is_none_or(|first| types.all(|other| other == first))
    };
    let is_time = |operand: &Operand| match &operand.data_type {
        DataType::Timestamp(..) | DataType::Date32 | DataType::Date64 | DataType::Null => true,
        other => other.is_string() && purpose != Purpose::Compute,
    };
    let has_timestamp = operands.iter().any(|operand| unit_and_zone(operand).is_some());
    if !has_timestamp || is_alike(operands) || !operands.iter().all(is_time) {
        return Ok(());
    }
    let zone = common_zone(operands, purpose, scope);
    let variables = operands.iter().filter(|operand| !is_constant(operand.expr));
    let preferred = variables.filter_map(|operand| Some(unit_and_zone(operand)?.0)).max();
    let in_unit = |unit| DataType::Timestamp(unit, zone.clone());
    for operand in operands.iter_mut().filter(|operand| !operand.data_type.is_null()) {
        let own = match &operand.data_type {
            &DataType::Timestamp(unit, _) => unit,
            DataType::Date32 | DataType::Date64 => {
                let unit = preferred.unwrap_or(TimeUnit::Microsecond).min(TimeUnit::Microsecond);
                operand.cast(DataType::Timestamp(unit, None));
                unit
            }
            _ => match scope.value_of(operand.expr) {
                Some(text) => unit_of(text.try_as_str().flatten().unwrap_or_default()),
                None => preferred.unwrap_or(TimeUnit::Microsecond).max(TimeUnit::Microsecond),
            },
        };
        operand.cast(in_unit(own));
        if let Some((unit, value)) = preferred.zip(scope.value_of(operand.expr))
            && let Ok(converted) = value.cast_to(&in_unit(unit))
            && converted.cast_to(&operand.data_type).is_ok_and(|back| back == value)
        {
            operand.set(converted);
        }
    }
    let finest = operands.iter().filter_map(|operand| Some(unit_and_zone(operand)?.0)).max();
    match finest.filter(|_| !is_alike(operands)) {
        Some(_) if purpose == Purpose::Compare => count_nanoseconds(operands),
        Some(unit) => operands.iter_mut().for_each(|operand| operand.cast(in_unit(unit))),
        None => {}
    }
    Ok(())
}
