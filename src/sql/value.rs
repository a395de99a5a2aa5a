//! Works out the point that a clause names. The schema depends on the point, so
//! this comes before planning.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ParamValues, ScalarValue};
use datafusion::execution::SessionState;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::sql::sqlparser::ast;

use super::clause::{By, Clause};
use crate::error::{Error, Result};
use crate::history::Point;

pub fn point(state: &SessionState, clause: &Clause, params: Option<&ParamValues>) -> Result<Point> {
    let within =
        |error: Error| error.within(format_args!("in the version clause{}", clause.span.start));
    let value = constant(state, &clause.value, params).map_err(within)?;
    match clause.by {
        By::Event => event(&value).map(Point::Event),
        By::Time | By::Snapshot | By::Tag | By::Branch => {
            Err(Error::bad_input("only AS OF EVENT n is supported"))
        }
    }
    .map_err(within)
}

/// The value of an expression that reads no table.
pub fn constant(
    state: &SessionState,
    expr: &ast::Expr,
    params: Option<&ParamValues>,
) -> Result<ScalarValue> {
    let not_constant = || Error::bad_input(format!("{expr} must be a constant or a parameter"));
    if let ast::Expr::Identifier(_) | ast::Expr::Subquery(_) = expr {
        return Err(not_constant());
    }
    let schema = Arc::new(DFSchema::empty());
    let unaliased = ast::ExprWithAlias { expr: expr.clone(), alias: None };
    let bound = state.create_logical_expr_from_sql_expr(unaliased, &schema)?.transform(|expr| {
        let Expr::Placeholder(placeholder) = &expr else {
            return Ok(Transformed::no(expr));
        };
        let params =
            params.ok_or_else(|| Error::bad_input(format!("{} has no value", placeholder.id)))?;
        Ok(Transformed::yes(Expr::Literal(
            params.get_placeholders_with_values(&placeholder.id)?.value,
            None,
        )))
    })?;
    let context = SimplifyContext::builder()
        .with_config_options(state.config_options().clone())
        .with_query_execution_start_time(state.execution_props().query_execution_start_time);
    let simplifier = ExprSimplifier::new(context.build());
    match simplifier.simplify(simplifier.coerce(bound.data, &schema)?)? {
        Expr::Literal(value, _) => Ok(value),
        _ => Err(not_constant()),
    }
}

fn event(value: &ScalarValue) -> Result<u64> {
    if value.is_null() || !value.data_type().is_integer() {
        return Err(Error::bad_input(format!("an event is a whole number, not {value:?}")));
    }
    let number = value.to_string().parse();
    number.map_err(|_| Error::no_such_point(format!("event {value} doesn't exist; the first is 0")))
}
