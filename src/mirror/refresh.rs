//! Brings a mirror up to the newest event.

use ledgerlake_core::history::History;
use ledgerlake_core::state::TableState;

use super::manifests::Lister;
use super::metadata::{HASH, Metadata, Stored, path_of};
use super::names::{HINT, Listing, version_at};
use super::shelf::Shelf;
use super::states::States;
use crate::context::TableContext;
use crate::error::{Error, ErrorKind, Result};
use crate::store::staged_for;

/// A catalog, or a query that is being planned, may still name an older metadata file.
const VERSIONS_KEPT: usize = 20;
/// Each is for events that came during the one before.
const MAX_ROUNDS: usize = 20;

/// What [`AppendableTable::mirror`](crate::AppendableTable::mirror) wrote, which has an example.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Mirrored {
    /// The full path or the URL of the newest metadata file.
    pub metadata: String,
    /// The newest event that it takes into account.
    pub event: u64,
    /// How many snapshots it has.
    pub snapshots: u64,
    /// The events of the states that it lacks, since a reader would misread them or an erasure changed them.
    pub left_out: Vec<u64>,
}

/// The newest event that took files or cells away.
pub(super) fn last_loss(state: &TableState) -> Option<u64> {
    state.last_reclaim().max(state.last_erasure())
}

/// One that `sweeps` goes through all states, and deletes what none of them needs.
pub async fn refresh(table: &TableContext, mut sweeps: bool) -> Result<Mirrored> {
    let log = table.log();
    for _ in 0..MAX_ROUNDS {
        let made = round(table, sweeps).await;
        let known = made.as_ref().map_or(log.next_event().saturating_sub(1), |it| it.event);
        log.catch_up().await?;
        // It may have put back what another writer had just cleared away, or taken what that needs.
        let is_overtaken =
            log.state(last_loss) > Some(known) || (sweeps && log.next_event() > known + 1);
        sweeps |= is_overtaken;
        let is_behind = made.is_ok() && log.next_event() > known + 1 && {
            let files = Listing::of(table.store()).await?;
            files.0.keys().any(|path| version_at(path) > Some(known))
        };
        if !is_overtaken && !is_behind {
            return made;
        }
    }
    Err(Error::conflict("other writers kept changing the table while its mirror was being made"))
}

async fn round(table: &TableContext, sweeps: bool) -> Result<Mirrored> {
    let (log, store, location) = (table.log(), table.store(), table.store().full_path(""));
    // Whoever wrote any of these files had committed its event by then.
    let files = Listing::of(store).await?;
    if !files.has_mirror()
        && let Some(path) = files.0.keys().find(|it| it.ends_with(".metadata.json"))
    {
        return Err(Error::bad_input(format!(
            "{path} belongs to an Iceberg table, and a mirror would overwrite that"
        )));
    }
    let stored = Stored::newest(store, &files).await?;
    log.catch_up().await?;
    log.head()?;
    let look = |history: &History| {
        let is_ours = stored.as_ref().is_some_and(|it| {
            let own = history.events().get(it.event as usize).map(|event| event.hash.to_string());
            own.is_some_and(|hash| it.json["properties"][HASH] == hash) && it.location() == location
        });
        (States::as_of(history, history.next_event() - 1), is_ours, last_loss(history.state()))
    };
    let (states, is_ours, loss) = log.history(look).await?;
    let earlier = stored.as_ref().filter(|it| is_ours && !sweeps && loss <= Some(it.event));
    let mut lister = Lister { log, location: &location, shelf: Shelf::new(store, files, false) };
    let made = Metadata::of(&mut lister, &states, earlier).await?;
    let (mut shelf, event) = (lister.shelf, states.newest.body.event);
    shelf.flush().await?;
    if stored.as_ref().is_none_or(|it| it.json != made.json) {
        store.put(&path_of(event), made.json.to_string().into()).await?;
    }
    store.put(HINT, event.to_string().into()).await?;

    let mut older = Vec::from_iter(shelf.listed.0.keys().filter_map(|path| version_at(path)));
    older.retain(|&version| is_ours && version < event && Some(version) >= loss);
    older.sort_unstable();
    let older = &older[older.len().saturating_sub(VERSIONS_KEPT - 1)..];
    let is_unwanted = |path: &str| match version_at(path) {
        Some(version) => version != event && !older.contains(&version),
        None => {
            let target = staged_for(path).unwrap_or(path);
            let is_due = target == HINT || version_at(target) >= loss.or(Some(0));
            earlier.is_none() && !is_due && !shelf.used.contains_key(target)
        }
    };
    shelf.listed.delete(store, is_unwanted).await?;
    warn(&made);
    Ok(Mirrored {
        metadata: store.full_path(&path_of(event)),
        event,
        snapshots: made.snapshots,
        left_out: made.left_out.iter().map(|it| it.0).collect(),
    })
}

fn warn(made: &Metadata) {
    let refused = made.left_out.iter().filter_map(|(event, why)| Some((event, why.as_ref()?)));
    let refused = Vec::from_iter(refused.filter(|(_, why)| why.kind() == ErrorKind::BadInput));
    if let Some((event, why)) = refused.last() {
        // Its advice is for the present.
        let (why, more) = (why.to_string(), refused.len() - 1);
        let why = why.rsplit_once("; ").map_or(&why[..], |it| it.0);
        let more = if more > 0 { format!(" and {more} before it") } else { String::new() };
        tracing::warn!("the mirror leaves out the state of event {event}{more}: {why}");
    }
    for (name, why) in &made.names_left_out {
        tracing::warn!("the mirror leaves out the name {name:?}, since {why}");
    }
}
