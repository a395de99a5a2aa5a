//! The parser reads `a IS DISTINCT FROM b OR c` as `a IS DISTINCT FROM (b OR c)`.

use datafusion::error::Result;
use datafusion::logical_expr::{self, BinaryExpr, Operator};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, Expr, UnaryOperator};

use crate::engine::ast::{cast_to, taken};
use crate::engine::tree_walk::refusal;

/// The last operand, if something that binds less tightly can have got into it, and whether
/// `AND` is such a thing.
fn last_operand(expr: &mut Expr) -> Option<(&mut Expr, bool)> {
    match expr {
        Expr::IsDistinctFrom(_, last) | Expr::IsNotDistinctFrom(_, last) => Some((last, true)),
        Expr::UnaryOp { op: UnaryOperator::Not, expr } => Some((expr, true)),
        Expr::BinaryOp { op: BinaryOperator::And, right, .. } => Some((right, false)),
        _ => None,
    }
}

/// From the leaves up, so that the `OR` rises past each operator that binds more tightly.
pub fn reassociate(expr: &mut Expr) {
    let is_comparison = matches!(expr, Expr::IsDistinctFrom(..) | Expr::IsNotDistinctFrom(..));
    let Some((last, and_is_looser)) = last_operand(expr) else { return };
    let is_looser = |expr: &Expr| match expr {
        Expr::BinaryOp { op: BinaryOperator::And, .. } => and_is_looser,
        _ => matches!(expr, Expr::BinaryOp { op: BinaryOperator::Or, .. }),
    };
    let mut chain = taken(last);
    let mut first = &mut chain;
    while is_looser(first) {
        let Expr::BinaryOp { left, .. } = first else { return };
        first = left;
    }
    *last = taken(first);
    let mut inside = &*last;
    while let Expr::Nested(inner) = inside {
        inside = inner;
    }
    // Tells `check` that the brackets were written.
    if is_comparison && is_looser(inside) {
        *last = cast_to(taken(last), ast::DataType::Boolean);
    }
    *first = taken(expr);
    *expr = chain;
}

/// Without our parser, there is no telling what was meant.
pub fn check(expr: &logical_expr::Expr) -> Result<()> {
    use logical_expr::Expr::BinaryExpr as Binary;
    if let Binary(BinaryExpr { op, right, .. }) = expr
        && matches!(op, Operator::IsDistinctFrom | Operator::IsNotDistinctFrom)
        && let Binary(BinaryExpr { op: next @ (Operator::And | Operator::Or), .. }) = &**right
    {
        return Err(refusal(format_args!("{op} before {next}"), "put the comparison in brackets"));
    }
    Ok(())
}
