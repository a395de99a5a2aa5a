//! `ledger_events('t')` and its kin.
//!
//! DataFusion's table functions can't wait for a catalog. So a call is turned into
//! the table that it names, with a clause that asks for the listing.

use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, Ident, ObjectName, TableAlias, TableFactor,
    TableFunctionArgs,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::clause::{Clause, ClauseKind};
use crate::error::{Error, Result};

/// Rewrites `factor` if it calls one of our functions, and returns its clause.
pub fn rewrite_call(factor: &mut TableFactor) -> Result<Option<Clause>> {
    let TableFactor::Table { name, alias, args, .. } = factor else {
        return Ok(None);
    };
    let (Some(call), [function]) = (&args, &name.0[..]) else {
        return Ok(None);
    };
    let Some(function) = function.as_ident().cloned() else {
        return Ok(None);
    };
    let values: Option<Vec<_>> = call.args.iter().map(unnamed).collect();
    let (table, kind) = match (&function.value.to_ascii_lowercase()[..], values.as_deref()) {
        ("ledger_events", Some([table])) => (table, ClauseKind::Events),
        ("ledger_snapshots", Some([table])) => (table, ClauseKind::Snapshots),
        ("ledger_properties", Some([table])) => (table, ClauseKind::Properties(None)),
        ("ledger_properties", Some([table, event])) => {
            (table, ClauseKind::Properties(Some((*event).clone())))
        }
        ("ledger_segments", Some([table])) => (table, ClauseKind::Segments(None)),
        ("ledger_segments", Some([table, event])) => {
            (table, ClauseKind::Segments(Some((*event).clone())))
        }
        ("ledger_changes", Some([table, after, through @ ..])) if through.len() < 2 => (
            table,
            ClauseKind::Changes(Box::new((*after).clone()), through.first().copied().cloned()),
        ),
        ("ledger_diff", Some([table, from, to @ ..])) if to.len() < 2 => {
            (table, ClauseKind::Diff(Box::new((*from).clone()), to.first().copied().cloned()))
        }
        ("ledger_history", Some([table, since @ ..])) if since.len() < 2 => {
            (table, ClauseKind::Versions(since.first().copied().cloned()))
        }
        ("read_files", _) => {
            let kind = ClauseKind::Files(call.args.clone());
            return Ok(Some(as_table(args, alias, function, kind)));
        }
        ("ledger_diff", _) => return Err(usage(&function, ", from_event [, to_event]")),
        ("ledger_history", _) => return Err(usage(&function, " [, since_event]")),
        ("ledger_changes", _) => return Err(usage(&function, ", after_event [, through_event]")),
        ("ledger_events" | "ledger_snapshots", _) => return Err(usage(&function, "")),
        ("ledger_segments" | "ledger_properties", _) => return Err(usage(&function, " [, event]")),
        _ => return Ok(None),
    };
    *name = table_name(table).ok_or_else(|| usage(&function, ""))?;
    Ok(Some(as_table(args, alias, function, kind)))
}

fn as_table(
    args: &mut Option<TableFunctionArgs>,
    alias: &mut Option<TableAlias>,
    function: Ident,
    kind: ClauseKind,
) -> Clause {
    *args = None;
    let span = function.span;
    alias.get_or_insert(TableAlias {
        explicit: true,
        name: function,
        columns: Vec::new(),
        at: None,
    });
    Clause { kind, span }
}

fn usage(function: &Ident, more: &str) -> Error {
    Error::bad_input(format!("write it as {function}('table'{more})"))
}

fn unnamed(argument: &FunctionArg) -> Option<&Expr> {
    match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    }
}

/// The text is read as it would be after `FROM`, or else as one quoted name.
fn table_name(argument: &Expr) -> Option<ObjectName> {
    let Expr::Value(value) = argument else {
        return None;
    };
    let text = value.clone().into_string()?;
    let parsed = Parser::new(&GenericDialect).try_with_sql(&text).and_then(|mut parser| {
        let name = parser.parse_object_name(false)?;
        parser.expect_token(&Token::EOF).map(|_| name)
    });
    Some(parsed.unwrap_or_else(|_| Ident::with_quote('"', text).into()))
}
