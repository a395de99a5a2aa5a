//! Changing the columns.

use std::sync::Arc;

use datafusion::execution::SessionState;
use ledgerlake_core::event::{Action, Operation};
use ledgerlake_core::schema::SchemaChange;

use super::convert::convert;
use crate::constraints::{RowChecks, check_stored_rows};
use crate::context::TableContext;
use crate::error::{Error, Result};
use crate::execution::engine;
use crate::log::{EventInfo, Point, Resolved};
use crate::properties::{TableProperties, follow_renames};
use crate::read::{PinnedSnapshot, check_no_nulls};
use crate::scan::Scan;
use crate::transaction::{Transaction, as_conflict, check_may_do, expect_event};

/// A conversion's SQL means what it does in `session`, or else in a session with the defaults.
pub async fn alter(
    table: &TableContext,
    changes: &[SchemaChange],
    session: Option<SessionState>,
) -> Result<EventInfo> {
    let base = table.latest()?;
    let last_id = table.last_column_id();
    let (schema, conversions) = base.schema.changed(changes, last_id)?;
    let (old, schema) = (base.schema.clone(), Arc::new(schema));
    let mut transaction = Transaction::on_snapshot(table, &base, Operation::Alter);
    transaction.push(Action::SetSchema(schema.clone()));
    transaction.check_info()?;
    let properties = follow_renames(base.node.properties(), (&old, &schema), &conversions)?;
    if properties != *base.node.properties() {
        transaction.push(Action::SetProperties(properties.into()));
    }
    let constraints = transaction.properties(&schema)?;
    // Under another type, or with other fields, a condition may mean something else.
    let is_retyped = RowChecks::new(&constraints, &schema)?.columns().into_iter().any(|at| {
        let column = &schema.columns()[at];
        old.column(column.id)
            .is_none_or(|was| (&was.shape, &was.children) != (&column.shape, &column.children))
    });
    if conversions.is_empty() {
        transaction.may_renumber_above(last_id);
        if !is_retyped && !schema.walk().any(|column| old.loses_nulls(column)) {
            return transaction.commit().await;
        }
    } else {
        check_may_do(table, Operation::Update)?;
        if table.staging().is_some() {
            return Err(Error::bad_input(
                "a transaction can't convert a column's values; commit it first",
            ));
        }
    }
    transaction.reads.rows_at = Some(base.ledger_head);
    let base =
        Arc::new(PinnedSnapshot::readable(table, base).map_err(|error| as_conflict(table, error))?);
    let filled = if conversions.is_empty() {
        let scan = base.scan(base.snapshot.segments.clone());
        let checked = async {
            check_no_nulls(scan.clone(), &old, &schema).await?;
            let constraints = if is_retyped { constraints } else { TableProperties::default() };
            check_stored_rows(
                &table.executor(),
                Scan { schema: schema.clone(), ..scan },
                &constraints,
            )
            .await
        };
        checked.await
    } else {
        let mut session = session.unwrap_or_else(|| engine().state());
        session.execution_props_mut().query_execution_start_time.get_or_insert(table.now().time);
        convert(&mut transaction, &base, (&schema, &conversions), session).await
    };
    expect_event(transaction.finish(filled).await?)
}

/// Whether the changes would leave the columns as they are, here and after the newest event.
pub async fn changes_nothing(table: &TableContext, changes: &[SchemaChange]) -> Result<bool> {
    let log = table.log();
    let is_unchanged_at = |head: Resolved| -> Result<bool> {
        Ok(head.schema.changed(changes, table.last_column_id())?.0 == *head.schema)
    };
    let is_unchanged = is_unchanged_at(table.latest()?)?;
    if !is_unchanged || table.staging().is_some() {
        return Ok(is_unchanged);
    }
    log.catch_up().await?;
    let newest = log.at(log.next_event() - 1).await?.resolve_branch(Point::Latest, &table.branch);
    // If not, the commit names the event that is in its way.
    Ok(newest.and_then(is_unchanged_at).unwrap_or(false))
}
