//! A handle's checked copy of the ledger, and how it keeps up with the store.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt};
use ledgerlake_core::digest::Digest;
use ledgerlake_core::event::{Event, Pack, Seal, unseal};
use ledgerlake_core::history::{History, Snapshot};
use ledgerlake_core::state::{SnapshotIndex, TableState};
use lru::LruCache;

use super::Verify;
use super::events::{decode_events, list_events, read_events};
use super::replay::{Opened, read_ledger};
use super::trust::{Expected, Trust};
use crate::error::{Damage, Error, ErrorKind, Result};
use crate::segment::Files;
use crate::store::Store;

/// Enough for a join of a few points, queried again and again.
const SNAPSHOTS_KEPT: NonZeroUsize = NonZeroUsize::new(8).unwrap();

pub struct Log {
    files: Files,
    known: RwLock<Known>,
    snapshots: Mutex<LruCache<SnapshotIndex, Arc<Snapshot>>>,
    pub trust: Trust,
    pub(super) packing: Mutex<Packing>,
    /// Held while committing, so that one handle's writers don't race each other.
    pub committing: tokio::sync::Mutex<()>,
}

/// The history can run past `head`. A commit that fails, or a read that finds a
/// file gone, learns of newer events without moving the handle.
struct Known {
    history: History,
    head: Option<u64>,
}

/// What a handle knows of the packs.
pub(super) struct Packing {
    /// Those that were passed over on opening, and haven't been made again.
    pub damaged: Vec<Pack>,
    /// Whether none was missing last time. Only the newest are listed then, or
    /// commits would slow down as the ledger grows.
    pub is_caught_up: bool,
}

pub fn no_such_table(store: &Store) -> Error {
    Error::new(ErrorKind::NoSuchTable, format!("there is no table at {store}"))
}

pub fn forked(number: u64, seen: Digest, found: Digest) -> Damage {
    Damage::event(
        number,
        "isn't the one that this handle saw: the ledger was rewritten or replaced",
    )
    .digests(seen, found)
}

impl Log {
    pub async fn open(store: Store, level: Verify, expected: Expected) -> Result<Self> {
        let trust = Trust::new(expected);
        let pinned = trust.read_pin().await?;
        let Opened { history, damaged_packs } = read_ledger(&store, level).await?;
        trust.check(&history, &pinned).map_err(|error| error.within(&store))?;
        let ledger = Self {
            files: Files::new(store),
            trust,
            known: RwLock::new(Known { head: history.next_event().checked_sub(1), history }),
            snapshots: Mutex::new(LruCache::new(SNAPSHOTS_KEPT)),
            packing: Mutex::new(Packing { damaged: damaged_packs, is_caught_up: false }),
            committing: tokio::sync::Mutex::new(()),
        };
        ledger.move_pin().await.map(|()| ledger)
    }

    pub fn store(&self) -> &Store {
        self.files.store()
    }

    pub fn files(&self) -> &Files {
        &self.files
    }

    /// Looks at the state after the newest known event, which may be later than `head`.
    pub fn state<T>(&self, look: impl FnOnce(&TableState) -> T) -> T {
        self.loaded(|history| look(history.state()))
    }

    /// The same, with the events that have led to it since event `seen`.
    pub async fn state_since<T>(
        &self,
        seen: u64,
        look: impl FnOnce(&TableState, &[Arc<Event>]) -> Result<T>,
    ) -> Result<T> {
        self.loaded(|history| {
            look(history.state(), history.events().get(seen as usize + 1..).unwrap_or_default())
        })
    }

    /// A known event.
    pub async fn event(&self, number: u64) -> Result<Arc<Event>> {
        self.history(|history| history.events()[number as usize].clone()).await
    }

    /// Looks at all the known events. That may mean reading them, so it is for work that is about
    /// the whole past, such as an expiry.
    pub async fn history<T>(&self, look: impl FnOnce(&History) -> T) -> Result<T> {
        Ok(self.loaded(look))
    }

    pub(super) fn loaded<T>(&self, look: impl FnOnce(&History) -> T) -> T {
        look(&self.known.read().unwrap_or_else(PoisonError::into_inner).history)
    }

    /// How many events are known, which is the number of the next.
    pub fn next_event(&self) -> u64 {
        self.state(TableState::next_event)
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
        self.loaded(|history| self.trust.check_keys(history))
    }

    /// The newest event that reads take into account.
    pub fn head(&self) -> Result<u64> {
        let head = self.known.read().unwrap_or_else(PoisonError::into_inner).head;
        head.ok_or_else(|| no_such_table(self.store()))
    }

    pub fn advance_to(&self, event: u64) {
        let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
        known.head = known.head.max(Some(event));
    }

    pub(super) fn snapshots(&self) -> MutexGuard<'_, LruCache<SnapshotIndex, Arc<Snapshot>>> {
        self.snapshots.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes in an event that is durable in the store. Another task may have been first.
    pub fn absorb(&self, event: Arc<Event>) -> Result<()> {
        let history = &mut self.known.write().unwrap_or_else(PoisonError::into_inner).history;
        match history.events().get(event.body.event as usize) {
            None => Ok(history.push(event)?),
            Some(seen) if seen.hash == event.hash => Ok(()),
            Some(seen) => Err(forked(event.body.event, seen.hash, event.hash).into()),
        }
    }

    pub async fn reload(&self) -> Result<()> {
        let pinned = self.trust.read_pin().await?;
        self.catch_up().await?;
        let known = self
            .loaded(|history| self.trust.check(history, &pinned).map(|()| history.next_event()))?;
        self.move_pin().await?;
        if let Some(newest) = known.checked_sub(1) {
            self.advance_to(newest);
        }
        Ok(())
    }

    pub async fn move_pin(&self) -> Result<()> {
        let newest = || self.loaded(|history| self.trust.newest_anchor(history));
        let check = |anchor: &_| self.loaded(|history| self.trust.check_extends(history, anchor));
        if let Some(ahead) = self.trust.move_pin(newest, &check).await? {
            self.catch_up().await?;
            check(&ahead)?;
        }
        Ok(())
    }

    /// Learns the events that are new in the store, without moving the handle.
    pub async fn catch_up(&self) -> Result<()> {
        let known = self.next_event();
        let (listed, ()) =
            futures::try_join!(list_events(self.store(), known), self.confirm_newest())?;
        let end = listed.last().map_or(known, |newest| newest + 1);
        let mut events = decode_events(self.store(), known..end);
        while let Some((_, event)) = events.next().await {
            self.absorb(event?)?;
        }
        self.check_trusted()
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
    pub fn read_seen(&self, numbers: Range<u64>) -> impl Stream<Item = Result<(u64, Bytes)>> {
        let read = |number, stored: Bytes| Ok((unseal(number, &stored)?.seal(number)?, stored));
        read_events(self.store(), numbers, read).map(|(number, found)| {
            let (seal, stored) = found?;
            self.check_seal(number, &seal, &stored).map(|()| (number, stored))
        })
    }

    /// Checks that these are the bytes of a known event.
    pub(super) fn check_seen(&self, number: u64, stored: &[u8]) -> Result<()> {
        self.check_seal(number, &unseal(number, stored)?.seal(number)?, stored)
    }

    fn check_seal(&self, number: u64, found: &Seal, stored: &[u8]) -> Result<()> {
        let seen = self.loaded(|history| history.events()[number as usize].clone());
        if found.hash != seen.hash {
            return Err(forked(number, seen.hash, found.hash).into());
        }
        // The one that was seen may have come from a pack, so either could be the bad one.
        if found.signature != seen.signature {
            Event::decode(number, stored)?;
        }
        Ok(())
    }
}
