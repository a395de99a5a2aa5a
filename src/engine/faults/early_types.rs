//! `CREATE VIEW` coerces its query with DataFusion's rules alone, before ours can choose the types.
//! `DESCRIBE`, and `CREATE TABLE` as it casts its rows, take a query's types from before any coercion.

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{DdlStatement, DescribeTable, LogicalPlan};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, DescribeAlias};

use crate::engine::rules::analyzed;
use crate::engine::whole_rows::{replace_star, without_projection};

/// In place of `statement_to_plan`.
pub async fn plan_statement(state: &SessionState, mut statement: Statement) -> Result<LogicalPlan> {
    crate::engine::mend_statement(state, &mut statement)?;
    if let Statement::Statement(outer) = &statement
        && let ast::Statement::Explain { describe_alias, statement: query, .. } = &**outer
        && *describe_alias != DescribeAlias::Explain
        && matches!(**query, ast::Statement::Query(_))
    {
        let query = state.statement_to_plan(Statement::Statement(query.clone())).await?;
        let schema = analyzed(state, query)?.schema().inner().clone();
        let output_schema = DFSchema::try_from(LogicalPlan::describe_schema())?.into();
        return Ok(LogicalPlan::DescribeTable(DescribeTable { schema, output_schema }));
    }
    if replace_star(&mut statement) {
        return without_projection(state.statement_to_plan(statement).await?);
    }
    let casts_rows = matches!(&statement, Statement::Statement(create)
        if matches!(&**create, ast::Statement::CreateTable(table) if !table.columns.is_empty()));
    let mut plan = state.statement_to_plan(statement).await?;
    if let LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(table)) = &mut plan
        && let LogicalPlan::Projection(casts) = Arc::make_mut(&mut table.input)
        && casts_rows
    {
        casts.input = analyzed(state, LogicalPlan::clone(&casts.input))?.into();
        let columns = casts.schema.inner().clone();
        super::assignment::store_as(&mut table.input, &columns)?;
    }
    Ok(plan)
}

/// Once its parameters have their values.
pub fn settle_view(state: &SessionState, mut plan: LogicalPlan) -> Result<LogicalPlan> {
    if let LogicalPlan::Ddl(DdlStatement::CreateView(view)) = &mut plan {
        view.input = Arc::new(analyzed(state, LogicalPlan::clone(&view.input))?);
    }
    Ok(plan)
}
