//! A handle's checked view of the ledger, and how it keeps up with the store.

use std::num::NonZeroUsize;
use std::ops::{Deref, Range};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt};
use ledgerlake_core::checkpoint::{Unloaded, window_start};
use ledgerlake_core::event::{Body, Event, Seal, StandIns, unseal};
use ledgerlake_core::history::{LiveSegment, Snapshot};
use ledgerlake_core::proof::MerkleTree;
use ledgerlake_core::state::{SnapshotNode, TableState};
use lru::LruCache;

use super::Verify;
use super::checkpoints::load_parts;
use super::events::{decode_events, list_events, read_events};
use super::exported::read_exported;
use super::open::open;
use super::position::Position;
use super::trust::{Expected, Trust};
use super::windows::{Windows, forked};
use crate::error::{Error, ErrorKind, Result};
use crate::segment::Files;
use crate::store::Store;

/// Enough for a join of a few points, queried again and again.
const SNAPSHOTS_KEPT: NonZeroUsize = NonZeroUsize::new(8).unwrap();

/// By the address of their node, which is kept with them. Its number and its id may be a
/// checkpoint's false claim.
type Snapshots = LruCache<usize, (Arc<SnapshotNode>, StandIns, Arc<Snapshot>)>;

pub struct Log {
    files: Files,
    windows: Windows,
    /// The known events can run past it. A commit that fails, or a read that finds a
    /// file gone, learns of newer events without moving the handle.
    head: Mutex<Option<Position>>,
    snapshots: Mutex<Snapshots>,
    /// Set for an export whose files aren't all the ledger's.
    pub exported: Option<StandIns>,
    /// Grown only for proofs.
    pub(super) merkle_tree: Mutex<MerkleTree>,
    pub trust: Trust,
    /// Held while committing, so that one handle's writers don't race each other.
    pub committing: tokio::sync::Mutex<()>,
}

/// An event, with the snapshot that its branch pointed to after it.
pub struct Committed {
    pub event: Arc<Event>,
    pub head: Option<Arc<SnapshotNode>>,
}

impl Committed {
    /// The segments that have the rows which it added or changed.
    pub fn new_rows(&self) -> Vec<LiveSegment> {
        let new = self.event.body.with_new_rows();
        new.into_iter().filter_map(|record| Some(self.head.as_ref()?.own(record))).collect()
    }
}

pub fn no_such_table(store: &Store) -> Error {
    Error::new(ErrorKind::NoSuchTable, format!("there is no table at {store}"))
}

impl Deref for Log {
    type Target = Windows;

    fn deref(&self) -> &Windows {
        &self.windows
    }
}

impl Log {
    pub async fn open(store: Store, level: Verify, expected: Expected) -> Result<Self> {
        let trust = Trust::new(expected);
        let pinned = trust.read_pin().await?;
        let windows = open(&store, level).await?;
        trust.check(&windows, &pinned).await.map_err(|error| error.within(&store))?;
        let exported =
            read_exported(&store, &windows.state(|state| state.stand_ins().clone())).await?;
        let log = Self {
            exported,
            files: Files::new(store),
            windows,
            head: Mutex::default(),
            snapshots: Mutex::new(LruCache::new(SNAPSHOTS_KEPT)),
            merkle_tree: Mutex::default(),
            trust,
            committing: tokio::sync::Mutex::new(()),
        };
        log.advance_through(log.next_event()).await?;
        log.move_pin().await.map(|()| log)
    }

    pub fn files(&self) -> &Files {
        &self.files
    }

    /// Asks about the newest state, and loads the parts that that takes.
    pub async fn ask_state<T>(
        &self,
        question: impl Fn(&TableState) -> Result<T, Unloaded>,
    ) -> Result<T> {
        let checkpoint = || window_start(self.next_event().saturating_sub(1));
        loop {
            let (asked_at, unloaded) = match (checkpoint(), self.state(&question)) {
                (_, Ok(answer)) => return Ok(answer),
                (asked_at, Err(unloaded)) => (asked_at, unloaded),
            };
            let lost = load_parts(self.store(), unloaded).await?;
            if lost.is_empty() {
                continue;
            }
            // A later checkpoint may have superseded them.
            self.catch_up().await?;
            if asked_at == checkpoint() && self.faults.note_unusable(self.store(), lost) {
                self.whole().await?;
            }
        }
    }

    /// Loads what it takes to check `body` as the next event.
    pub async fn load_for(&self, body: &Body) -> Result<()> {
        if self.state(|state| state.lacks_lineage_for(body)) {
            self.whole().await?;
        }
        self.ask_state(|state| state.load_for(body)).await
    }

    /// A known event.
    pub async fn event(&self, number: u64) -> Result<Arc<Event>> {
        Ok(self.at(number).await?.get())
    }

    /// Known events.
    pub async fn events(&self, numbers: Range<u64>) -> Result<Vec<Committed>> {
        let mut events = Vec::new();
        while let Some(next) = numbers.clone().nth(events.len()) {
            self.at(next).await?.with(|window| {
                events.extend((next..numbers.end.min(window.next_event())).map(|number| {
                    let event = window.event(number).clone();
                    Committed { head: window.branch_at(&event.body.branch, number).cloned(), event }
                }))
            });
        }
        Ok(events)
    }

    /// Looks for the event in the store unless it is known, and says whether it is now.
    pub async fn ensure_loaded(&self, event: u64) -> Result<bool> {
        if event >= self.next_event() {
            self.catch_up().await?;
        }
        Ok(event < self.next_event())
    }

    /// Refuses a table that no trusted key has signed.
    pub fn check_trusted(&self) -> Result<()> {
        self.trust.check_signed(self)
    }

    fn head_slot(&self) -> MutexGuard<'_, Option<Position>> {
        self.head.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The newest event that reads take into account.
    pub fn head(&self) -> Result<Position> {
        self.head_slot().clone().ok_or_else(|| no_such_table(self.store()))
    }

    /// Moves the handle on until it has seen the first so many `events`.
    pub async fn advance_through(&self, events: u64) -> Result<()> {
        let is_behind =
            |head: &Option<Position>| head.as_ref().map_or(0, |it| it.event + 1) < events;
        if is_behind(&self.head_slot()) {
            let position = self.at(events - 1).await?;
            Some(self.head_slot())
                .filter(|head| is_behind(head))
                .into_iter()
                .for_each(|mut head| *head = Some(position.clone()));
        }
        Ok(())
    }

    /// Its segments are as they are stored now, after all the known erasures.
    pub fn snapshot(&self, node: &Arc<SnapshotNode>) -> Arc<Snapshot> {
        let (key, stand_ins) =
            (Arc::as_ptr(node).addr(), self.exported.clone().unwrap_or_else(|| self.stand_ins()));
        let mut kept = self.snapshots.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((.., known)) = kept.get(&key).filter(|(_, then, _)| then.is_same(&stand_ins)) {
            return known.clone();
        }
        let mut snapshot = node.spelled_out();
        snapshot
            .segments
            .iter_mut()
            .for_each(|live| live.stand_in = stand_ins.get(live.record.id).cloned());
        let snapshot = Arc::new(snapshot);
        kept.put(key, (node.clone(), stand_ins, snapshot.clone()));
        snapshot
    }

    pub fn stand_ins(&self) -> StandIns {
        self.state(|state| state.stand_ins().clone())
    }

    pub async fn reload(&self) -> Result<()> {
        let pinned = self.trust.read_pin().await?;
        self.catch_up().await?;
        let known = self.next_event();
        self.trust.check(self, &pinned).await?;
        self.move_pin().await?;
        self.advance_through(known).await
    }

    pub async fn move_pin(&self) -> Result<()> {
        if let Some(ahead) = self.trust.move_pin(self).await? {
            self.catch_up().await?;
            self.check_extends(&ahead).await?;
        }
        Ok(())
    }

    /// Learns the events that are new in the store, without moving the handle.
    pub async fn catch_up(&self) -> Result<()> {
        Box::pin(async move {
            let known = self.next_event();
            let (listed, ()) =
                futures::try_join!(list_events(self.store(), known), self.confirm_newest())?;
            let end = listed.last().map_or(known, |newest| newest + 1);
            let mut events = decode_events(self.store(), known..end);
            while let Some((_, event)) = events.next().await {
                self.push(event?).await?;
            }
            self.check_trusted()
        })
        .await
    }

    /// Checks that the newest known event is still there, unchanged.
    pub async fn confirm_newest(&self) -> Result<()> {
        let known = self.next_event();
        self.confirm(known.saturating_sub(1)..known).await
    }

    /// Checks that every known event is still there, unchanged.
    pub async fn confirm_all(&self) -> Result<()> {
        self.confirm(0..self.next_event()).await
    }

    async fn confirm(&self, numbers: Range<u64>) -> Result<()> {
        self.read_seen(numbers).map_ok(drop).try_collect().await
    }

    /// Reads known events from their own objects, and refuses any that has changed.
    pub fn read_seen(
        &self,
        numbers: Range<u64>,
    ) -> impl Stream<Item = Result<(u64, Bytes)>> + Send {
        let read = |number, stored: Bytes| Ok((unseal(number, &stored)?.seal(number)?, stored));
        read_events(self.store(), numbers, read).then(move |(number, found)| async move {
            let (seal, stored) = found?;
            check_seal(&*self.event(number).await?, &seal, &stored).map(|()| (number, stored))
        })
    }
}

fn check_seal(seen: &Event, found: &Seal, stored: &[u8]) -> Result<()> {
    if found.hash != seen.hash {
        return Err(forked(seen.body.event, seen.hash, found.hash).into());
    }
    // The one that was seen may have come from a pack, so either could be the bad one.
    if found.signature != seen.signature {
        Event::decode(seen.body.event, stored)?;
    }
    Ok(())
}
