//! Beside one `count(DISTINCT x)`, a sum is rewritten as a sum of sums. That has more digits, of
//! which the steps above know nothing. A sum with a `FILTER` is left alone.

use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};

use crate::engine::tree_walk::{contains, each_expr, each_part};

pub fn keep_whole(step: &mut LogicalPlan) -> Result<bool> {
    let is_distinct =
        |part: &Expr| matches!(part, Expr::AggregateFunction(call) if call.params.distinct);
    if !matches!(step, LogicalPlan::Aggregate(totals)
        if totals.aggr_expr.iter().any(|total| contains(total, is_distinct)))
    {
        return Ok(false);
    }
    let add_filter = |part: &mut Expr| match part {
        Expr::AggregateFunction(call) if call.func.name() == "sum" && !call.params.distinct => {
            call.params.filter.get_or_insert_with(|| lit(true).into());
            Ok(true)
        }
        _ => Ok(false),
    };
    each_expr(step, |total| each_part(total, add_filter))
}
