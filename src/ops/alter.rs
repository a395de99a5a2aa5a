//! Changing the columns.

use ledgerlake_core::event::{Action, Operation};
use ledgerlake_core::schema::SchemaChange;

use crate::context::TableContext;
use crate::error::Result;
use crate::log::{EventInfo, Point};
use crate::transaction::Transaction;

pub async fn alter(table: &TableContext, changes: &[SchemaChange]) -> Result<EventInfo> {
    let base = table.resolve(Point::Latest).await?;
    let last_id = table.log().state(|state| state.last_column_id());
    let mut transaction = Transaction::on_snapshot(table, &base, Operation::Alter);
    transaction.push(Action::SetSchema(base.schema.changed(changes, last_id)?.into()));
    transaction.may_renumber_above(last_id);
    transaction.commit().await
}

/// Whether the changes would leave the columns as they are, here and after the newest event.
pub async fn changes_nothing(table: &TableContext, changes: &[SchemaChange]) -> Result<bool> {
    let log = table.log();
    let is_unchanged_at = |head| -> Result<bool> {
        let schema = log.resolve(Point::Latest, &table.branch, head)?.schema;
        Ok(schema.changed(changes, log.state(|state| state.last_column_id()))? == *schema)
    };
    if !is_unchanged_at(table.head()?)? {
        return Ok(false);
    }
    log.catch_up().await?;
    // If not, the commit names the event that is in its way.
    Ok(is_unchanged_at(log.next_event() - 1).unwrap_or(false))
}
