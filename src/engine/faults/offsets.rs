//! An `OFFSET` without a `LIMIT` can lose the sort below it, or gain another. A sort with a limit
//! is never touched, so the offset gets one that no table reaches.

use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};

use crate::engine::tree_walk::without_casts;

/// Low enough that offsets can be added to it.
const ALL_ROWS: i64 = 1 << 62;

pub fn keep_order(step: &mut LogicalPlan) -> Result<bool> {
    let LogicalPlan::Limit(limit) = step else {
        return Ok(false);
    };
    let is_null = |fetch: &Expr| without_casts(fetch).as_literal().is_some_and(|it| it.is_null());
    let is_open = limit.skip.is_some() && limit.fetch.as_deref().is_none_or(is_null);
    if is_open {
        limit.fetch = Some(lit(ALL_ROWS).into());
    }
    Ok(is_open)
}

/// A statement's last step keeps its order. Without a limit its sort can spill.
pub fn release_last(mut plan: LogicalPlan) -> LogicalPlan {
    if let LogicalPlan::Limit(limit) = &mut plan {
        limit.fetch.take_if(|fetch| **fetch == lit(ALL_ROWS));
    }
    plan
}
