//! Copies of the newest events, which no pack has yet. They have fixed names, so a reader finds the
//! end of the ledger without listing all of it.
//!
//! One copy has the events since the last checkpoint. The other has only the last few, so that the
//! first needn't be written as often.

use std::ops::RangeInclusive;

use bytes::Bytes;
use ledgerlake_core::checkpoint::window_start;
use serde::{Deserialize, Serialize};

use super::packs::read_copy;
use crate::error::{Damage, Result};
use crate::store::Store;

pub const RECENT: [&str; 2] = ["_packs/recent.jsonl", "_packs/newest.jsonl"];

/// How many events there are from one writing of each to the next.
const EVERY: [u64; 2] = [50, 5];
/// A shorter ledger needs no copy.
pub const FIRST_DUE: u64 = 24;
/// A larger event is left out, since it would be written again and again.
const MAX_EVENT_BYTES: usize = 64 << 10;
const LEFT_OUT: &[u8] = b"\n\n";

/// At most so many events follow the last one that is copied, unless a writer failed.
pub const UNCOPIED: u64 = EVERY[1] - 1;

#[derive(Serialize, Deserialize)]
struct Header {
    first: u64,
}

/// One of the two, unchecked.
pub struct Recent {
    pub path: &'static str,
    /// Each event's number and stored bytes.
    pub events: Result<Vec<(u64, Bytes)>>,
}

/// The copies to write after the commit of `event`, each with its events. That is both if they are
/// to be `renewed`.
pub fn due_after(event: u64, renewed: bool) -> Vec<(&'static str, RangeInclusive<u64>)> {
    let [long, short] = EVERY.map(|every| (event + 1).is_multiple_of(every));
    let long = long || event == window_start(event);
    let copies = [
        (long || renewed).then(|| (RECENT[0], window_start(event)..=event)),
        (short && !long || renewed).then(|| (RECENT[1], event - event % EVERY[0]..=event)),
    ];
    copies.into_iter().flatten().filter(|_| renewed || event >= FIRST_DUE).collect()
}

pub fn encode_recent(first: u64, events: &[Bytes]) -> Vec<u8> {
    let mut copy = serde_json::to_vec(&Header { first }).unwrap_or_default();
    copy.push(b'\n');
    for stored in events {
        copy.extend_from_slice(if stored.len() > MAX_EVENT_BYTES { LEFT_OUT } else { stored });
    }
    copy
}

fn split(copy: &Bytes) -> Option<Vec<(u64, Bytes)>> {
    let mut ends = memchr::memchr_iter(b'\n', copy).map(|newline| newline + 1);
    let mut start = ends.next()?;
    let Header { first } = serde_json::from_slice(&copy[..start]).ok()?;
    let mut events = Vec::new();
    for (number, end) in (first.checked_add(1 << 40).map(|_| first)?..).zip(ends.skip(1).step_by(2))
    {
        events.push((number, copy.slice(start..end)));
        start = end;
    }
    let is_in_one_window = events.last().is_some_and(|last| window_start(last.0) <= first);
    events.retain(|(_, stored)| stored != LEFT_OUT);
    (start == copy.len() && is_in_one_window).then_some(events)
}

/// Those that exist.
pub async fn read_recent(store: &Store) -> Result<Vec<Recent>> {
    let read = async |path: &'static str| -> Result<_> {
        let broken = || Damage::copy(path.to_owned(), "it isn't a run of events").into();
        let copy = read_copy(store, path).await?;
        Ok(copy.map(|copy| Recent { path, events: split(&copy).ok_or_else(broken) }))
    };
    let (long, short) = futures::try_join!(read(RECENT[0]), read(RECENT[1]))?;
    Ok(long.into_iter().chain(short).collect())
}
