//! Runs a correlated subquery for all outer rows at once, as in Neumann and Kemper, "Unnesting
//! Arbitrary Queries". The distinct values of the outer columns, its domain, are joined to its
//! tables. Each step above then carries them as its last columns, and works on each value apart.

use std::mem::take;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema};
use datafusion::error::Result;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::utils::{conjunction, find_out_reference_exprs};
use datafusion::logical_expr::{
    Aggregate, Distinct, Expr, ExprFunctionExt, ExprSchemable, Join, JoinType, Limit, LogicalPlan,
    LogicalPlanBuilder, Operator, Projection, Union, Window, WindowFrame, binary_expr, lit, when,
};
use datafusion::prelude::ident;

use super::plans::{Names, filtered, joined, outer_columns};
use crate::engine::faults::volatile_twice::{WAY, is_volatile};
use crate::engine::tree_walk::{columns, each_expr, each_part, project_as, refusal};

/// Each column of the domain, and the outer column whose values it has.
type Keys = Vec<(Expr, Column)>;

pub fn same(left: Expr, right: Expr) -> Expr {
    binary_expr(left, Operator::IsNotDistinctFrom, right)
}

pub fn outer_columns_of(values: &[Expr], schema: &DFSchema) -> Vec<Column> {
    let column = |reference| match reference {
        Expr::OuterReferenceColumn(_, column) if schema.has_column(&column) => Some(column),
        _ => None,
    };
    values.iter().flat_map(find_out_reference_exprs).filter_map(column).collect()
}

/// Makes it read the domain in place of the outer row.
pub fn bind(expr: &mut Expr, keys: &Keys) -> Result<bool> {
    each_part(expr, |part| {
        let Expr::OuterReferenceColumn(_, column) = part else {
            return Ok(false);
        };
        let key = keys.iter().find(|(_, outer)| outer == column);
        Ok(key.map(|(inner, _)| *part = inner.clone()).is_some())
    })
}

/// `joined` is `total` after an outer join. Over no rows, a count isn't null.
pub fn or_default(joined: Expr, total: &Expr, rows: &DFSchema) -> Result<Expr> {
    let Expr::AggregateFunction(call) = total.clone().unalias_nested().data else {
        return Ok(joined);
    };
    match call.func.default_value(&total.get_type(rows)?)? {
        default if default.is_null() => Ok(joined),
        default => when(joined.clone().is_null(), lit(default)).otherwise(joined),
    }
}

/// `values` are worked out over its rows afterwards, and may need more outer columns.
pub fn for_each_outer_row(
    outer: &LogicalPlan,
    query: LogicalPlan,
    values: &[Expr],
    names: &mut Names,
) -> Result<(LogicalPlan, Keys)> {
    let mut needed = outer_columns(&query, outer.schema());
    needed.extend(outer_columns_of(values, outer.schema()));
    needed.sort();
    needed.dedup();
    if needed.is_empty() {
        return Ok((query, Vec::new()));
    }
    if may_differ_next_time(outer, &needed)? {
        let what = "this correlated subquery, over rows that could differ if they were read twice,";
        return Err(refusal(what, WAY));
    }
    let name = names.next();
    let named =
        (0..).zip(&needed).map(|(at, it)| Expr::from(it.clone()).alias(format!("{name}_{at}")));
    let rows = LogicalPlanBuilder::from(outer.clone()).project(named)?.distinct()?.build()?;
    let domain = Domain { rows, outer: outer.schema(), needed };
    let query = domain.push_into(query, names)?;
    let keys = domain.keys(&query);
    Ok((query, keys))
}

fn may_differ_next_time(outer: &LogicalPlan, needed: &[Column]) -> Result<bool> {
    let is_float = |column: &Column| {
        Expr::from(column.clone()).get_type(outer.schema()).is_ok_and(|it| it.is_floating())
    };
    let picks_or_sums = |step: &LogicalPlan| {
        Ok(match step {
            LogicalPlan::Limit(_) | LogicalPlan::Distinct(Distinct::On(_)) => true,
            LogicalPlan::Window(_) => true,
            // Floats add up differently in another order.
            LogicalPlan::Aggregate(totals) => {
                !totals.aggr_expr.is_empty() && needed.iter().any(is_float)
            }
            _ => false,
        })
    };
    Ok(is_volatile(outer) || outer.exists(picks_or_sums)?)
}

struct Domain<'a> {
    rows: LogicalPlan,
    outer: &'a DFSchema,
    needed: Vec<Column>,
}

impl Domain<'_> {
    fn columns(&self, carrier: &LogicalPlan) -> Vec<Expr> {
        let mut all = columns(carrier.schema());
        all.split_off(all.len() - self.needed.len())
    }

    fn keys(&self, carrier: &LogicalPlan) -> Keys {
        self.columns(carrier).into_iter().zip(self.needed.iter().cloned()).collect()
    }

    fn is_needed_by(&self, plan: &LogicalPlan) -> bool {
        !outer_columns(plan, self.outer).is_empty()
    }

    /// `values` under the names of `like`, and then `carried` as the domain.
    fn select(
        &self,
        rows: LogicalPlan,
        (values, like): (Vec<Expr>, &DFSchema),
        carried: Vec<Expr>,
    ) -> Result<LogicalPlan> {
        project_as(rows, [values, carried].concat(), &like.join(self.rows.schema())?)
    }

    fn push_into(&self, mut step: LogicalPlan, names: &mut Names) -> Result<LogicalPlan> {
        let schema = step.schema().clone();
        match step {
            _ if !self.is_needed_by(&step) => {
                return LogicalPlanBuilder::from(step).cross_join(self.rows.clone())?.build();
            }
            LogicalPlan::Join(join) => return self.join(join, names),
            LogicalPlan::Limit(limit) => return self.limit(limit, names),
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => {
                return self.push_into(Arc::unwrap_or_clone(sort.input), names);
            }
            LogicalPlan::Union(union) => {
                let push = |rows| self.push_into(Arc::unwrap_or_clone(rows), names).map(Arc::new);
                let inputs = union.inputs.into_iter().map(push).collect::<Result<_>>()?;
                return Union::try_new_with_loose_types(inputs).map(LogicalPlan::Union);
            }
            LogicalPlan::Aggregate(ref groups)
                if !groups.group_expr.iter().any(|key| matches!(key, Expr::GroupingSet(_))) => {}
            LogicalPlan::Filter(_) | LogicalPlan::Projection(_) | LogicalPlan::Window(_) => {}
            LogicalPlan::SubqueryAlias(_) | LogicalPlan::Unnest(_) => {}
            LogicalPlan::Distinct(Distinct::All(_)) => {}
            _ => {
                let what = "a correlated subquery with VALUES, DISTINCT ON, ROLLUP or recursion";
                return Err(refusal(what, "join its table instead"));
            }
        }
        let input = self.push_into(step.inputs()[0].clone(), names)?;
        let (keys, mut carried) = (self.keys(&input), self.columns(&input));
        each_expr(&mut step, |expr| bind(expr, &keys))?;
        step = step.map_children(|_| Ok(Transformed::yes(input.clone())))?.data;
        match &mut step {
            LogicalPlan::Projection(selected) => {
                return self.select(input, (take(&mut selected.expr), &schema), carried);
            }
            LogicalPlan::Aggregate(whole) if whole.group_expr.is_empty() => {
                return self.totals(whole, &schema, carried, names);
            }
            LogicalPlan::Aggregate(groups) => groups.group_expr.extend(carried.clone()),
            LogicalPlan::Window(_) => {
                let apart = |part: &mut Expr| {
                    let Expr::WindowFunction(call) = part else { return Ok(false) };
                    call.params.partition_by.extend(carried.clone());
                    Ok(true)
                };
                each_expr(&mut step, |expr| each_part(expr, apart))?;
            }
            _ => {}
        }
        let step = step.recompute_schema()?;
        if matches!(step, LogicalPlan::SubqueryAlias(_)) {
            carried = self.columns(&step);
        }
        self.select(step, (columns(&schema), &schema), carried)
    }

    /// A copy of the domain's columns under other names, so that two can meet in a join.
    fn renamed(&self, rows: LogicalPlan, names: &mut Names) -> Result<(LogicalPlan, Vec<Expr>)> {
        let (name, mut values) = (names.next(), columns(rows.schema()));
        let new = Vec::from_iter((0..self.needed.len()).map(|at| format!("{name}_{at}")));
        for (value, name) in values.iter_mut().rev().zip(new.iter().rev()) {
            *value = take(value).alias(name);
        }
        let rows = LogicalPlan::Projection(Projection::try_new(values, rows.into())?);
        Ok((rows, new.into_iter().map(ident).collect()))
    }

    /// Without groups there is a row for each value of the domain, even if it has no rows.
    fn totals(
        &self,
        whole: &Aggregate,
        schema: &DFSchema,
        carried: Vec<Expr>,
        names: &mut Names,
    ) -> Result<LogicalPlan> {
        let grouped =
            Aggregate::try_new(whole.input.clone(), carried.clone(), whole.aggr_expr.clone())?;
        let grouped =
            self.select(LogicalPlan::Aggregate(grouped), (columns(schema), schema), carried)?;
        let ((grouped, theirs), ours) = (self.renamed(grouped, names)?, self.columns(&self.rows));
        let on = ours.iter().cloned().zip(theirs).map(|(ours, theirs)| same(ours, theirs));
        let all = joined(self.rows.clone(), JoinType::Left, grouped, on.collect())?;
        let values = columns(schema).into_iter().zip(&whole.aggr_expr);
        let values = values.map(|(joined, total)| or_default(joined, total, whole.input.schema()));
        self.select(all, (values.collect::<Result<_>>()?, schema), ours)
    }

    fn limit(&self, limit: Limit, names: &mut Names) -> Result<LogicalPlan> {
        let (rows, mut order) = match LogicalPlan::clone(&limit.input) {
            // The sort may be by a column that isn't selected.
            LogicalPlan::Projection(mut selected) => {
                selected.input =
                    LogicalPlan::Limit(Limit { input: selected.input, ..limit }).into();
                return self.push_into(LogicalPlan::Projection(selected), names);
            }
            LogicalPlan::Sort(sort) => (Arc::unwrap_or_clone(sort.input), sort.expr),
            other => (other, Vec::new()),
        };
        let (schema, rows) = (rows.schema().clone(), self.push_into(rows, names)?);
        let (keys, carried, name) = (self.keys(&rows), self.columns(&rows), names.next());
        order.iter_mut().try_for_each(|key| bind(&mut key.expr, &keys).map(drop))?;
        let number = row_number().partition_by(carried.clone()).order_by(order);
        let number = number.window_frame(WindowFrame::new(None)).build()?;
        let rows = LogicalPlan::Window(Window::try_new(vec![number.alias(&name)], rows.into())?);
        let count = |given: Option<Box<Expr>>, otherwise: i64| match given {
            Some(given) => when(given.clone().is_null(), lit(otherwise)).otherwise(*given),
            None => Ok(lit(otherwise)),
        };
        let place = datafusion::prelude::cast(ident(name), arrow::datatypes::DataType::Int64)
            - count(limit.skip, 0)?;
        let mut is_kept = place.between(lit(1), count(limit.fetch, i64::MAX)?);
        bind(&mut is_kept, &keys)?;
        self.select(filtered(rows, [is_kept])?, (columns(&schema), &schema), carried)
    }

    fn join(&self, mut join: Join, names: &mut Names) -> Result<LogicalPlan> {
        use JoinType::*;
        let schema = join.schema.clone();
        let left = self.push_into(Arc::unwrap_or_clone(join.left), names)?;
        let (keys, mut carried) = (self.keys(&left), self.columns(&left));
        let mut on = Vec::from_iter(join.filter.take());
        on.iter_mut().try_for_each(|condition| bind(condition, &keys).map(drop))?;
        let keeps_right = !matches!(join.join_type, Inner | Left | LeftSemi | LeftAnti | LeftMark);
        if keeps_right || self.is_needed_by(&join.right) {
            let right = self.push_into(Arc::unwrap_or_clone(join.right), names)?;
            let (right, theirs) = self.renamed(right, names)?;
            for (ours, theirs) in carried.iter_mut().zip(theirs) {
                on.push(same(ours.clone(), theirs.clone()));
                if join.join_type == Full {
                    *ours = when(ours.clone().is_null(), theirs).otherwise(ours.clone())?;
                } else if keeps_right {
                    *ours = theirs;
                }
            }
            join.right = right.into();
        }
        (join.left, join.filter) = (left.into(), conjunction(on));
        let rows = LogicalPlan::Join(join).recompute_schema()?;
        self.select(rows, (columns(&schema), &schema), carried)
    }
}
