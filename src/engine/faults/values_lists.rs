//! `VALUES` casts its cells while it is planned. Anywhere in an `INSERT` it takes the types of the
//! target's columns, even in a subquery, and elsewhere the types that `common_types` avoids.

use std::mem::replace;
use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{SetExpr, TableFactor};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use super::assignment::assigned;
use super::common_types::align_group;
use crate::engine::rules::retype_expr;
use crate::engine::tree_walk::{Purpose, Scope};

/// Puts each list into a `FROM`, where the planner below gets to see it.
pub fn make_relations(body: &mut SetExpr) -> Result<()> {
    let mut open = vec![body];
    while let Some(body) = open.pop() {
        match body {
            SetExpr::SetOperation { left, right, .. } => open.extend([&mut **left, right]),
            SetExpr::Values(_) => {
                let template = "SELECT * FROM (VALUES (1))";
                let query = Parser::new(&GenericDialect).try_with_sql(template)?.parse_query()?;
                let values = replace(body, *query.body);
                if let SetExpr::Select(select) = body
                    && let TableFactor::Derived { subquery, .. } = &mut select.from[0].relation
                {
                    *subquery.body = values;
                }
            }
            _ => {}
        }
    }
    Ok(())
}

#[derive(Debug)]
pub struct Planner;

impl RelationPlanner for Planner {
    fn plan_relation(
        &self,
        mut relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        if let TableFactor::Derived { subquery: query, alias, .. } = &mut relation
            && (query.with.is_none() && query.order_by.is_none() && query.limit_clause.is_none())
            && (query.fetch.is_none() && query.pipe_operators.is_empty())
            && let SetExpr::Values(list) = &mut *query.body
        {
            let options = Arc::new(context.context_provider().options().clone());
            let scope = Scope { schema: &DFSchema::empty(), inputs: &[], options: &options };
            let mut plan_cell = |cell| {
                let mut cell = context.sql_to_expr(cell, scope.schema)?;
                retype_expr(&mut cell, &scope).map(|_| cell)
            };
            let rows = list.rows.drain(..);
            let rows = rows.map(|row| row.content.into_iter().map(&mut plan_cell).collect());
            let mut rows: Vec<Vec<_>> = rows.collect::<Result<_>>()?;
            for at in 0..rows.first().map_or(0, Vec::len) {
                let column = rows.iter_mut().filter_map(|row| row.get_mut(at));
                align_group(column.collect(), Purpose::Choose, &scope)?;
            }
            let plan = keep_parameters(LogicalPlanBuilder::values(rows.clone())?.build()?, &rows)?;
            return Ok(RelationPlanning::Planned(PlannedRelation::new(plan, alias.take()).into()));
        }
        Ok(RelationPlanning::Original(Box::new(relation)))
    }
}

/// A parameter has no type yet, so it is cast to that of the other cells, which may cut its value.
fn keep_parameters(mut plan: LogicalPlan, written: &[Vec<Expr>]) -> Result<LogicalPlan> {
    if let LogicalPlan::Values(list) = &mut plan {
        let cells = list.values.iter_mut().flatten().zip(written.iter().flatten());
        for ((cell, written), column) in cells.zip(list.schema.fields().iter().cycle()) {
            if matches!((&*cell, written), (Expr::Cast(_), Expr::Placeholder(_))) {
                *cell = assigned(written.clone(), &DFSchema::empty(), column)?;
            }
        }
    }
    Ok(plan)
}
