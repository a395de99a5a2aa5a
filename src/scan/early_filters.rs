//! Chooses the filters that are applied while rows are decoded.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, Operator};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{
    self as physical, Column, InListExpr, IsNotNullExpr, IsNullExpr, Literal, NotExpr,
};

use crate::engine::contains;

/// Beside such a filter, none is applied early. DataFusion keeps the right side of an `AND` from the
/// rows that fail its left only where few pass, so dropping rows first could bring an error.
pub fn may_fail(filter: &Expr) -> bool {
    use Expr::*;
    let is_safe = |part: &Expr| match part {
        BinaryExpr(it) => compares(it.op),
        Column(_) | Literal(..) | InList(_) | Between(_) | Not(_) | IsNull(_) | IsNotNull(_) => {
            true
        }
        _ => false,
    };
    contains(filter, |part| !is_safe(part))
}

fn compares(op: Operator) -> bool {
    use Operator::{And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or};
    matches!(op, And | Or | Eq | NotEq | Lt | LtEq | Gt | GtEq)
}

/// Those of the filters that may be applied while decoding, with the lookups first.
///
/// None can fail, so it doesn't matter which rows it meets. The filter above the scan stays, so only
/// rows that it would drop are left out.
pub fn early_filters(mut filters: Vec<Arc<dyn PhysicalExpr>>) -> Vec<Arc<dyn PhysicalExpr>> {
    use Operator::{Eq, Or};
    let operator =
        |node: &Arc<dyn PhysicalExpr>| node.downcast_ref().map(physical::BinaryExpr::op).copied();
    let is_plain = |node: &Arc<dyn PhysicalExpr>| {
        operator(node).is_some_and(compares)
            || node.is::<Column>()
            || node.is::<Literal>()
            || node.is::<InListExpr>()
            || node.is::<IsNullExpr>()
            || node.is::<IsNotNullExpr>()
            || node.is::<NotExpr>()
    };
    filters.retain(|filter| matches!(filter.exists(|node| Ok(!is_plain(node))), Ok(false)));
    filters.sort_by_key(|it| !(matches!(operator(it), Some(Eq | Or)) || it.is::<InListExpr>()));
    filters
}
