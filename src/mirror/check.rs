//! Holds a mirror to the ledger, by working out what it should be.

use ledgerlake_core::history::History;

use super::manifests::Lister;
use super::metadata::{Metadata, Stored, path_of};
use super::names::{HINT, Listing};
use super::refresh::last_loss;
use super::shelf::Shelf;
use super::states::States;
use crate::error::{Damage, ErrorKind, Result};
use crate::log::{Expected, Log, Verify};
use crate::store::Store;

/// Gives the event that the table's mirror is right as of, if it has one that could be checked.
pub async fn check(store: &Store) -> Result<Option<u64>> {
    let files = Listing::of(store).await?;
    if !files.has_mirror() {
        return Ok(None);
    }
    let Some(stored) = Stored::newest(store, &files).await? else {
        return Ok(None);
    };
    let log = Log::open(store.clone(), Verify::OnRead, Expected::default()).await?;
    let is_stale = || log.state(last_loss) > Some(stored.event);
    let checked = if is_stale() { Ok(()) } else { compare(&log, files, &stored).await };
    if checked.as_ref().is_err_and(|error| error.kind() == ErrorKind::Integrity) {
        log.catch_up().await?;
    }
    if is_stale() {
        tracing::warn!(
            "the mirror wasn't checked: it ends at event {}, and may list what was reclaimed or erased since; run mirror again",
            stored.event
        );
        return Ok(None);
    }
    if stored.location() != store.full_path("") {
        tracing::warn!(
            "the mirror names the files in {}; run mirror again if the table has moved",
            stored.location()
        );
    }
    checked.map(|()| Some(stored.event))
}

async fn compare(log: &Log, files: Listing, stored: &Stored) -> Result<()> {
    let (store, location) = (log.store(), stored.location());
    let wrong = || Damage::mirror(path_of(stored.event), "doesn't list what the ledger does");
    let states = |history: &History| {
        (stored.event < history.next_event()).then(|| States::as_of(history, stored.event))
    };
    let states = log.history(states).await?.ok_or_else(wrong)?;
    let mut lister = Lister { log, location: &location, shelf: Shelf::new(store, files, true) };
    match Metadata::of(&mut lister, &states, None).await {
        Ok(expected) if expected.json == stored.json => {}
        Err(error) if error.kind() != ErrorKind::BadInput => return Err(error),
        _ => return Err(wrong().into()),
    }
    // A writer that was killed may have left the hint behind.
    if let Some(hint) = store.get(HINT).await? {
        let named = String::from_utf8_lossy(&store.bytes_of(hint).await?).parse::<u64>().ok();
        if named.is_none_or(|event| event < stored.event) {
            tracing::warn!("{HINT} doesn't name the mirror's newest version; run mirror again");
        }
    }
    Ok(())
}
