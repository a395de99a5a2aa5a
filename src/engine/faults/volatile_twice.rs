//! A CTE is run again wherever it is named, and `BETWEEN` works out its value twice. With
//! `random()` inside, the two runs disagree.

use std::collections::HashSet;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::constant_keys::VARIES;
use super::lost_filters::EACH_ROW;
use crate::engine::tree_walk::{plan_contains, refusal};

pub const WAY: &str = "keep its rows with CREATE TEMPORARY TABLE first";

pub fn is_volatile(plan: &LogicalPlan) -> bool {
    // Ours only pass for volatile.
    plan_contains(plan, |part| {
        part.is_volatile_node() && !EACH_ROW.is_called_by(part) && !VARIES.is_called_by(part)
    })
}

pub fn check(plan: &LogicalPlan) -> Result<()> {
    if !is_volatile(plan) {
        return Ok(());
    }
    if plan_contains(plan, |part| matches!(part, Expr::Between(range) if range.expr.is_volatile()))
    {
        return Err(refusal("BETWEEN on a volatile function", "select its value in a subquery"));
    }
    let mut seen = HashSet::new();
    plan.apply_with_subqueries(|step| {
        if let LogicalPlan::SubqueryAlias(named) = step
            && is_volatile(step)
            && !seen.insert(step.display_indent().to_string())
        {
            let what = format!("reading {} twice, with a volatile function in it,", named.alias);
            return Err(refusal(what, WAY));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(())
}
