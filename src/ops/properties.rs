//! Changing a branch's properties, its constraints among them.

use std::sync::Arc;

use ledgerlake_core::event::{Action, Operation, Properties};

use crate::constraints::check_stored_rows;
use crate::context::{TableContext, check_property_name};
use crate::error::Result;
use crate::log::EventInfo;
use crate::properties::TableProperties;
use crate::read::PinnedSnapshot;
use crate::read::cut_to_fit;
use crate::transaction::{Transaction, as_conflict};

/// Gives each name its value, or takes it away.
pub async fn set_properties(
    table: &TableContext,
    changes: Vec<(String, Option<String>)>,
) -> Result<Option<EventInfo>> {
    let names = Vec::from_iter(changes.iter().map(|(name, value)| match value {
        Some(_) => format!("SET ({name} = ?)"),
        None => format!("RESET ({name})"),
    }));
    let table =
        &table.with_info(|info| _ = info.statement.get_or_insert(cut_to_fit(names.join(", "))));
    change_properties(table, |properties| {
        for (name, value) in changes {
            check_property_name(&name)?;
            match value {
                Some(value) => properties.insert(name, value),
                None => properties.remove(&name),
            };
        }
        Ok(())
    })
    .await
}

/// There is no event if `change` changes nothing. The rows that are there must keep a new constraint.
pub async fn change_properties(
    table: &TableContext,
    change: impl FnOnce(&mut Properties) -> Result<()>,
) -> Result<Option<EventInfo>> {
    let (base, log) = (table.latest()?, table.log());
    let mut properties = base.node.properties().clone();
    change(&mut properties)?;
    if base.node.properties() == &properties {
        log.catch_up().await?;
        let is_current = log.state(|state| {
            state.branch(&table.branch).is_some_and(|head| head.properties() == &properties)
        });
        // If not, the commit names the event that is in its way.
        if is_current || table.staging().is_some() {
            return Ok(None);
        }
    }
    let old = TableProperties::of(base.node.properties(), &base.schema).unwrap_or_default();
    let added = TableProperties::of(&properties, &base.schema)?.constraints_beyond(&old);
    let mut transaction = Transaction::on_snapshot(table, &base, Operation::SetProperties);
    transaction.check_info()?;
    if added.has_constraints() {
        transaction.reads.rows_at = Some(base.ledger_head);
        let base =
            PinnedSnapshot::readable(table, base).map_err(|error| as_conflict(table, error))?;
        let scan = Arc::new(base.clone()).scan(base.snapshot.segments.clone());
        check_stored_rows(&table.executor(), scan, &added).await?;
    }
    transaction.with(Action::SetProperties(properties.into())).commit().await.map(Some)
}
