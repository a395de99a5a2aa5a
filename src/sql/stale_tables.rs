//! A statement on tables to which others have committed since the session read them.

use datafusion::common::ParamValues;
use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;

use super::Query;
use super::parse::Parsed;
use super::reload::look_up;
use super::session::SqlSession;
use crate::error::Result;
use crate::table::AppendableTable;
use crate::transaction::as_conflict;

impl SqlSession {
    /// Plans a statement, so that a write whose own
    /// tables have been reclaimed under it is a conflict.
    pub(super) async fn plan_afresh(
        &self,
        state: SessionState,
        parsed: Parsed,
        params: Option<ParamValues>,
        sql: &str,
    ) -> Result<Query> {
        let mut tables = Vec::new();
        if writes(&parsed.statement) {
            for name in state.resolve_table_references(&parsed.statement)? {
                let provider = look_up(&state, name).await.ok().flatten();
                tables.extend(provider.and_then(|found| AppendableTable::from_provider(&*found)));
            }
        }
        let planned = self.plan(state, parsed, params, sql).await;
        planned.map_err(|error| {
            tables.iter().fold(error, |error, table| as_conflict(&table.context, error))
        })
    }
}

fn writes(statement: &Statement) -> bool {
    use ast::Statement::{Delete, Insert, Merge, Query, Update};
    let Statement::Statement(statement) = statement else {
        return false;
    };
    match &**statement {
        Query(query) => matches!(
            *query.body,
            ast::SetExpr::Insert(_)
                | ast::SetExpr::Update(_)
                | ast::SetExpr::Delete(_)
                | ast::SetExpr::Merge(_)
        ),
        other => matches!(other, Insert(_) | Update(_) | Delete(_) | Merge(_)),
    }
}
