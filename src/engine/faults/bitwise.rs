//! The simplifier cancels `i ^ i` to zero, though it is null where `i` is.

use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

use crate::engine::function::OPAQUE;

pub fn keep_xor(expr: &mut Expr) -> bool {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::BitwiseXor, .. }) = expr else {
        return false;
    };
    OPAQUE.wrap(left);
    OPAQUE.wrap(expr);
    true
}
