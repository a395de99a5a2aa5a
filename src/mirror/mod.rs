//! Iceberg metadata over a table's own files, so that other engines can read it.
//!
//! A mirror follows from the ledger alone, and each of its files is named by what it lists. So making
//! it again writes only what is new, and any number of writers may do so at once.

#[cfg(feature = "iceberg")]
mod check;
#[cfg(feature = "iceberg")]
mod manifests;
#[cfg(feature = "iceberg")]
mod metadata;
mod names;
#[cfg(feature = "iceberg")]
mod refresh;
#[cfg(feature = "iceberg")]
mod shelf;
#[cfg(feature = "iceberg")]
mod states;
#[cfg(feature = "iceberg")]
mod types;

use ledgerlake_core::event::{MAIN, Operation};

#[cfg(feature = "iceberg")]
pub use check::check;
pub use names::{FOLDER, is_ours};
#[cfg(feature = "iceberg")]
pub use refresh::{Mirrored, refresh};

use crate::context::TableContext;
use crate::error::{ErrorKind, Result};
use crate::properties::MIRROR;
use names::Listing;

#[cfg(not(feature = "iceberg"))]
async fn refresh(_: &TableContext, _sweeps: bool) -> Result<()> {
    Err(crate::error::Error::bad_input("a mirror needs ledgerlake's cargo feature \"iceberg\""))
}

/// Keeps the mirror current if the table asks for that. A failure is only a warning.
pub async fn after_commit(table: &TableContext, event: u64, operation: Operation) {
    let is_asked = |state: &ledgerlake_core::state::TableState| {
        state.branch(MAIN).is_some_and(|head| head.properties().contains_key(MIRROR))
    };
    // A rollback can take the property away, but the rows that it undoes mustn't stay current.
    let is_due = table.log().state(is_asked)
        || (operation == Operation::Rollback
            && Listing::of(table.store()).await.is_ok_and(|files| files.has_mirror()));
    if is_due && let Err(error) = Box::pin(refresh(table, false)).await {
        tracing::warn!("event {event} is committed, but the mirror is out of date: {error}");
    }
}

/// Leaves nothing in a mirror of what was reclaimed or erased.
pub async fn scrub(table: &TableContext) -> Result<()> {
    if table.log().state(|state| state.last_reclaim().or(state.last_erasure())).is_none() {
        return Ok(());
    }
    let files = Listing::of(table.store()).await?;
    if !files.has_mirror() {
        return Ok(());
    }
    match Box::pin(refresh(table, true)).await {
        Err(error) if error.kind() == ErrorKind::BadInput => {
            tracing::warn!("the mirror is deleted, since it can't be made again: {error}");
            files.delete(table.store(), |_| true).await
        }
        refreshed => refreshed.map(drop),
    }
}
