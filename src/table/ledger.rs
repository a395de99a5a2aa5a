//! A handle's checked copy of the ledger, and how it keeps up with the store.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt};
use lru::LruCache;

use super::Verify;
use super::opening::{Opened, decode_events, read_ledger};
use super::packing::Packing;
use super::trust::{Expected, Trust};
use crate::error::{Damage, Error, ErrorKind, Result};
use crate::history::{History, NodeId, Snapshot};
use crate::ledger::{Digest, Event, Seal, unseal};
use crate::store::Store;

/// Enough for a join of a few points, queried again and again.
const SNAPSHOTS_KEPT: NonZeroUsize = NonZeroUsize::new(8).unwrap();

pub struct Ledger {
    store: Store,
    state: RwLock<State>,
    snapshots: Mutex<LruCache<NodeId, Arc<Snapshot>>>,
    pub trust: Trust,
    pub packing: Mutex<Packing>,
    /// Held while committing, so that one handle's writers don't race each other.
    pub committing: tokio::sync::Mutex<()>,
}

/// The history can run past `head`. A commit that fails, or a read that finds a
/// file gone, learns of newer events without moving the handle.
struct State {
    history: History,
    head: Option<u64>,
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

impl Ledger {
    pub async fn open(store: Store, level: Verify, expected: Expected) -> Result<Self> {
        let trust = Trust::new(expected);
        let pinned = trust.read_pin().await?;
        let Opened { history, damaged_packs } = read_ledger(&store, level).await?;
        trust.check(&history, &pinned).map_err(|error| error.within(&store))?;
        let ledger = Self {
            store,
            trust,
            state: RwLock::new(State { head: history.len().checked_sub(1), history }),
            snapshots: Mutex::new(LruCache::new(SNAPSHOTS_KEPT)),
            packing: Mutex::new(Packing { damaged: damaged_packs, is_caught_up: false }),
            committing: tokio::sync::Mutex::new(()),
        };
        ledger.move_pin().await.map(|()| ledger)
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Looks at all the events that are known, which may be more than `head` has.
    pub fn with<T>(&self, look: impl FnOnce(&History) -> T) -> T {
        look(&self.state.read().unwrap_or_else(PoisonError::into_inner).history)
    }

    /// The newest event that reads take into account.
    pub fn head(&self) -> Result<u64> {
        let head = self.state.read().unwrap_or_else(PoisonError::into_inner).head;
        head.ok_or_else(|| no_such_table(&self.store))
    }

    pub fn advance_to(&self, event: u64) {
        let mut state = self.state.write().unwrap_or_else(PoisonError::into_inner);
        state.head = state.head.max(Some(event));
    }

    pub fn snapshot(&self, node: NodeId) -> Arc<Snapshot> {
        let mut kept = self.snapshots.lock().unwrap_or_else(PoisonError::into_inner);
        kept.get_or_insert(node, || Arc::new(self.with(|history| history.snapshot(node)))).clone()
    }

    /// Takes in an event that is durable in the store. Another task may have been first.
    pub fn absorb(&self, event: Arc<Event>) -> Result<()> {
        let history = &mut self.state.write().unwrap_or_else(PoisonError::into_inner).history;
        match history.events().get(event.body.event as usize) {
            None => history.push(event),
            Some(seen) if seen.hash == event.hash => Ok(()),
            Some(seen) => Err(forked(event.body.event, seen.hash, event.hash).into()),
        }
    }

    pub async fn reload(&self) -> Result<()> {
        let pinned = self.trust.read_pin().await?;
        self.catch_up().await?;
        let known =
            self.with(|history| self.trust.check(history, &pinned).map(|()| history.len()))?;
        self.move_pin().await?;
        if let Some(newest) = known.checked_sub(1) {
            self.advance_to(newest);
        }
        Ok(())
    }

    pub async fn move_pin(&self) -> Result<()> {
        let newest = || self.with(|history| self.trust.newest_anchor(history));
        let check = |anchor: &_| self.with(|history| self.trust.check_extends(history, anchor));
        if let Some(ahead) = self.trust.move_pin(newest, &check).await? {
            self.catch_up().await?;
            check(&ahead)?;
        }
        Ok(())
    }

    /// Learns the events that are new in the store, without moving the handle.
    pub async fn catch_up(&self) -> Result<()> {
        let known = self.with(History::len);
        let (listed, ()) =
            futures::try_join!(self.store.list_events(known), self.confirm_newest())?;
        let end = listed.last().map_or(known, |newest| newest + 1);
        let mut events = decode_events(&self.store, known..end);
        while let Some((_, event)) = events.next().await {
            self.absorb(event?)?;
        }
        self.with(|history| self.trust.check_keys(history))
    }

    /// Checks that the newest known event is still there, unchanged.
    pub async fn confirm_newest(&self) -> Result<()> {
        let known = self.with(History::len);
        self.confirm(known.saturating_sub(1)..known).await
    }

    /// Checks that every known event is still there, unchanged.
    pub async fn confirm_all(&self) -> Result<()> {
        self.confirm(0..self.with(History::len)).await
    }

    async fn confirm(&self, numbers: Range<u64>) -> Result<()> {
        self.read_seen(numbers).map_ok(drop).try_collect().await
    }

    /// Reads known events from their own objects, and refuses any that has changed.
    pub fn read_seen(&self, numbers: Range<u64>) -> impl Stream<Item = Result<(u64, Bytes)>> {
        let read = |number, stored: Bytes| Ok((unseal(number, &stored)?.seal(number)?, stored));
        self.store.read_events(numbers, read).map(|(number, found)| {
            let (seal, stored) = found?;
            self.check_seal(number, &seal, &stored).map(|()| (number, stored))
        })
    }

    /// Checks that these are the bytes of a known event.
    pub fn check_seen(&self, number: u64, stored: &[u8]) -> Result<()> {
        self.check_seal(number, &unseal(number, stored)?.seal(number)?, stored)
    }

    fn check_seal(&self, number: u64, found: &Seal, stored: &[u8]) -> Result<()> {
        let seen = self.with(|history| history.events()[number as usize].clone());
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
