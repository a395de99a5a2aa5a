//! `=` and `GROUP BY` take -0.0 for 0.0, but `IN` lists, sorts, windows, `CASE x WHEN`, `nullif` and
//! `count(DISTINCT x)` tell them apart. Inside a list or a struct, everything does.

use std::mem::take;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, make_array};
use arrow::datatypes::{DataType, Field};
use datafusion::common::ScalarValue;
use datafusion::common::utils::normalize_float_zero;
use datafusion::error::Result;
use datafusion::logical_expr::expr::{AggregateFunctionParams, WindowFunctionParams};
use datafusion::logical_expr::{
    BinaryExpr, Distinct, Expr, GroupingSet, LogicalPlan, SortExpr, cast, lit,
};
use ledgerlake_core::schema::decoded_type;

use super::assignment::parts;
use crate::engine::function::{Function, map_first};
use crate::engine::tree_walk::{Scope, columns, is_comparison, is_constant, project_as};

pub static UNSIGNED: Function = Function::strict(
    "ledgerlake_unsigned_zeros",
    |given, _| Ok(Field::clone(&given[0])),
    |call| map_first(call, without_signs),
);

/// Every zero in them, at any depth, as the positive one.
pub fn without_signs(values: &ArrayRef) -> Result<ArrayRef> {
    if !has_floats(values.data_type()) || values.data_type().is_floating() {
        return Ok(normalize_float_zero(values));
    }
    let data = values.to_data();
    let children = data.child_data().iter().map(|child| without_signs(&make_array(child.clone())));
    let children = children.map(|child| Ok(child?.to_data())).collect::<Result<_>>()?;
    Ok(make_array(data.into_builder().child_data(children).build()?))
}

fn has_floats(data_type: &DataType) -> bool {
    let data_type = decoded_type(data_type);
    data_type.is_floating() || parts(data_type).iter().any(|part| has_floats(part.data_type()))
}

fn hides_floats(value: &Expr, scope: &Scope) -> Result<bool> {
    scope.type_of(value).map(|data_type| data_type.is_nested() && has_floats(&data_type))
}

/// Whether it looks for equal items in a list.
fn searches(function: &str) -> bool {
    let verb = function.strip_prefix("array_").and_then(|rest| rest.split('_').next());
    matches!(verb, Some("has" | "position" | "positions" | "remove" | "replace"))
        || matches!(verb, Some("distinct" | "union" | "intersect" | "except"))
}

pub fn equate(expr: &mut Expr, scope: &Scope) -> Result<bool> {
    let compared: Vec<&mut Expr> = match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_comparison(*op) => {
            return unsigned_inside([&mut **left, right], scope);
        }
        Expr::Between(test) => {
            return unsigned_inside([&mut *test.expr, &mut test.low, &mut test.high], scope);
        }
        // One of constants is left for `list_both`, so that bounds can be held against it.
        Expr::InList(test)
            if !test.list.iter().all(is_constant)
                || is_constant(&test.expr)
                || hides_floats(&test.expr, scope)? =>
        {
            [&mut *test.expr].into_iter().chain(&mut test.list).collect()
        }
        Expr::Case(case) if case.expr.is_some() => {
            let tests = case.when_then_expr.iter_mut().map(|(test, _)| &mut **test);
            tests.chain(case.expr.as_deref_mut()).collect()
        }
        Expr::ScalarFunction(call) if call.name() == "nullif" => call.args.iter_mut().collect(),
        Expr::ScalarFunction(call) if searches(call.name()) => {
            call.args.iter_mut().take(2).collect()
        }
        Expr::AggregateFunction(call) => {
            let AggregateFunctionParams { args, distinct, order_by, .. } = &mut call.params;
            args.iter_mut().filter(|_| *distinct).chain(keys(order_by)).collect()
        }
        Expr::WindowFunction(call) => {
            let WindowFunctionParams { args, distinct, partition_by, order_by, .. } =
                &mut call.params;
            args.iter_mut()
                .filter(|_| *distinct)
                .chain(partition_by)
                .chain(keys(order_by))
                .collect()
        }
        _ => return Ok(false),
    };
    unsigned(compared, scope)
}

pub fn sort_together(step: &mut LogicalPlan, scope: &Scope) -> Result<bool> {
    match step {
        LogicalPlan::Sort(sort) => unsigned(keys(&mut sort.expr).collect(), scope),
        _ => Ok(false),
    }
}

/// The keys of joins and groups, where they are lists or structs.
pub fn group_together(step: &mut LogicalPlan, scope: &Scope) -> Result<bool> {
    let grouped: Vec<&mut Expr> = match step {
        LogicalPlan::Join(join) => {
            return unsigned_inside(
                join.on.iter_mut().flat_map(|(one, other)| [one, other]),
                scope,
            );
        }
        LogicalPlan::Distinct(Distinct::On(first)) => {
            let order = keys(first.sort_expr.as_deref_mut().unwrap_or_default());
            return unsigned_inside(first.on_expr.iter_mut().chain(order), scope);
        }
        LogicalPlan::Distinct(Distinct::All(rows)) => {
            let mut values = columns(scope.schema);
            let is_changed = unsigned_inside(&mut values, scope)?;
            if is_changed {
                *rows = Arc::new(project_as(LogicalPlan::clone(rows), values, scope.schema)?);
            }
            return Ok(is_changed);
        }
        LogicalPlan::Aggregate(totals) => totals.group_expr.iter_mut().flat_map(members).collect(),
        _ => return Ok(false),
    };
    let mut is_changed = false;
    for key in grouped {
        let (table, name) = key.qualified_name();
        if unsigned_inside([&mut *key], scope)? {
            (*key, is_changed) = (take(key).alias_qualified(table, name), true);
        }
    }
    Ok(is_changed)
}

fn members(key: &mut Expr) -> Vec<&mut Expr> {
    match key {
        Expr::GroupingSet(GroupingSet::Rollup(keys) | GroupingSet::Cube(keys)) => {
            keys.iter_mut().collect()
        }
        Expr::GroupingSet(GroupingSet::GroupingSets(sets)) => sets.iter_mut().flatten().collect(),
        key => vec![key],
    }
}

fn unsigned_inside<'a>(
    values: impl IntoIterator<Item = &'a mut Expr>,
    scope: &Scope,
) -> Result<bool> {
    let mut is_changed = false;
    for value in values {
        if hides_floats(value, scope)? {
            (*value, is_changed) = (UNSIGNED.call([take(value).unalias()]), true);
        }
    }
    Ok(is_changed)
}

fn keys(order: &mut [SortExpr]) -> impl Iterator<Item = &mut Expr> {
    order.iter_mut().map(|key| &mut key.expr)
}

/// Adding zero makes either zero positive.
fn unsigned(values: Vec<&mut Expr>, scope: &Scope) -> Result<bool> {
    let mut is_changed = false;
    for value in values {
        let data_type = scope.type_of(value)?;
        if data_type.is_floating() {
            let bare = take(value).unalias();
            *value = cast(bare, data_type.clone()) + lit(ScalarValue::new_zero(&data_type)?);
            is_changed = true;
        } else if data_type.is_nested() {
            is_changed |= unsigned_inside([value], scope)?;
        }
    }
    Ok(is_changed)
}

/// After the simplifier, which makes lists of its own. It would turn a short one into `OR`s.
pub fn list_both(expr: &mut Expr) -> bool {
    let Expr::InList(test) = expr else {
        return false;
    };
    let other_zero = |item: &Expr| match item.as_literal()? {
        ScalarValue::Float64(Some(zero @ 0.0)) => Some(lit(-zero)),
        ScalarValue::Float32(Some(zero @ 0.0)) => Some(lit(-zero)),
        _ => None,
    };
    let missing = test.list.iter().find_map(other_zero).filter(|zero| !test.list.contains(zero));
    missing.map(|zero| test.list.push(zero)).is_some()
}
