//! Makes the query of an edit keep SQL's rules where DataFusion wouldn't, or refuses it.
//!
//! DataFusion turns subqueries into joins. An `IN` then is never null, and a correlated subquery
//! loses whatever it does with its rows as a whole, such as counting them or skipping some.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, ScalarValue};
use datafusion::error::Result as EngineResult;
use datafusion::functions_aggregate::count::count_all;
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    Distinct, Expr, FetchType, Filter, JoinType, LogicalPlan, LogicalPlanBuilder, Projection,
    SkipType, Subquery, lit, when,
};

use crate::error::{Error, Result};
use crate::table::{exact_filter, exact_value};

pub fn made_exact(query: LogicalPlan) -> Result<LogicalPlan> {
    query.apply_with_subqueries(|node| {
        node.apply_expressions(|expr| expr.apply(|part| Ok(check(part, node)?)))
    })?;
    let exact = query.transform_up_with_subqueries(|node| match node {
        LogicalPlan::Filter(Filter { predicate, input, .. }) => {
            let demands = split_conjunction_owned(predicate).into_iter().map(demand);
            let predicate =
                conjunction(demands.collect::<EngineResult<Vec<_>>>()?).unwrap_or(lit(true));
            Ok(Transformed::yes(LogicalPlan::Filter(Filter::try_new(
                exact_filter(predicate)?,
                input,
            )?)))
        }
        LogicalPlan::Join(mut join) => {
            join.filter = join.filter.map(exact_filter).transpose()?;
            Ok(Transformed::yes(LogicalPlan::Join(join)))
        }
        LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) => {
            let names = NamePreserver::new(&node);
            node.map_expressions(|expr| {
                let name = names.save(&expr);
                Ok(Transformed::yes(name.restore(exact_value(expr)?)))
            })
        }
        other => Ok(Transformed::no(other)),
    });
    Ok(exact.data()?)
}

/// An `IN` that only has to be true is right as it is. So is the plainest `NOT IN`, but its
/// join would hold the whole table in memory.
fn demand(condition: Expr) -> EngineResult<Expr> {
    if matches!(condition, Expr::InSubquery(InSubquery { negated: false, .. })) {
        return Ok(condition);
    }
    let rewritten = condition.transform_up(|part| match part {
        Expr::InSubquery(test) => three_valued(test).map(Transformed::yes),
        other => Ok(Transformed::no(other)),
    });
    rewritten.data()
}

/// The rows of a subquery before its value is selected, and that value. DataFusion can't plan
/// a correlated subquery that has further steps after selecting.
fn unselected(query: &LogicalPlan) -> (LogicalPlan, Expr) {
    match query {
        LogicalPlan::Distinct(Distinct::All(rows)) => unselected(rows),
        LogicalPlan::Projection(Projection { expr, input, .. }) => {
            ((**input).clone(), expr[0].clone().unalias())
        }
        _ => (query.clone(), Column::from(query.schema().qualified_field(0)).into()),
    }
}

/// Without a match, it is null if there are candidates and either they or the value have a null.
fn three_valued(InSubquery { expr, subquery, negated }: InSubquery) -> EngineResult<Expr> {
    let (rows, candidate) = unselected(&subquery.subquery);
    let rows = LogicalPlanBuilder::from(rows);
    let query = |rows: LogicalPlanBuilder| -> EngineResult<Subquery> {
        Ok(Subquery { subquery: Arc::new(rows.build()?), ..subquery.clone() })
    };
    let any = |only_nulls: bool| -> EngineResult<Expr> {
        let mut rows = rows.clone();
        if only_nulls {
            rows = rows.filter(candidate.clone().is_null())?;
        }
        if is_correlated(rows.plan()) {
            return Ok(Expr::Exists(Exists::new(query(rows)?, false)));
        }
        // As a value it needs no join, which would lose the order of the table's rows.
        let one = rows.limit(0, Some(1))?.aggregate(Vec::<Expr>::new(), [count_all()])?;
        Ok(Expr::ScalarSubquery(query(one)?).gt(lit(0_i64)))
    };
    // The join can't be planned on a column without a table's name, such as `max(x)`.
    let candidates = rows.clone().project([candidate.clone().alias_qualified(Some("IN"), "IN")])?;
    let is_unknown = any(true)?.or(expr.clone().is_null().and(any(false)?));
    let matches = Expr::InSubquery(InSubquery::new(expr, query(candidates)?, false));
    when(matches, lit(!negated))
        .when(is_unknown, lit(ScalarValue::Boolean(None)))
        .otherwise(lit(negated))
}

fn refusal(what: &str) -> Error {
    Error::bad_input(format!(
        "{what} isn't supported in DELETE or UPDATE; join instead, with DELETE … USING or UPDATE … FROM"
    ))
}

fn check(expr: &Expr, within: &LogicalPlan) -> Result<TreeNodeRecursion> {
    let (subquery, is_scalar) = match expr {
        Expr::ScalarSubquery(subquery) => (subquery, true),
        Expr::Exists(test) => (&test.subquery, false),
        Expr::InSubquery(test) => (&test.subquery, false),
        Expr::SetComparison(test) => (&test.subquery, false),
        _ => return Ok(TreeNodeRecursion::Continue),
    };
    if !is_scalar && !matches!(within, LogicalPlan::Filter(_)) {
        return Err(refusal("IN, ANY, ALL or EXISTS with a subquery, outside WHERE,"));
    }
    let mut rows = &*subquery.subquery;
    if is_scalar && is_correlated(rows) {
        while let LogicalPlan::Projection(values) = rows {
            rows = &values.input;
        }
        rows = match rows {
            LogicalPlan::Aggregate(total) if total.group_expr.is_empty() => &total.input,
            _ => {
                return Err(refusal(
                    "a correlated subquery whose value is no plain aggregate, such as max(x),",
                ));
            }
        };
    } else if let (Expr::Exists(_), LogicalPlan::Limit(limit)) = (expr, rows)
        && matches!(
            (limit.get_skip_type()?, limit.get_fetch_type()?),
            (SkipType::Literal(0), FetchType::Literal(Some(1..)))
        )
    {
        rows = &limit.input;
    }
    check_correlated(rows).map(|()| TreeNodeRecursion::Continue)
}

fn is_correlated(plan: &LogicalPlan) -> bool {
    !plan.all_out_ref_exprs().is_empty()
}

/// Only steps that treat each row, or each group, by itself may lie above a correlation.
fn check_correlated(plan: &LogicalPlan) -> Result<()> {
    for input in plan.inputs().into_iter().filter(|input| is_correlated(input)) {
        let is_safe = match plan {
            LogicalPlan::Aggregate(groups) => {
                let is_plain = |key: &Expr| !matches!(key, Expr::GroupingSet(_));
                !groups.group_expr.is_empty() && groups.group_expr.iter().all(is_plain)
            }
            LogicalPlan::Join(join) => join.join_type == JoinType::Inner,
            LogicalPlan::Filter(_) | LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) => {
                true
            }
            LogicalPlan::Distinct(rows) => matches!(rows, Distinct::All(_)),
            _ => false,
        };
        if !is_safe {
            return Err(refusal(
                "a correlated subquery with a total, a window, a set operation, an outer join, ORDER BY, LIMIT or OFFSET",
            ));
        }
        check_correlated(input)?;
    }
    Ok(())
}
