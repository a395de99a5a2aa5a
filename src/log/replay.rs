//! Reads a whole ledger for a new handle, from packs where the level allows.
//!
//! The newest event always comes from its own object, and the chain back from it
//! vouches for whatever the packs held. Until that last link holds, their events
//! are believed by nothing, which is why only a new history is built from packs.

use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use ledgerlake_core::event::{Event, Pack};
use ledgerlake_core::history::History;

use super::Verify;
use super::events::{decode_events, list_events};
use super::packs::{list_packs, read_packs};
use crate::error::{Damage, Error, ErrorKind, Result};
use crate::store::Store;

pub struct Opened {
    pub history: History,
    /// The packs that were passed over. A later commit makes them again.
    pub damaged_packs: Vec<Pack>,
}

pub async fn read_ledger(store: &Store, level: Verify) -> Result<Opened> {
    // Packs first: each is made after its events, so a later listing has those.
    let packs = list_packs(store).await?;
    if level == Verify::OnRead && !packs.is_empty() {
        match through_packs(store, &packs).await {
            Ok(Some(opened)) => return Ok(opened),
            Err(error) if !is_about_content(&error) => return Err(error),
            // The events' own objects tell whether the fault is theirs or a pack's.
            _ => {}
        }
    }
    let mut history = History::default();
    let end = list_events(store, 0).await?.last().map_or(0, |newest| newest + 1);
    read_own_objects(store, 0..end, &mut history).await?;
    check_none_runs_past(store, &packs, end).await?;
    let is_misled = level == Verify::OnRead && !packs.is_empty();
    if is_misled {
        tracing::warn!(
            "the packs of {store} don't match its events, and were passed over; verify names them"
        );
    }
    let damaged_packs = packs.into_iter().filter(|_| is_misled).map(|(pack, _)| pack).collect();
    Ok(Opened { history, damaged_packs })
}

fn is_about_content(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Integrity | ErrorKind::NewerFormat)
}

/// `None` if no event is listed from the end of the packs on.
async fn through_packs(store: &Store, packs: &[(Pack, u64)]) -> Result<Option<Opened>> {
    let packed = packs.iter().map(|(pack, _)| pack.events().end).max().unwrap_or(0);
    let mut outermost = packs.to_vec();
    outermost.dedup_by(|(next, _), (kept, _)| next.events().end <= kept.events().end);
    // The first packs are on their way while the newest events are listed and read.
    let mut decoded = pin!(read_packs(store, outermost).peekable());
    let (last, _) = futures::join!(read_unpacked(store, packed), decoded.as_mut().peek());
    let last = last?;
    let Some(first_own) = last.first().map(|event| event.body.event) else {
        return Ok(None);
    };
    let mut opened = Opened { history: History::default(), damaged_packs: Vec::new() };
    while let Some((pack, events)) = decoded.next().await {
        let events = match events {
            Ok(events) => events,
            Err(error) if error.kind() == ErrorKind::Integrity => {
                tracing::warn!(
                    "{}",
                    error.damage().iter().map(Damage::to_string).collect::<String>()
                );
                opened.damaged_packs.push(pack);
                continue;
            }
            Err(error) => return Err(error),
        };
        read_own_objects(
            store,
            opened.history.next_event()..pack.events().start,
            &mut opened.history,
        )
        .await?;
        for event in events.into_iter().filter(|event| event.body.event < first_own) {
            opened.history.push(event)?;
        }
    }
    read_own_objects(store, opened.history.next_event()..first_own, &mut opened.history).await?;
    last.into_iter().try_for_each(|event| opened.history.push(event))?;
    opened.history.check_covering_signatures()?;
    Ok(Some(opened))
}

/// The events that follow the first `packed`, or else the last of those, which is then the newest.
async fn read_unpacked(store: &Store, packed: u64) -> Result<Vec<Arc<Event>>> {
    let Some(&newest) = list_events(store, packed.saturating_sub(1)).await?.last() else {
        return Ok(Vec::new());
    };
    decode_events(store, packed.min(newest)..newest + 1).map(|(_, event)| event).try_collect().await
}

async fn read_own_objects(store: &Store, numbers: Range<u64>, history: &mut History) -> Result<()> {
    let mut events = decode_events(store, numbers);
    while let Some((_, event)) = events.next().await {
        history.push(event?)?;
    }
    Ok(())
}

/// A sound pack that holds events from `end` on shows that the ledger was cut off.
async fn check_none_runs_past(store: &Store, packs: &[(Pack, u64)], end: u64) -> Result<()> {
    let past = packs.iter().filter(|(pack, _)| pack.events().end > end);
    let mut past = read_packs(store, past.copied().collect());
    while let Some((pack, events)) = past.next().await {
        match events {
            Ok(events) if !events.is_empty() => return Err(cut_off(pack, end).into()),
            Err(error) if error.kind() != ErrorKind::Integrity => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

pub fn cut_off(pack: Pack, end: u64) -> Damage {
    Damage::event(
        end,
        format!("is missing: the ledger was cut off, since {} runs past it", pack.path()),
    )
}
