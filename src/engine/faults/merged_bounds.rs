//! Pushing filters down merges the comparisons on one column, and takes `1 = a AND a = 1` for a
//! contradiction, and null for the least value. The simplifier mends both, but hasn't seen a filter
//! that has just come through a projection or out of a join.

use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, lit};

use crate::engine::tree_walk::{each_expr, each_part};

pub fn put_constants_last(step: &mut LogicalPlan) -> Result<bool> {
    if !matches!(step, LogicalPlan::Filter(_) | LogicalPlan::Join(_)) {
        return Ok(false);
    }
    each_expr(step, |condition| each_part(condition, |part| Ok(turn(part))))
}

fn turn(expr: &mut Expr) -> bool {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq};
    let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Eq | Lt | LtEq | Gt | GtEq), right }) = expr
    else {
        return false;
    };
    match (&**left, &**right) {
        (Expr::Literal(value, _), _) | (_, Expr::Literal(value, _)) if value.is_null() => {
            *expr = lit(ScalarValue::Boolean(None));
        }
        (Expr::Literal(..), Expr::Column(_)) => {
            std::mem::swap(left, right);
            *op = op.swap().unwrap_or(*op);
        }
        _ => return false,
    }
    true
}
