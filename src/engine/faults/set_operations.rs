//! `EXCEPT ALL` and `INTERSECT ALL` don't count: one row on the right matches all its copies on the
//! left. Here the copies are numbered on both sides, and the numbers must match too.

use std::mem::take;
use std::sync::Arc;

use datafusion::common::NullEquality;
use datafusion::error::Result;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{Distinct, Expr, ExprFunctionExt, JoinType, LogicalPlan, Window};
use datafusion::prelude::ident;

use crate::engine::tree_walk::{columns, project_as};

pub fn count_repeats(step: &mut LogicalPlan) -> Result<bool> {
    let LogicalPlan::Join(join) = step else {
        return Ok(false);
    };
    let width = join.left.schema().fields().len();
    let is_set_operation = matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
        && join.null_equality == NullEquality::NullEqualsNull
        && join.filter.is_none()
        && join.on.len() == width;
    if !is_set_operation || matches!(*join.left, LogicalPlan::Distinct(Distinct::All(_))) {
        return Ok(false);
    }
    // With the width in them, they are new even if the plan has been here before.
    let names = ["left", "right"].map(|side| format!("__{side}_copy_{width}"));
    let numbered = |rows: &Arc<LogicalPlan>, keys: Vec<Expr>, name: &String| -> Result<_> {
        let number = row_number().partition_by(keys).build()?.alias(name);
        Ok(Arc::new(LogicalPlan::Window(Window::try_new(vec![number], rows.clone())?)))
    };
    let (left_keys, right_keys) = join.on.iter().cloned().unzip();
    join.left = numbered(&join.left, left_keys, &names[0])?;
    join.right = numbered(&join.right, right_keys, &names[1])?;
    join.on.push(names.map(ident).into());
    let schema = join.schema.clone();
    *step = project_as(take(step).recompute_schema()?, columns(&schema), &schema)?;
    Ok(true)
}
