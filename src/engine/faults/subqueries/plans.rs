//! The small plans and questions that the rewrites of subqueries share.

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, DFSchema};
use datafusion::error::Result;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, Filter, JoinType, LogicalPlan, LogicalPlanBuilder};

/// For the tables and columns that the joins add.
#[derive(Default)]
pub struct Names(usize);

impl Names {
    pub fn next(&mut self) -> String {
        self.0 += 1;
        format!("__subquery_{}", self.0)
    }
}

pub fn is_correlated(plan: &LogicalPlan) -> bool {
    matches!(plan.exists(|step| Ok(step.contains_outer_reference())), Ok(true))
}

/// Those of `schema` that `plan` refers to from inside.
pub fn outer_columns(plan: &LogicalPlan, schema: &DFSchema) -> Vec<Column> {
    let column = |reference| match reference {
        Expr::OuterReferenceColumn(_, column) if schema.has_column(&column) => Some(column),
        _ => None,
    };
    let mut found = Vec::from_iter(plan.all_out_ref_exprs().into_iter().filter_map(column));
    found.sort();
    found.dedup();
    found
}

pub fn filtered(
    rows: LogicalPlan,
    conditions: impl IntoIterator<Item = Expr>,
) -> Result<LogicalPlan> {
    match conjunction(conditions) {
        Some(condition) => Filter::try_new(condition, rows.into()).map(LogicalPlan::Filter),
        None => Ok(rows),
    }
}

pub fn joined(
    left: LogicalPlan,
    kind: JoinType,
    right: LogicalPlan,
    on: Vec<Expr>,
) -> Result<LogicalPlan> {
    let always = on.is_empty().then(|| datafusion::prelude::lit(true));
    LogicalPlanBuilder::from(left).join_on(right, kind, on.into_iter().chain(always))?.build()
}
