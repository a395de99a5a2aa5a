//! Changing a branch's properties.

use ledgerlake_core::event::{Action, Operation};

use crate::context::{TableContext, check_property_name};
use crate::error::Result;
use crate::log::EventInfo;
use crate::transaction::Transaction;

/// Gives each name its value, or takes it away. There is no event if that changes nothing.
pub async fn set_properties(
    table: &TableContext,
    changes: Vec<(String, Option<String>)>,
) -> Result<Option<EventInfo>> {
    let base = table.latest()?;
    let mut properties = base.node.properties().clone();
    for (name, value) in changes {
        check_property_name(&name)?;
        match value {
            Some(value) => properties.insert(name, value),
            None => properties.remove(&name),
        };
    }
    let log = table.log();
    let is_current = |properties: &_| {
        log.state(|state| {
            state.branch(&table.branch).is_some_and(|head| head.properties() == properties)
        })
    };
    if base.node.properties() == &properties {
        log.catch_up().await?;
        // If not, the commit names the event that is in its way.
        if is_current(&properties) {
            return Ok(None);
        }
    }
    let transaction = Transaction::on_snapshot(table, &base, Operation::SetProperties);
    transaction.with(Action::SetProperties(properties.into())).commit().await.map(Some)
}
