//! `=` takes -0.0 for 0.0, but lists, sorts, windows, `CASE x WHEN`, `nullif` and
//! `count(DISTINCT x)` tell them apart.

use std::mem::take;

use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::expr::{AggregateFunctionParams, WindowFunctionParams};
use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr, cast, lit};

use crate::engine::walk::{Scope, is_constant};

pub fn equate(expr: &mut Expr, scope: &Scope) -> Result<bool> {
    let compared: Vec<&mut Expr> = match expr {
        // One of constants is left for `list_both`, so that bounds can be held against it.
        Expr::InList(test) if !test.list.iter().all(is_constant) || is_constant(&test.expr) => {
            [&mut *test.expr].into_iter().chain(&mut test.list).collect()
        }
        Expr::Case(case) if case.expr.is_some() => {
            let tests = case.when_then_expr.iter_mut().map(|(test, _)| &mut **test);
            tests.chain(case.expr.as_deref_mut()).collect()
        }
        Expr::ScalarFunction(call) if call.name() == "nullif" => call.args.iter_mut().collect(),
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
