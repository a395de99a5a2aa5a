//! Keeps DataFusion from simplifying a condition in ways that forget about null.
//!
//! It merges lists of one column, so that `x NOT IN (1) OR x NOT IN (2)` becomes `true`. In a
//! query that is a wrong row, but in an edit a lost one. So the operands of `AND` and `OR` go
//! through a function that does nothing, and that the simplifier can't see through.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, Operator, Volatility, create_udf, lit,
};

/// No function of the embedder's is likely to have it.
const NAME: &str = "ledgerlake exactly";

fn shield(operand: Expr) -> Expr {
    let same = Arc::new(|operands: &[ColumnarValue]| Ok(operands[0].clone()));
    let function =
        create_udf(NAME, vec![DataType::Boolean], DataType::Boolean, Volatility::Immutable, same);
    function.call(vec![operand])
}

fn is_connective(expr: &Expr) -> bool {
    matches!(expr, Expr::BinaryExpr(BinaryExpr { op: Operator::And | Operator::Or, .. }))
}

/// For an expression whose value counts, null included.
pub fn exact_value(value: Expr) -> Result<Expr> {
    let operand =
        |part: Expr| Ok(Transformed::yes(if is_connective(&part) { part } else { shield(part) }));
    let shielded = value.transform_up(|part| match is_connective(&part) {
        true => part.map_children(operand),
        false => Ok(Transformed::no(part)),
    });
    shielded.data()
}

/// For a condition that only has to be true. What it demands outright stays in sight, for joins.
pub fn exact_filter(filter: Expr) -> Result<Expr> {
    let demand = |demand: Expr| {
        let has_list = demand.exists(|part| Ok(matches!(part, Expr::InList(_))))?;
        exact_value(demand).map(|demand| if has_list { shield(demand) } else { demand })
    };
    let demands: Result<Vec<_>> = split_conjunction_owned(filter).into_iter().map(demand).collect();
    Ok(conjunction(demands?).unwrap_or(lit(true)))
}

/// The filter as bounds can be held against it, once it is past the simplifier.
pub(super) fn unshielded(filter: &Expr) -> Result<Expr> {
    let bare = filter.clone().transform_up(|part| match part {
        Expr::ScalarFunction(mut call) if call.name() == NAME && call.args.len() == 1 => {
            Ok(Transformed::yes(call.args.remove(0)))
        }
        other => Ok(Transformed::no(other)),
    });
    bare.data()
}
