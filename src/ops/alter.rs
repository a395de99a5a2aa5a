//! Changing the columns.

use std::sync::Arc;

use datafusion::execution::SessionState;
use ledgerlake_core::event::{Action, Operation};
use ledgerlake_core::schema::SchemaChange;

use super::convert::convert;
use crate::context::TableContext;
use crate::error::Result;
use crate::log::Position;
use crate::log::{EventInfo, Point};
use crate::read::{PinnedSnapshot, check_no_nulls};
use crate::transaction::{Transaction, as_conflict, check_may_do, expect_event};

/// A conversion's SQL means what it does in `session`, or else in a session with the defaults.
pub async fn alter(
    table: &TableContext,
    changes: &[SchemaChange],
    session: Option<SessionState>,
) -> Result<EventInfo> {
    let base = table.latest()?;
    let last_id = table.log().state(|state| state.last_column_id());
    let (schema, conversions) = base.schema.changed(changes, last_id)?;
    let (old, schema) = (base.schema.clone(), Arc::new(schema));
    let mut transaction = Transaction::on_snapshot(table, &base, Operation::Alter);
    transaction.push(Action::SetSchema(schema.clone()));
    if conversions.is_empty() {
        transaction.may_renumber_above(last_id);
        if !schema.walk().any(|column| old.loses_nulls(column)) {
            return transaction.commit().await;
        }
    } else {
        check_may_do(table, Operation::Update)?;
    }
    transaction.reads.rows_at = Some(base.ledger_head);
    let base =
        Arc::new(PinnedSnapshot::readable(table, base).map_err(|error| as_conflict(table, error))?);
    let filled = if conversions.is_empty() {
        check_no_nulls(base.scan(base.snapshot.segments.clone()), &old, &schema).await
    } else {
        let mut session = session.unwrap_or_else(|| table.engine().state());
        session.execution_props_mut().query_execution_start_time.get_or_insert(table.now().time);
        convert(&mut transaction, &base, (&schema, &conversions), session).await
    };
    expect_event(transaction.finish(filled).await?)
}

/// Whether the changes would leave the columns as they are, here and after the newest event.
pub async fn changes_nothing(table: &TableContext, changes: &[SchemaChange]) -> Result<bool> {
    let log = table.log();
    let is_unchanged_at = |head: Position| -> Result<bool> {
        let schema = head.resolve_branch(Point::Latest, &table.branch)?.schema;
        Ok(schema.changed(changes, log.state(|state| state.last_column_id()))?.0 == *schema)
    };
    if !is_unchanged_at(table.position()?)? {
        return Ok(false);
    }
    log.catch_up().await?;
    // If not, the commit names the event that is in its way.
    Ok(is_unchanged_at(log.at(log.next_event() - 1).await?).unwrap_or(false))
}
