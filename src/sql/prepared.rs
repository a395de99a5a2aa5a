//! `PREPARE` and `EXECUTE` for statements that have version clauses.
//!
//! DataFusion plans a statement when it is prepared. With `AS OF EVENT $1` there
//! is no schema to plan against yet, so these are kept parsed and planned each time.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use datafusion::common::ParamValues;
use datafusion::execution::SessionState;
use datafusion::execution::context::SQLOptions;
use datafusion::logical_expr::{Deallocate, LogicalPlan};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;

use super::parse::Parsed;
use super::value::constant;
use crate::error::{Error, Result};

#[derive(Default)]
pub struct PreparedStatements(Mutex<HashMap<String, (Parsed, Vec<ast::DataType>)>>);

pub enum Action {
    Plan(Box<Parsed>, Option<ParamValues>),
    Done,
}

impl PreparedStatements {
    /// Deals with a statement that is about one of ours, and passes any other on.
    pub fn intercept(
        &self,
        state: &SessionState,
        parsed: Parsed,
        params: Option<ParamValues>,
        allowed: SQLOptions,
    ) -> Result<Action> {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let inner = match &parsed.statement {
            Statement::Statement(inner) => Some(&**inner),
            _ => None,
        };
        match inner {
            Some(ast::Statement::Prepare { name, .. }) if kept.contains_key(&key(name)) => {
                return Err(Error::bad_input(format!(
                    "the prepared statement {name} already exists"
                )));
            }
            Some(ast::Statement::Prepare { name, data_types, statement })
                if !parsed.clauses.is_empty() =>
            {
                // Refused exactly when DataFusion's own statements about prepared plans are.
                let like_it =
                    datafusion::logical_expr::Statement::Deallocate(Deallocate { name: key(name) });
                allowed.verify_plan(&LogicalPlan::Statement(like_it))?;
                let prepared = Parsed {
                    statement: Statement::Statement(statement.clone()),
                    clauses: parsed.clauses,
                };
                kept.insert(key(name), (prepared, data_types.clone()));
                return Ok(Action::Done);
            }
            Some(ast::Statement::Deallocate { name, .. }) if kept.remove(&key(name)).is_some() => {
                return Ok(Action::Done);
            }
            Some(ast::Statement::Execute { name: Some(name), parameters, .. }) => {
                if let Some((prepared, types)) =
                    name.0.last().and_then(|part| kept.get(&key(part.as_ident()?)))
                {
                    let values = arguments(state, parameters, types, params.as_ref())?;
                    return Ok(Action::Plan(Box::new(prepared.clone()), Some(values)));
                }
            }
            _ => {}
        }
        Ok(Action::Plan(Box::new(parsed), params))
    }
}

fn key(name: &ast::Ident) -> String {
    match name.quote_style {
        Some(_) => name.value.clone(),
        None => name.value.to_ascii_lowercase(),
    }
}

fn arguments(
    state: &SessionState,
    given: &[ast::Expr],
    types: &[ast::DataType],
    params: Option<&ParamValues>,
) -> Result<ParamValues> {
    if !types.is_empty() && types.len() != given.len() {
        return Err(Error::bad_input(format!(
            "the statement takes {} values, not {}",
            types.len(),
            given.len()
        )));
    }
    let value = |(position, expr): (usize, &ast::Expr)| {
        let cast = types.get(position).map(|data_type| ast::Expr::Cast {
            kind: ast::CastKind::Cast,
            expr: Box::new(expr.clone()),
            data_type: data_type.clone(),
            array: false,
            format: None,
        });
        constant(state, cast.as_ref().unwrap_or(expr), params)
    };
    Ok(given.iter().enumerate().map(value).collect::<Result<Vec<_>>>()?.into())
}
