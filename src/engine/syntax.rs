//! The workarounds that act on the syntax tree, since the plan no longer shows what was written.

use super::faults::*;
use std::ops::ControlFlow;

use datafusion::common::DFSchema;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr;
use datafusion::sql::parser::{self, CopyToSource};
use datafusion::sql::sqlparser::ast::{
    Expr, ExprWithAlias, Query, Select, Statement, TableFactor, VisitMut, VisitorMut,
};

pub fn mend_statement(state: &SessionState, statement: &mut parser::Statement) -> Result<()> {
    match statement {
        parser::Statement::Statement(statement) => mend(state, statement),
        parser::Statement::Explain(explain) => mend_statement(state, &mut explain.statement),
        parser::Statement::CopyTo(copy) => match &mut copy.source {
            CopyToSource::Query(query) => mend(state, query),
            CopyToSource::Relation(_) => Ok(()),
        },
        parser::Statement::CreateExternalTable(_) | parser::Statement::Reset(_) => Ok(()),
    }
}

pub fn plan_expr(
    state: &SessionState,
    mut expr: Expr,
    schema: &DFSchema,
) -> Result<logical_expr::Expr> {
    mend(state, &mut expr)?;
    state.create_logical_expr_from_sql_expr(ExprWithAlias { expr, alias: None }, schema)
}

/// Only a state with our rules can plan what this makes.
fn mend(state: &SessionState, tree: &mut impl VisitMut) -> Result<()> {
    match super::is_protected(state) {
        true => tree.visit(&mut Mender::default()).break_value().map_or(Ok(()), Err),
        false => Ok(()),
    }
}

#[derive(Default)]
struct Mender {
    /// Whether the next query is the `VALUES` of an `INSERT`.
    inserts_values: bool,
    /// The same, for each query that is being visited.
    queries: Vec<bool>,
}

fn flow(outcome: Result<()>) -> ControlFlow<DataFusionError> {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

impl VisitorMut for Mender {
    type Break = DataFusionError;

    fn pre_visit_statement(&mut self, statement: &mut Statement) -> ControlFlow<Self::Break> {
        repeated_values::mend_insert(statement);
        self.inserts_values = assignment::mark_explicit_casts(statement);
        ControlFlow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        self.queries.push(std::mem::take(&mut self.inserts_values));
        assignment::mark_recursive_casts(query);
        repeated_values::mend_set_operations(&mut query.body);
        flow(dropped_clauses::check_query(query))
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        match self.queries.pop() {
            Some(true) => ControlFlow::Continue(()),
            _ => flow(values_lists::make_relations(&mut query.body)),
        }
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        using_keys::mend_select(select);
        flow(dropped_clauses::mend_select(select))
    }

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Self::Break> {
        if let TableFactor::NestedJoin { table_with_joins, .. } = factor {
            using_keys::nest(table_with_joins);
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        distinct_from::reassociate(expr);
        row_values::replace_any(expr);
        fractions::give_list_functions_floats(expr);
        fractions::read_exponent_as_float(expr);
        flow(far_years::plan_zone(expr))
    }
}
