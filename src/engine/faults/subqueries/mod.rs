//! DataFusion turns subqueries into joins, and many come out wrong. `IN` is never null, `ANY`
//! mixes up two readings of one table, inner columns of one name are taken for one, and a correlated
//! subquery loses whatever it does with its rows as a whole, such as counting or numbering them.
//!
//! So we make those joins ourselves, and leave DataFusion only uncorrelated scalar subqueries.
//! `quantified` writes `IN`, `ANY` and `ALL` with `EXISTS`. `outer` joins a subquery whose filter can
//! be lifted out of it, and `domain` any other.

mod domain;
mod outer;
mod plans;
mod quantified;

use std::mem::take;
use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    Expr, Join, JoinType, LogicalPlan, LogicalPlanBuilder, SubqueryAlias,
};

#[cfg(feature = "cluster")]
pub use outer::ONLY_ROW;
pub use plans::{Names, is_correlated};

use crate::engine::tree_walk::{columns, contains, each_expr, project_as, refusal};
use outer::Outer;
use plans::{filtered, outer_columns};

fn needs_join(expr: &Expr) -> bool {
    contains(expr, |part| match part {
        Expr::Exists(_) | Expr::InSubquery(_) | Expr::SetComparison(_) => true,
        Expr::ScalarSubquery(query) => is_correlated(&query.subquery),
        _ => quantified::is_in_brackets(part),
    })
}

/// In SQL, such a total belongs to the outer query.
pub fn check_totals(step: &LogicalPlan) -> Result<()> {
    let is_outer = |total: &Expr| total.contains_outer() && !total.any_column_refs();
    if matches!(step, LogicalPlan::Aggregate(totals) if totals.aggr_expr.iter().any(is_outer)) {
        let what = "an aggregate of only outer columns, in a subquery,";
        return Err(refusal(what, "write it in the outer query"));
    }
    Ok(())
}

/// The subqueries in `step`'s own have been through this already.
pub fn into_joins(step: &mut LogicalPlan, names: &mut Names) -> Result<bool> {
    let schema = step.schema().clone();
    let is_lateral = match step {
        LogicalPlan::Join(join) => join_lateral(join, names)?,
        _ => false,
    };
    let stop_at = |expr: &Expr| match needs_join(expr) {
        true => Ok(TreeNodeRecursion::Stop),
        false => Ok(TreeNodeRecursion::Continue),
    };
    let has_subquery = step.apply_expressions(stop_at)? == TreeNodeRecursion::Stop;
    if !has_subquery && !is_lateral {
        return Ok(false);
    }
    let rewritten = match take(step) {
        lateral if !has_subquery => lateral.recompute_schema()?,
        LogicalPlan::Filter(filter) => {
            in_filter(Arc::unwrap_or_clone(filter.input), filter.predicate, names)?
        }
        LogicalPlan::Join(join) => in_join(join, names)?,
        other => in_values(other, names)?,
    };
    *step = match rewritten.schema().fields().len() == schema.fields().len() {
        true => rewritten,
        false => project_as(rewritten, columns(&schema), &schema)?,
    };
    Ok(true)
}

fn in_filter(rows: LogicalPlan, condition: Expr, names: &mut Names) -> Result<LogicalPlan> {
    let (nested, plain): (Vec<_>, _) =
        split_conjunction_owned(condition).into_iter().partition(needs_join);
    let (mut outer, mut rest) = (Outer::new(filtered(rows, plain)?, names), Vec::new());
    for demand in nested {
        rest.extend(outer.demand(demand)?);
    }
    filtered(outer.rows, rest)
}

fn in_values(mut step: LogicalPlan, names: &mut Names) -> Result<LogicalPlan> {
    let input = match step.inputs()[..] {
        [only] => only.clone(),
        _ => LogicalPlanBuilder::empty(true).build()?,
    };
    let mut outer = Outer::new(input, names);
    each_expr(&mut step, |expr| outer.replace_subqueries(expr))?;
    if step.inputs().len() != 1 && !outer.rows.schema().fields().is_empty() {
        return Err(refusal("IN, ANY or ALL with a subquery in VALUES", "write SELECT instead"));
    }
    step.map_children(|_| Ok(Transformed::yes(outer.rows.clone())))?.data.recompute_schema()
}

fn in_join(mut join: Join, names: &mut Names) -> Result<LogicalPlan> {
    let conditions = join.filter.take().into_iter().flat_map(split_conjunction_owned);
    let (nested, mut on): (Vec<_>, Vec<_>) = conditions.partition(needs_join);
    if join.join_type == JoinType::Inner {
        join.filter = conjunction(on);
        let rows = LogicalPlan::Join(join).recompute_schema()?;
        return in_filter(rows, conjunction(nested).unwrap_or_default(), names);
    }
    for condition in nested {
        // Each subquery is worked out on the side whose columns it needs.
        let replaced = condition.transform_down(|mut part| {
            let sides = [&join.left, &join.right].map(|side| reads(&part, side.schema()));
            let side = match sides {
                _ if !needs_join(&part) => return Ok(Transformed::no(part)),
                [_, false] => &mut join.left,
                [false, true] => &mut join.right,
                [true, true] if quantified::is_subquery(&part) => {
                    let what = "a subquery on both sides of an outer join, in its ON,";
                    return Err(refusal(what, "join its table instead"));
                }
                [true, true] => return Ok(Transformed::no(part)),
            };
            let mut outer = Outer::new(LogicalPlan::clone(side), names);
            outer.replace_subqueries(&mut part)?;
            *side = outer.rows.into();
            Ok(Transformed::yes(part))
        });
        on.push(replaced?.data);
    }
    join.filter = conjunction(on);
    LogicalPlan::Join(join).recompute_schema()
}

fn reads(expr: &Expr, schema: &DFSchema) -> bool {
    contains(expr, |part| match part {
        Expr::Column(column) => schema.has_column(column),
        _ => quantified::query_of(part).is_some_and(|rows| !outer_columns(rows, schema).is_empty()),
    })
}

fn join_lateral(join: &mut Join, names: &mut Names) -> Result<bool> {
    let (inner, alias) = match &*join.right {
        LogicalPlan::SubqueryAlias(named) => (&*named.input, Some(named.alias.clone())),
        other => (other, None),
    };
    let LogicalPlan::Subquery(lateral) = inner else {
        return Ok(false);
    };
    let mut rows = LogicalPlan::clone(&lateral.subquery);
    if let Some(alias) = alias {
        rows = LogicalPlan::SubqueryAlias(SubqueryAlias::try_new(rows.into(), alias)?);
    }
    let (rows, keys) = domain::for_each_outer_row(&join.left, rows, &[], names)?;
    let same = keys.into_iter().map(|(inner, outer)| domain::same(inner, outer.into()));
    join.filter = conjunction(join.filter.take().into_iter().chain(same));
    join.right = rows.into();
    Ok(true)
}
