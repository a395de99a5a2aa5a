//! `PREPARE` and `EXECUTE`.
//!
//! DataFusion plans a statement when it is prepared. With `AS OF EVENT $1` there
//! is no schema to plan against yet, so they are kept parsed and planned each time.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use datafusion::common::ParamValues;
use datafusion::execution::SessionState;
use datafusion::execution::context::SQLOptions;
use datafusion::logical_expr::{Deallocate, LogicalPlan};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;

use super::clause_value::constant;
use super::insert::Insert;
use super::parse::Parsed;
use crate::engine::cast_to;
use crate::error::{Error, Result};

struct Prepared {
    parsed: Parsed,
    types: Vec<ast::DataType>,
}

#[derive(Default)]
pub struct PreparedStatements(Mutex<HashMap<String, Prepared>>);

impl PreparedStatements {
    fn kept(&self) -> MutexGuard<'_, HashMap<String, Prepared>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The statement to plan in place of `parsed`, with its values. `None` if there is nothing left to do.
    pub async fn intercept(
        &self,
        state: &SessionState,
        parsed: Parsed,
        params: Option<ParamValues>,
        allowed: SQLOptions,
    ) -> Result<Option<(Parsed, Option<ParamValues>)>> {
        let Statement::Statement(statement) = &parsed.statement else {
            return Ok(Some((parsed, params)));
        };
        match &**statement {
            ast::Statement::Prepare { name, data_types, statement } => {
                // Allowed exactly when DataFusion's own statements about prepared plans are.
                let like_it =
                    datafusion::logical_expr::Statement::Deallocate(Deallocate { name: key(name) });
                allowed.verify_plan(&LogicalPlan::Statement(like_it))?;
                if parsed.clauses.is_empty() && !matches!(**statement, ast::Statement::Merge(_)) {
                    // Mistakes show now, where they can.
                    let statement = Statement::Statement(statement.clone());
                    let mut inner = Parsed { statement, ..parsed.clone() };
                    let is_query = Insert::take_from(state, &mut inner).await?.is_some();
                    let checked = if is_query { inner } else { parsed.clone() };
                    super::relation::plan(state, checked, None).await?;
                }
                let mut kept = self.kept();
                if kept.contains_key(&key(name)) {
                    return Err(Error::bad_input(format!(
                        "the prepared statement {name} already exists"
                    )));
                }
                let parsed =
                    Parsed { statement: Statement::Statement(statement.clone()), ..parsed };
                kept.insert(key(name), Prepared { parsed, types: data_types.clone() });
                return Ok(None);
            }
            ast::Statement::Deallocate { name, .. } if self.kept().remove(&key(name)).is_some() => {
                return Ok(None);
            }
            ast::Statement::Execute { name: Some(name), parameters, .. } => {
                let kept = self.kept();
                if let Some(prepared) =
                    name.0.last().and_then(|part| kept.get(&key(part.as_ident()?)))
                {
                    return Ok(Some((
                        prepared.parsed.clone(),
                        Some(prepared.values(state, parameters, params.as_ref())?),
                    )));
                }
            }
            _ => {}
        }
        Ok(Some((parsed, params)))
    }
}

fn key(name: &ast::Ident) -> String {
    match name.quote_style {
        Some(_) => name.value.clone(),
        None => name.value.to_ascii_lowercase(),
    }
}

impl Prepared {
    fn values(
        &self,
        state: &SessionState,
        given: &[ast::Expr],
        params: Option<&ParamValues>,
    ) -> Result<ParamValues> {
        let wanted = self.types.len().max(self.parsed.parameters);
        if given.len() != wanted {
            return Err(Error::bad_input(format!(
                "the statement takes {wanted} values, not {}",
                given.len()
            )));
        }
        let value = |(position, expr): (usize, &ast::Expr)| {
            let cast =
                self.types.get(position).map(|data_type| cast_to(expr.clone(), data_type.clone()));
            constant(state, cast.as_ref().unwrap_or(expr), params)
        };
        Ok(given.iter().enumerate().map(value).collect::<Result<Vec<_>>>()?.into())
    }
}
