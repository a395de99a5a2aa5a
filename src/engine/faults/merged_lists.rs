//! The simplifier merges the lists of one column as if they were sets of distinct constants, and the
//! column never null: `x NOT IN (1) OR x NOT IN (2)` becomes true. It also makes such lists, out of
//! `x = 1 OR x = 2`. So it doesn't get to see what `AND` and `OR` join, except where that is safe.

use std::mem::take;

use datafusion::error::Result;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator};

use crate::engine::function::VEIL;
use crate::engine::tree_walk::{contains, each_expr, each_part, without_casts};

pub fn veil(step: &mut LogicalPlan) -> Result<bool> {
    match step {
        LogicalPlan::Filter(_) | LogicalPlan::TableScan(_) => each_expr(step, veil_demands),
        LogicalPlan::Join(join) => {
            let mut is_changed = join.filter.as_mut().map_or(Ok(false), veil_demands)?;
            for (left, right) in &mut join.on {
                is_changed |= veil_operands(left)? | veil_operands(right)?;
            }
            Ok(is_changed)
        }
        _ => each_expr(step, veil_operands),
    }
}

fn is_connective(expr: &Expr) -> bool {
    matches!(expr, Expr::BinaryExpr(BinaryExpr { op: Operator::And | Operator::Or, .. }))
}

fn veil_one(operand: &mut Expr) -> bool {
    let is_plain = matches!(operand, Expr::Column(_) | Expr::Literal(..));
    let is_veiled = !is_plain && !is_connective(operand);
    if is_veiled {
        VEIL.wrap(operand);
    }
    is_veiled
}

fn veil_operands(value: &mut Expr) -> Result<bool> {
    each_part(value, |part| {
        Ok(match part {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::And | Operator::Or, right }) => {
                veil_one(left) | veil_one(right)
            }
            // These may become operands of `AND`.
            Expr::Case(case) if case.expr.is_none() => {
                case.when_then_expr.iter_mut().fold(false, |any, (test, _)| veil_one(test) | any)
            }
            _ => false,
        })
    })
}

/// A condition only has to be true, so it may well be false where it should be null.
fn veil_demands(condition: &mut Expr) -> Result<bool> {
    let (mut open, mut is_changed) = (vec![condition], false);
    while let Some(demand) = open.pop() {
        if let Expr::BinaryExpr(BinaryExpr { op: Operator::And, .. }) = demand {
            if let Expr::BinaryExpr(BinaryExpr { left, right, .. }) = demand {
                open.extend([&mut **left, right]);
            }
        } else if !merges_soundly(demand) {
            veil_operands(demand)?;
            *demand = VEIL.call([take(demand)]);
            is_changed = true;
        }
    }
    Ok(is_changed)
}

fn merges_soundly(demand: &Expr) -> bool {
    let has_list = |expr: &Expr| {
        contains(expr, |part| match part {
            Expr::ScalarFunction(call) => call.name() == "array_has",
            _ => is_connective(part) || matches!(part, Expr::InList(_) | Expr::Case(_)),
        })
    };
    let is_value = |item: &Expr| without_casts(item).as_literal().is_some_and(|it| !it.is_null());
    // As members of a set, the two zeros differ.
    let is_float = |part: &Expr| match part {
        Expr::Literal(value, _) => value.data_type().is_floating(),
        _ => matches!(part, Expr::Cast(cast) if cast.field.data_type().is_floating()),
    };
    if has_list(demand) && contains(demand, is_float) {
        return false;
    }
    let mut open = vec![demand];
    while let Some(part) = open.pop() {
        match part {
            Expr::BinaryExpr(BinaryExpr { left, right, .. }) if is_connective(part) => {
                open.extend([&**left, right]);
            }
            Expr::InList(test) if test.negated && is_connective(demand) => return false,
            Expr::InList(test) if test.list.iter().all(is_value) && !has_list(&test.expr) => {}
            _ if has_list(part) => return false,
            _ => {}
        }
    }
    true
}
