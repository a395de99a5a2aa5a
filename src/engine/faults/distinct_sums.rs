//! Beside one `count(DISTINCT x)`, a sum is rewritten as a sum of sums. That has more digits, of
//! which the steps above know nothing.

use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::engine::walk::contains;

pub fn has_no_sum(step: &LogicalPlan) -> bool {
    let is_sum = |part: &Expr| {
        matches!(part, Expr::AggregateFunction(call)
            if call.func.name() == "sum" && !call.params.distinct)
    };
    !matches!(step, LogicalPlan::Aggregate(totals)
        if totals.aggr_expr.iter().any(|total| contains(total, is_sum)))
}
