//! A statement on tables to which others have committed since the session read them.

use datafusion::common::ParamValues;
use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;

use super::clause::{ClauseKind, PointKind};
use super::parse::Parsed;
use super::reload::look_up;
use super::session::SqlSession;
use super::{Query, clause_value};
use crate::error::Result;
use crate::table::AppendableTable;
use crate::transaction::as_conflict;

impl SqlSession {
    /// Plans a statement, so that a time is looked up among all events, and a write whose own
    /// tables have been reclaimed under it is a conflict.
    pub(super) async fn plan_afresh(
        &self,
        state: SessionState,
        parsed: Parsed,
        params: Option<ParamValues>,
        sql: &str,
    ) -> Result<Query> {
        // Planning reports a value that is wrong.
        let times = parsed.clauses.iter().filter_map(|clause| match &clause.kind {
            ClauseKind::Rows(PointKind::Time, time) => {
                clause_value::point(&state, PointKind::Time, time, params.as_ref()).ok()
            }
            _ => None,
        });
        let (times, writes) = (Vec::from_iter(times), writes(&parsed.statement));
        let mut tables = Vec::new();
        if writes || !times.is_empty() {
            for name in state.resolve_table_references(&parsed.statement)? {
                let provider = look_up(&state, name).await.ok().flatten();
                tables.extend(provider.and_then(|found| AppendableTable::from_provider(&*found)));
            }
        }
        // The planner can't wait for a store.
        for table in &tables {
            for (time, _) in &times {
                table.context.load(time).await?;
            }
        }
        let planned = self.plan(state, parsed, params, sql).await;
        let written = tables.iter().filter(|_| writes);
        planned
            .map_err(|error| written.fold(error, |error, table| as_conflict(&table.context, error)))
    }
}

fn writes(statement: &Statement) -> bool {
    use ast::Statement::{Delete, Insert, Query, Update};
    let Statement::Statement(statement) = statement else {
        return false;
    };
    match &**statement {
        Query(query) => matches!(
            *query.body,
            ast::SetExpr::Insert(_) | ast::SetExpr::Update(_) | ast::SetExpr::Delete(_)
        ),
        other => matches!(other, Insert(_) | Update(_) | Delete(_)),
    }
}
