//! `EXCEPT ALL` and `INTERSECT ALL` don't count: one row on the right matches all its copies on the
//! left. Here the copies are numbered on both sides, and the numbers must match too.
//!
//! And to sort a set operation by a column that it lacks, that column is added to some of its terms.

use std::mem::take;
use std::sync::Arc;

use datafusion::common::NullEquality;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{
    Distinct, Expr, ExprFunctionExt, Join, JoinType, LogicalPlan, Window,
};
use datafusion::prelude::ident;

use crate::engine::tree_walk::{columns, project_as, refusal};

fn is_set_operation(join: &Join) -> bool {
    matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
        && join.null_equality == NullEquality::NullEqualsNull
        && join.filter.is_none()
}

pub fn check_order(plan: &LogicalPlan) -> Result<()> {
    let width = |step: &LogicalPlan| step.schema().fields().len();
    let mut is_sorted = false;
    plan.apply_with_subqueries(|step| {
        is_sorted |= matches!(step, LogicalPlan::Sort(_));
        let is_widened = match step {
            LogicalPlan::Union(union) => union.inputs.iter().any(|term| width(term) != width(step)),
            LogicalPlan::Join(join) => is_set_operation(join) && join.on.len() != width(step),
            _ => false,
        };
        if is_sorted && is_widened {
            let what = "sorting a UNION, EXCEPT or INTERSECT by a column that its result lacks";
            return Err(refusal(what, "use the names of its first SELECT"));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(())
}

pub fn count_repeats(step: &mut LogicalPlan) -> Result<bool> {
    let LogicalPlan::Join(join) = step else {
        return Ok(false);
    };
    let width = join.left.schema().fields().len();
    if !is_set_operation(join)
        || join.on.len() != width
        || matches!(*join.left, LogicalPlan::Distinct(Distinct::All(_)))
    {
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
