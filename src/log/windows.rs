//! The part of a ledger that is in memory: its newest window, and a few older ones.
//!
//! Wherever a checkpoint or a copy is missing or doesn't fit, the whole ledger is replayed
//! instead. That gives the right answer, or names the damage.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use ledgerlake_core::checkpoint::INTERVAL;
use ledgerlake_core::digest::Digest;
use ledgerlake_core::event::Body;
use ledgerlake_core::history::{History, Window};
use ledgerlake_core::state::{Restoring, SnapshotNode, TableState};

use super::Verify;
use super::checkpoints::read_root;
use super::events::StoredEvent;
use super::faults::Faults;
use super::packs::list_packs;
use super::position::{Loaded, Position, SharedWindow};
use super::replay::read_known_history;
use crate::error::{Damage, Result};
use crate::store::Store;

/// Enough for a join of a few points, queried again and again.
const OLDER_KEPT: usize = 8;

pub struct Windows {
    store: Store,
    level: Verify,
    /// The checkpoint that it started from, or 0.
    pub(super) opened_at: u64,
    known: Mutex<Known>,
    /// Held while the newest window grows or is replaced.
    changing: Mutex<()>,
    replaying: tokio::sync::Mutex<()>,
    pub(super) faults: Faults,
}

struct Known {
    newest: SharedWindow,
    /// The one that was read last comes first.
    older: VecDeque<SharedWindow>,
    /// Whether the whole past has been asked for. A checkpoint starts no new window then.
    keeps_all: bool,
    /// The bytes of the last events, back to a checkpoint's, each with its number.
    stored: Vec<(u64, Bytes)>,
    /// The state knows the reclaims from this event on.
    reclaims_since: u64,
}

pub fn forked(number: u64, seen: Digest, found: Digest) -> Damage {
    Damage::event(
        number,
        "isn't the one that this handle saw: the ledger was rewritten or replaced",
    )
    .digests(seen, found)
}

impl Windows {
    pub(super) fn new(store: Store, level: Verify, first: Loaded, faults: Faults) -> Self {
        let opened_at = first.range().start;
        let known = Known {
            reclaims_since: opened_at,
            newest: SharedWindow::new(first),
            older: VecDeque::new(),
            keeps_all: false,
            stored: Vec::new(),
        };
        Self {
            store,
            level,
            opened_at,
            known: known.into(),
            changing: Mutex::default(),
            replaying: Default::default(),
            faults,
        }
    }

    /// One that goes on from `history`, and checks every rule.
    pub fn checking(store: Store, history: History) -> Self {
        Self::new(store, Verify::Full, Loaded::Whole(history), Faults::default())
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn turn(&self) -> MutexGuard<'_, ()> {
        self.changing.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn newest(&self) -> SharedWindow {
        self.known().newest.clone()
    }

    /// All that are in memory, the newest first.
    pub(super) fn loaded(&self) -> Vec<SharedWindow> {
        let known = self.known();
        [&known.newest].into_iter().chain(&known.older).cloned().collect()
    }

    /// Looks at the state after the newest known event.
    pub fn state<T>(&self, look: impl FnOnce(&TableState) -> T) -> T {
        self.newest().with(|window| look(window.state()))
    }

    /// How many events are known, which is the number of the next.
    pub fn next_event(&self) -> u64 {
        self.state(TableState::next_event)
    }

    /// Takes in an event that is durable in the store: the next, or one that another task has taken in.
    pub async fn push(&self, (event, stored): StoredEvent) -> Result<()> {
        let (body, number) = (&event.body, event.body.event);
        if body.checkpoint.is_some() {
            self.pass_checkpoint(body).await?;
        }
        let source =
            if body.source().is_some() { Box::pin(self.source_for(body)).await? } else { None };
        let is_new = {
            let _turn = self.turn();
            let is_new = self.newest().change(|loaded| match loaded {
                _ if number < loaded.next_event() => Ok(false),
                _ => loaded.push(event.clone(), source).map(|()| true),
            })?;
            if is_new {
                self.keep_stored(number, stored);
            }
            is_new
        };
        let seen = if is_new { event.hash } else { self.at(number).await?.get().hash };
        if seen == event.hash { Ok(()) } else { Err(forked(number, seen, event.hash).into()) }
    }

    pub(super) fn keep_stored(&self, number: u64, stored: Bytes) {
        let kept = &mut self.known().stored;
        if number.is_multiple_of(INTERVAL) {
            kept.clear();
        }
        kept.push((number, stored));
    }

    /// The bytes of these events, if they are all still in memory.
    pub(super) fn stored(&self, first: u64, last: u64) -> Option<Vec<Bytes>> {
        let kept = &self.known().stored;
        let start = first.checked_sub(kept.first()?.0)? as usize;
        let run = kept.get(start..=start + (last - first) as usize)?;
        Some(run.iter().map(|(_, stored)| stored.clone()).collect())
    }

    /// Works out the checkpoint that the next event names, and starts a window there.
    async fn pass_checkpoint(&self, body: &Body) -> Result<()> {
        Box::pin(async move {
            let is_next =
                |state: &TableState| state.is_checkpoint_due() && state.next_event() == body.event;
            let work_out = |window: &Window| match is_next(window.state()) {
                true => window.state().checkpoint().map(drop),
                false => Ok(()),
            };
            if self.newest().with(|window| work_out(window)).is_err() {
                let stored = Restoring::parse(body, &read_root(&self.store, body.event).await?);
                let with_keys =
                    |window: &Window| match stored.as_ref().filter(|_| is_next(window.state())) {
                        Some(stored) if window.state().lineage().is_none() => {
                            window.state().checkpoint_with_keys_of(stored).map(drop)
                        }
                        _ => work_out(window),
                    };
                self.ask(self.newest(), with_keys).await?;
            }
            let _turn = self.turn();
            let (old, keeps_all) = (self.newest(), self.known().keeps_all);
            // What a newer release puts into a checkpoint can't be checked, so it mustn't be needed.
            let may_end = |window: &Window| {
                is_next(window.state())
                    && !window.range().is_empty()
                    && window.state().check_writable().is_ok()
            };
            if keeps_all || !old.with(|window| may_end(window)) {
                return Ok(());
            }
            let mut state = old.change(|loaded| {
                let mut window = match std::mem::replace(loaded, Loaded::Whole(History::default()))
                {
                    Loaded::Whole(history) => history.into(),
                    Loaded::Part(window) => window,
                };
                let state = window.state_mut().hand_on();
                *loaded = Loaded::Part(window);
                state
            });
            if self.level == Verify::OnRead {
                state.forget_lineage();
            }
            self.keep(old);
            self.known().newest = SharedWindow::new(Loaded::Part(Window::after(state)));
            Ok(())
        })
        .await
    }

    fn keep(&self, window: SharedWindow) {
        let older = &mut self.known().older;
        older.truncate(OLDER_KEPT - 1);
        older.push_front(window);
    }

    /// The snapshot that the next event draws on, if the newest window lacks it. Only a state
    /// without a lineage takes the event's word for it.
    async fn source_for(&self, body: &Body) -> Result<Option<Arc<SnapshotNode>>> {
        let newest = self.newest();
        let Some(event) = newest.with(|window| window.lacks_source(body)) else {
            return Ok(None);
        };
        if self.in_memory(event).is_none()
            && !self.has_replayed()
            && let Some(node) = self.read_source(&newest, body).await?
        {
            return Ok(Some(node));
        }
        self.made_by(event).await
    }

    /// Whether every event has been checked against every rule.
    pub(super) fn has_replayed(&self) -> bool {
        self.state(|state| state.lineage().is_some())
    }

    /// The snapshot that an event made, from that event's own window.
    pub async fn made_by(&self, event: u64) -> Result<Option<Arc<SnapshotNode>>> {
        if event >= self.next_event() {
            return Ok(None);
        }
        Ok(self.at(event).await?.with(|window| window.made_by(event).cloned()))
    }

    fn in_memory(&self, event: u64) -> Option<SharedWindow> {
        self.loaded().into_iter().find(|window| window.with(|it| it.range().contains(&event)))
    }

    /// A known event.
    pub async fn at(&self, event: u64) -> Result<Position> {
        if let Some(window) = self.in_memory(event) {
            return Ok(Position { event, window });
        }
        let window = match Box::pin(self.read_window(event)).await? {
            Some(window) => {
                self.keep(window.clone());
                window
            }
            None => self.whole().await?,
        };
        Ok(Position { event, window })
    }

    /// The event from which on the state knows the reclaims, which is at most `event` from now on.
    pub(super) fn reclaims_since(&self, event: u64) -> u64 {
        let since = &mut self.known().reclaims_since;
        *since = event.min(*since);
        *since
    }

    /// Replays all the known events, and from then on keeps them.
    pub(super) async fn whole(&self) -> Result<SharedWindow> {
        Box::pin(async move {
            let _replaying = self.replaying.lock().await;
            let part = {
                let _turn = self.turn();
                self.known().keeps_all = true;
                self.newest()
            };
            let tail = part.with(|loaded| match loaded {
                Loaded::Whole(_) => None,
                Loaded::Part(it) => {
                    Some((it.range().start, it.events().to_vec(), it.state().events().clone()))
                }
            });
            let Some((first, tail, tree)) = tail else {
                return Ok(part);
            };
            let packs = list_packs(&self.store).await?;
            let mut history =
                read_known_history(&self.store, packs, (first, &tail), &tree, &self.faults).await?;
            let _turn = self.turn();
            let later = part.with(|window| window.events()[tail.len()..].to_vec());
            later.into_iter().try_for_each(|event| history.push(event))?;
            let (whole, mut known) = (SharedWindow::new(Loaded::Whole(history)), self.known());
            (known.newest, known.older, known.reclaims_since) = (whole.clone(), VecDeque::new(), 0);
            Ok(whole)
        })
        .await
    }

    /// Looks at all the known events. That may mean reading them, so it is for work that is about
    /// the whole past, such as an expiry.
    pub async fn history<T>(&self, look: impl FnOnce(&History) -> T) -> Result<T> {
        Ok(self.whole().await?.with(|loaded| match loaded {
            Loaded::Whole(history) => look(history),
            Loaded::Part(_) => unreachable!("the whole past is kept once it has been asked for"),
        }))
    }

    /// Replays the whole ledger, unless that has been done.
    pub async fn load_all(&self) -> Result<()> {
        self.history(|_| ()).await
    }

    pub async fn into_history(self) -> Result<History> {
        let empty = Loaded::Whole(History::default());
        match self.whole().await?.change(|loaded| std::mem::replace(loaded, empty)) {
            Loaded::Whole(history) => Ok(history),
            Loaded::Part(_) => unreachable!("the whole past is kept once it has been asked for"),
        }
    }
}
