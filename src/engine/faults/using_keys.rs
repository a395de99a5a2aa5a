//! The key of a `USING` or `NATURAL` join is always the left side's, and in `*` that of the table
//! that comes first in the alphabet. Either may be the side that has no row.
//!
//! Here the join gets one more column, with the key as SQL defines it. DataFusion gives a bare name
//! the first column that has it, and `*` the one whose table sorts first. So the new column's table
//! starts with a space, and it stands first unless the left key is always right.

use std::mem::{replace, take};

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, DFSchema, TableReference, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::utils::find_aggregate_exprs;
use datafusion::logical_expr::{
    self, Expr, Join, JoinType, LogicalPlan, LogicalPlanBuilder, Projection, when,
};
use datafusion::sql::sqlparser::ast::{self, JoinConstraint, TableFactor, TableWithJoins};

use crate::engine::tree_walk::refusal;

fn by_name(join: &mut ast::Join) -> Option<&mut JoinConstraint> {
    use ast::JoinOperator::*;
    let (Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on)
    | FullOuter(on)) = &mut join.join_operator
    else {
        return None;
    };
    matches!(on, JoinConstraint::Using(_) | JoinConstraint::Natural).then_some(on)
}

/// Puts each such join, with all before it, in brackets, where the planner below gets to see it.
pub fn nest(from: &mut TableWithJoins) -> bool {
    let mut has_any = false;
    for mut join in take(&mut from.joins) {
        let is_by_name = by_name(&mut join).is_some();
        from.joins.push(join);
        if is_by_name {
            bracket(from);
            has_any = true;
        }
    }
    has_any
}

fn no_table() -> TableFactor {
    TableFactor::TableFunction { expr: ast::Expr::value(ast::Value::Null), alias: None }
}

fn bracket(from: &mut TableWithJoins) {
    let inside = replace(from, TableWithJoins { relation: no_table(), joins: Vec::new() });
    from.relation = TableFactor::NestedJoin { table_with_joins: inside.into(), alias: None };
}

/// In `WHERE`, DataFusion finds the bare key ambiguous. So that too goes to our planner, as the
/// condition of a join with no table.
pub fn mend_select(select: &mut ast::Select) {
    let has_any = select.from.iter_mut().fold(false, |any, from| nest(from) | any);
    if let [from] = &mut select.from[..]
        && let Some(condition) = select.selection.take_if(|_| has_any)
    {
        let join_operator = ast::JoinOperator::StraightJoin(JoinConstraint::On(condition));
        from.joins.push(ast::Join { relation: no_table(), global: false, join_operator });
        bracket(from);
    }
}

#[derive(Debug)]
pub struct Planner;

impl RelationPlanner for Planner {
    fn plan_relation(
        &self,
        mut relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let TableFactor::NestedJoin { table_with_joins, alias } = &mut relation else {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        };
        if let Some(last) = table_with_joins.joins.pop_if(|last| last.relation == no_table())
            && let ast::JoinOperator::StraightJoin(JoinConstraint::On(condition)) =
                last.join_operator
        {
            let rows = context.plan(relation)?;
            let condition = context.sql_to_expr(condition, rows.schema())?;
            if !find_aggregate_exprs([&condition]).is_empty() {
                return plan_err!("WHERE can't have an aggregate; write HAVING");
            }
            let rows = LogicalPlanBuilder::from(rows).filter(condition)?.build()?;
            return Ok(RelationPlanning::Planned(PlannedRelation::new(rows, None).into()));
        }
        let Some(on) = table_with_joins.joins.last_mut().and_then(by_name) else {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        };
        let always = JoinConstraint::On(ast::Expr::value(ast::Value::Boolean(true)));
        let (on, alias) = (replace(on, always), alias.take());
        let LogicalPlan::Join(join) = context.plan(relation)? else {
            return plan_err!("USING needs a join");
        };
        let mut names = Vec::new();
        if let JoinConstraint::Using(given) = on {
            for name in given {
                let [ast::ObjectNamePart::Identifier(name)] = &name.0[..] else {
                    return plan_err!("USING takes a column's bare name, not {name}");
                };
                names.push(context.normalize_ident(name.clone()));
            }
        } else {
            names.extend(join.right.schema().fields().iter().map(|field| field.name().clone()));
            names.retain(|name| join.left.schema().has_column_with_unqualified_name(name));
        }
        Ok(RelationPlanning::Planned(PlannedRelation::new(joined(join, names)?, alias).into()))
    }
}

fn is_merged(column: &Column) -> bool {
    column.relation.as_ref().is_some_and(|table| table.table().starts_with(' '))
}

fn key_of(side: &DFSchema, name: &str) -> Result<Column> {
    let merged = side.columns_with_unqualified_name(name).into_iter().find(is_merged);
    merged.map_or_else(|| Ok(side.qualified_field_with_unqualified_name(name)?.into()), Ok)
}

fn joined(mut join: Join, names: Vec<String>) -> Result<LogicalPlan> {
    let mut columns: Vec<(Column, Expr)> =
        join.schema.columns().into_iter().map(|column| (column.clone(), column.into())).collect();
    for (number, name) in names.iter().enumerate() {
        if names[..number].contains(name) {
            continue;
        }
        let (left, right) = (key_of(join.left.schema(), name)?, key_of(join.right.schema(), name)?);
        let table = left.relation.as_ref().map_or("", |table| table.table().trim_start());
        let merged = Column::new(Some(TableReference::bare(format!(" {table}"))), name);
        let (left_key, right_key) = (Expr::from(left.clone()), Expr::from(right));
        let (value, is_left) = match join.join_type {
            JoinType::Right => (right_key.clone(), false),
            JoinType::Full => {
                let mut either = when(left_key.clone().is_not_null(), left_key.clone());
                (either.otherwise(right_key.clone())?, false)
            }
            _ => (left_key.clone(), true),
        };
        let place = match is_left {
            true => columns.iter().position(|(column, _)| *column == left),
            false => columns.iter().position(|(column, _)| column.name == *name),
        };
        let place = place.unwrap_or(0) + usize::from(is_left && !is_merged(&left));
        columns.retain(|(column, _)| column.name != *name || !is_merged(column));
        columns.insert(place, (merged.clone(), value.alias_qualified(merged.relation, name)));
        join.on.push((left_key, right_key));
    }
    // DataFusion takes the columns that one such join mentions for the same.
    let keys = columns.iter().filter(|(column, _)| names.contains(&column.name));
    join.on.extend(keys.map(|(column, _)| (column.clone().into(), column.clone().into())));
    join.join_constraint = logical_expr::JoinConstraint::Using;
    let values = columns.into_iter().map(|(_, value)| value).collect();
    Projection::try_new(values, LogicalPlan::Join(join).into()).map(LogicalPlan::Projection)
}

/// Once names are resolved, takes out what was only there for them.
pub fn settle(plan: LogicalPlan) -> Result<LogicalPlan> {
    let settled = plan.transform_up_with_subqueries(|mut step| {
        if let LogicalPlan::Join(join) = &mut step
            && join.join_constraint == logical_expr::JoinConstraint::Using
            && (join.on.is_empty() || join.on.iter().any(|(left, right)| left == right))
        {
            join.on.retain(|(left, right)| left != right);
            join.join_constraint = logical_expr::JoinConstraint::On;
            return Ok(Transformed::yes(step));
        }
        Ok(Transformed::no(step))
    });
    Ok(settled?.data)
}

/// Without our parser, the plan doesn't show which key was meant.
pub fn check(step: &LogicalPlan) -> Result<()> {
    let LogicalPlan::Join(join) = step else {
        return Ok(());
    };
    let may_be_wrong = match join.join_type {
        JoinType::Right | JoinType::Full => true,
        JoinType::Left => {
            join.on.iter().any(|(left, right)| right.try_as_col() < left.try_as_col())
        }
        _ => false,
    };
    if may_be_wrong && join.join_constraint == logical_expr::JoinConstraint::Using {
        let way = "write ON, or put the join in brackets";
        return Err(refusal("USING or NATURAL in this outer join", way));
    }
    Ok(())
}
