//! Reads as much of a damaged ledger as can be trusted, mending it from packs.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use futures::StreamExt;
use ledgerlake_core::digest::Digest;
use ledgerlake_core::event::Event;
use ledgerlake_core::history::History;

use crate::error::{ErrorKind, Result};
use crate::log::{
    Recent, StoredEvent, decode_events, list_events, list_packs, read_pack, read_recent,
};
use crate::store::Store;

#[derive(Default)]
pub struct Recovered {
    /// The events from 0 up to the first that is lost.
    pub history: History,
    /// Their bytes.
    pub stored: Vec<Bytes>,
    /// Those of them that came from a pack.
    pub mended: Vec<u64>,
    /// How many events the ledger had, as far as anything shows.
    pub length: u64,
    /// The events after the break that are sound in themselves.
    pub left_out: Vec<Arc<Event>>,
}

/// `None` for damage. Any other failure says nothing about the table.
pub fn unless_damaged<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::Integrity => Ok(None),
        other => other.map(Some),
    }
}

pub async fn recover(store: &Store) -> Result<Recovered> {
    let mut copies = read_copies(store).await?;
    let listed = list_events(store, 0).await?;
    let mut end = 0;
    while copies.contains_key(&end) || listed.binary_search(&end).is_ok() {
        end += 1;
    }
    let mut own = Vec::new();
    let mut reads = decode_events(store, 0..end);
    while let Some((_, event)) = reads.next().await {
        own.push(unless_damaged(event)?);
    }
    // From the newest back, so that what an event's own object links to decides between
    // the two copies of the one before. A pack alone never outvotes an own object.
    let (mut chosen, mut linked) = (Vec::new(), None::<Digest>);
    for number in (0..end).rev() {
        let candidates = [(own.pop().flatten(), false), (copies.remove(&number), true)];
        let mut candidates =
            candidates.into_iter().filter_map(|(stored, is_copy)| Some((stored?, is_copy)));
        let choice = candidates.find(|((event, _), is_copy)| {
            linked.is_none_or(|hash| hash == event.hash)
                && (!is_copy || event.check_signature().is_ok())
        });
        let is_vouched = |is_copy: bool| !is_copy || linked.is_some();
        linked = choice
            .as_ref()
            .filter(|choice| is_vouched(choice.1))
            .and_then(|((event, _), _)| event.body.prev);
        chosen.push(choice);
    }
    let length = listed.last().map_or(0, |newest| newest + 1).max(end);
    let mut recovered = Recovered { length, ..Recovered::default() };
    for ((event, stored), is_copy) in chosen.into_iter().rev().map_while(|choice| choice) {
        let number = event.body.event;
        if unless_damaged(recovered.history.push(event).map_err(Into::into))?.is_none() {
            break;
        }
        recovered.stored.push(stored);
        recovered.mended.extend(is_copy.then_some(number));
    }
    let later =
        &listed[listed.partition_point(|&number| number < recovered.history.next_event())..];
    for run in later.chunk_by(|number, next| number + 1 == *next) {
        let mut events = decode_events(store, run[0]..run[0] + run.len() as u64);
        while let Some((_, event)) = events.next().await {
            recovered.left_out.extend(unless_damaged(event)?.map(|(event, _)| event));
        }
    }
    Ok(recovered)
}

/// The events in the packs that are sound in themselves.
async fn read_copies(store: &Store) -> Result<HashMap<u64, StoredEvent>> {
    let mut copies = HashMap::new();
    for (pack, _) in list_packs(store).await? {
        let Some(stored) = unless_damaged(read_pack(store, pack).await)?.flatten() else {
            continue;
        };
        let decode = move || {
            let pieces = pack.split(&stored)?.into_iter().map(|piece| stored.slice_ref(piece));
            Ok(pack.events().zip(pack.decode(&stored)?.into_iter().zip(pieces)).collect::<Vec<_>>())
        };
        copies.extend(unless_damaged(store.block(decode).await)?.into_iter().flatten());
    }
    for Recent { events, .. } in read_recent(store).await? {
        let decode = |(number, stored): (u64, Bytes)| {
            Some((number, (Event::decode_copy(number, &stored).ok()?, stored)))
        };
        copies.extend(events.into_iter().flatten().filter_map(decode));
    }
    Ok(copies)
}
