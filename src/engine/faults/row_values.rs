//! `(a, b) = (1, 2)` is compared as two structs, in which null equals null and differs from the
//! rest. And `x = ANY(list)` is false, not null, if the list has a null in place of `x`.

use std::mem::take;

use datafusion::error::Result;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, binary_expr, when};
use datafusion::sql::sqlparser::ast;

use crate::engine::ast::taken;

/// A longer list is still looked up by hash, for the rows that have no null.
const SHORT_LIST: usize = 16;

fn cells(row: &Expr) -> Option<&[Expr]> {
    match row {
        Expr::ScalarFunction(call) if call.name() == "struct" => Some(&call.args),
        _ => None,
    }
}

fn compared(left: &Expr, op: Operator, right: &Expr) -> Option<Expr> {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let (left, right) = cells(left).zip(cells(right)).filter(|(a, b)| a.len() == b.len())?;
    let mut pairs = left.iter().cloned().zip(right.iter().cloned()).rev();
    let last = pairs.next().map(|(left, right)| binary_expr(left, op, right))?;
    pairs.try_fold(last, |rest, (left, right)| match op {
        Eq => Some(left.eq(right).and(rest)),
        NotEq => Some(left.not_eq(right).or(rest)),
        Lt | LtEq => Some(left.clone().lt(right.clone()).or(left.eq(right).and(rest))),
        Gt | GtEq => Some(left.clone().gt(right.clone()).or(left.eq(right).and(rest))),
        _ => None,
    })
}

/// As a balanced tree, since a long chain would fill the stack.
fn equals_any(row: &Expr, list: &[Expr]) -> Option<Expr> {
    match list {
        [] => None,
        [only] => compared(row, Operator::Eq, only),
        _ => {
            let (first, second) = list.split_at(list.len() / 2);
            Some(equals_any(row, first)?.or(equals_any(row, second)?))
        }
    }
}

pub fn compare_cells(expr: &mut Expr) -> Result<bool> {
    let exact = match &*expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => compared(left, *op, right),
        Expr::InList(test) => {
            equals_any(&test.expr, &test.list).map(|any| if test.negated { !any } else { any })
        }
        _ => None,
    };
    let Some(exact) = exact else {
        return Ok(false);
    };
    let is_plain = |cell: &Expr| {
        cell.as_literal().is_some_and(|value| {
            !value.is_null() && (value.data_type().is_integer() || value.data_type().is_string())
        })
    };
    *expr = match &*expr {
        Expr::InList(test)
            if test.list.len() > SHORT_LIST
                && test.list.iter().filter_map(cells).flatten().all(is_plain) =>
        {
            let nulls = cells(&test.expr).into_iter().flatten().cloned().map(Expr::is_null);
            when(nulls.reduce(Expr::or).unwrap_or_default(), exact).otherwise(take(expr))?
        }
        _ => exact,
    };
    Ok(true)
}

/// `IN` and `ALL` are planned rightly. A parameter stays, so that bounds can be held against it.
pub fn replace_any(expr: &mut ast::Expr) {
    let ast::Expr::AnyOp { left, compare_op: ast::BinaryOperator::Eq, right, .. } = expr else {
        return;
    };
    *expr = match &mut **right {
        ast::Expr::Subquery(_) | ast::Expr::Value(_) => return,
        ast::Expr::Array(list) if !list.elem.is_empty() => ast::Expr::InList {
            expr: taken(left).into(),
            list: take(&mut list.elem),
            negated: false,
        },
        _ => {
            let (left, right) = (taken(left).into(), taken(right).into());
            let all = ast::Expr::AllOp { left, compare_op: ast::BinaryOperator::NotEq, right };
            ast::Expr::UnaryOp { op: ast::UnaryOperator::Not, expr: all.into() }
        }
    };
}
