//! Reads the whole past into memory, from packs where they are sound.
//!
//! Until a known event links back to them, the packs' events are believed by nothing.

use std::ops::Range;
use std::sync::Arc;

use futures::StreamExt;
use ledgerlake_core::event::{Event, Pack};
use ledgerlake_core::history::History;
use ledgerlake_core::proof::CompactRange;

use super::events::decode_events;
use super::faults::Faults;
use super::packs::read_packs;
use crate::error::{Damage, Error, ErrorKind, Mismatch, Result};
use crate::store::Store;

pub fn is_about_content(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Integrity | ErrorKind::NewerFormat)
}

/// The events before `first`, and then `tail`.
pub async fn read_history(
    store: &Store,
    mut packs: Vec<(Pack, u64)>,
    (first, tail): (u64, &[Arc<Event>]),
    faults: &Faults,
) -> Result<History> {
    packs.retain(|(pack, _)| pack.events().end <= first);
    packs.dedup_by(|(next, _), (kept, _)| next.events().end <= kept.events().end);
    let (mut history, mut decoded) = (History::default(), read_packs(store, packs));
    while let Some((pack, events)) = decoded.next().await {
        let Some(events) = faults.unless_damaged(events)? else {
            continue;
        };
        read_own_objects(store, history.next_event()..pack.events().start, &mut history).await?;
        events.into_iter().try_for_each(|event| history.push(event))?;
    }
    read_own_objects(store, history.next_event()..first, &mut history).await?;
    tail.iter().try_for_each(|event| history.push(event.clone()))?;
    history.check_covering_signatures()?;
    Ok(history)
}

/// The same for a ledger that is known to have this Merkle `tree`.
pub async fn read_known_history(
    store: &Store,
    packs: Vec<(Pack, u64)>,
    tail: (u64, &[Arc<Event>]),
    tree: &CompactRange,
    faults: &Faults,
) -> Result<History> {
    match read_history(store, packs.clone(), tail, faults).await {
        Ok(history) if history.state().events() == tree => return Ok(history),
        Err(error) if !is_about_content(&error) => return Err(error),
        // The events' own objects tell whether the fault is theirs or a pack's.
        _ => {}
    }
    let mut history = History::default();
    read_own_objects(store, tree.leaves(), &mut history).await?;
    if history.state().events() != tree {
        let problem = "isn't the one that this handle saw: it was rewritten or replaced";
        return Err(Damage::ledger(Mismatch::Forked, problem).into());
    }
    faults.note_misled(store, packs.into_iter().map(|(pack, _)| pack.path()).collect());
    Ok(history)
}

async fn read_own_objects(store: &Store, numbers: Range<u64>, history: &mut History) -> Result<()> {
    let mut events = decode_events(store, numbers);
    while let Some((_, event)) = events.next().await {
        history.push(event?.0)?;
    }
    Ok(())
}
