//! Intervals are compared field by field, months first, so that 200 hours is less than one day.
//! Here they are compared by their length.

use arrow::datatypes::{DataType, IntervalMonthDayNano, IntervalUnit, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan, SortExpr};

use super::fractions::item;
use super::times::{DAY, NANOSECONDS, count_nanoseconds, places};
use crate::engine::tree_walk::{Operand, Purpose, Scope, refusal};

fn is_interval(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Interval(_))
}

pub fn fields_of(value: &ScalarValue) -> Option<IntervalMonthDayNano> {
    match value.cast_to(&DataType::Interval(IntervalUnit::MonthDayNano)).ok()? {
        ScalarValue::IntervalMonthDayNano(fields) => fields,
        _ => None,
    }
}

fn as_duration(value: &ScalarValue, unit: TimeUnit) -> Option<ScalarValue> {
    let fields = fields_of(value).filter(|fields| fields.months == 0)?;
    let length = fields.days as i128 * DAY + fields.nanoseconds as i128;
    let each = 10i128.pow(9 - places(unit));
    let count = i64::try_from(length / each).ok().filter(|_| length % each == 0)?;
    ScalarValue::from(count).cast_to(&DataType::Duration(unit)).ok()
}

pub fn align(operands: &mut [Operand], purpose: Purpose, scope: &Scope) {
    let is_length = |operand: &Operand| {
        matches!(operand.data_type, DataType::Interval(_) | DataType::Duration(_) | DataType::Null)
    };
    if purpose == Purpose::Compute || !operands.iter().all(is_length) {
        return;
    }
    let units = operands.iter().filter_map(|operand| match operand.data_type {
        DataType::Duration(unit) => Some(unit),
        _ => None,
    });
    if let Some(unit) = units.max() {
        for operand in operands.iter_mut().filter(|operand| is_interval(&operand.data_type)) {
            if let Some(length) = scope.value_of(operand.expr).and_then(|it| as_duration(&it, unit))
            {
                operand.set(length);
            }
        }
    }
    if purpose == Purpose::Compare && operands.iter().any(|it| is_interval(&it.data_type)) {
        count_nanoseconds(operands);
    }
}

fn by_length(keys: &mut [SortExpr], scope: &Scope) -> Result<bool> {
    let mut is_changed = false;
    for key in keys {
        if is_interval(&scope.type_of(&key.expr)?) {
            NANOSECONDS.wrap(&mut key.expr);
            is_changed = true;
        }
    }
    Ok(is_changed)
}

pub fn sort_by_length(step: &mut LogicalPlan, scope: &Scope) -> Result<bool> {
    match step {
        LogicalPlan::Sort(sort) => by_length(&mut sort.expr, scope),
        _ => Ok(false),
    }
}

pub fn check_groups(step: &LogicalPlan) -> Result<()> {
    let keys = match step {
        LogicalPlan::Aggregate(groups) => &step.schema().fields()[..groups.group_expr_len()?],
        LogicalPlan::Distinct(Distinct::All(_)) => step.schema().fields(),
        _ => return Ok(()),
    };
    match keys.iter().any(|key| *key.data_type() == DataType::Interval(IntervalUnit::MonthDayNano))
    {
        true => Err(refusal("GROUP BY or DISTINCT of intervals", "use extract(epoch FROM …)")),
        false => Ok(()),
    }
}

pub fn order_by_length(expr: &mut Expr, scope: &Scope) -> Result<bool> {
    let is_distinct = matches!(expr, Expr::AggregateFunction(call) if call.params.distinct);
    let (name, arguments, keys) = match expr {
        Expr::AggregateFunction(call) => {
            (call.func.name(), &call.params.args, &mut call.params.order_by[..])
        }
        Expr::WindowFunction(call) => {
            (call.fun.name(), &call.params.args, &mut call.params.order_by[..])
        }
        Expr::ScalarFunction(call) => (call.func.name(), &call.args, &mut [][..]),
        _ => return Ok(false),
    };
    let compares =
        ["min", "max", "least", "greatest", "nullif", "array_min", "array_max", "array_sort"];
    for argument in arguments.iter().filter(|_| is_distinct || compares.contains(&name)) {
        if is_interval(item(&scope.type_of(argument)?)) {
            let way = "ORDER BY them, or compare them in a CASE";
            return Err(refusal(format_args!("{name}() of intervals"), way));
        }
    }
    by_length(keys, scope)
}
