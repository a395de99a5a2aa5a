//! Cuts a script into statements, and parses them all before any is run.

use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, Set};

use super::parse::{Kind, Parsed};
use super::tokens;
use crate::error::Result;

pub fn split(mut state: SessionState, script: &str) -> Result<Vec<&str>> {
    let statements = tokens::split(&state, script)?;
    for (number, sql) in (1..).zip(&statements) {
        let parsed = Parsed::read(&state, sql).map_err(|error| match statements.len() {
            1 => error,
            _ => error.within(format_args!("statement {number}")),
        })?;
        if let Some((name, value)) = parser_setting(&parsed) {
            // A wrong value is the statement's to report.
            let _ = state.config_mut().options_mut().set(&name, &value);
        }
    }
    Ok(statements)
}

/// A `SET` that changes how the next statements are parsed, as that of the dialect does.
fn parser_setting(parsed: &Kind) -> Option<(String, String)> {
    if let Kind::Statement(parsed) = parsed
        && let Statement::Statement(statement) = &parsed.statement
        && let ast::Statement::Set(Set::SingleAssignment { variable, values, .. }) = &**statement
    {
        let (name, value) = (variable.to_string().to_lowercase(), values.first()?.to_string());
        let value = value.trim_matches(['\'', '"']).to_owned();
        return name.starts_with("datafusion.sql_parser.").then_some((name, value));
    }
    None
}
