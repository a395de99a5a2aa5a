//! The part of a ledger that is in memory: its newest window, and a few older ones.
//!
//! An older window is read from its checkpoint and its pack, and counts once its Merkle hashes tie
//! it to the newest. Wherever something is missing or doesn't fit, the whole ledger is replayed
//! instead. That gives the right answer, or names the damage.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt};
use ledgerlake_core::checkpoint::{INTERVAL, Unloaded, root_path, window_start};
use ledgerlake_core::digest::Digest;
use ledgerlake_core::event::{Body, Event, Pack};
use ledgerlake_core::history::{History, Window};
use ledgerlake_core::state::{Restoring, SnapshotNode, TableState};

use super::Verify;
use super::checkpoints::load_parts;
use super::events::{StoredEvent, decode_events};
use super::faults::Faults;
use super::packs::{copies_in, decode_copies, list_packs, read_copy, read_pack};
use super::position::{Loaded, Position, SharedWindow};
use super::replay::read_known_history;
use crate::error::{Damage, Result};
use crate::store::Store;

/// Enough for a join of a few points, queried again and again.
const OLDER_KEPT: usize = 8;
/// A window may roll back to an older one, and that again. Past this, replaying all is quicker.
const MAX_DEPTH: usize = 8;

pub struct Windows {
    store: Store,
    level: Verify,
    known: Mutex<Known>,
    /// Held while the newest window grows or is replaced.
    changing: Mutex<()>,
    replaying: tokio::sync::Mutex<()>,
    pub(super) faults: Faults,
}

struct Known {
    newest: SharedWindow,
    /// The one that was used last comes first.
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
        let known = Known {
            reclaims_since: first.range().start,
            newest: SharedWindow::new(first),
            older: VecDeque::new(),
            keeps_all: false,
            stored: Vec::new(),
        };
        Self {
            store,
            level,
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

    fn turn(&self) -> MutexGuard<'_, ()> {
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
        let source = self.source_for(&self.newest(), body, 0).await?;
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
                let root =
                    read_copy(&self.store, &root_path(body.event)).await?.unwrap_or_default();
                if let Some(stored) = Restoring::parse(body, &root) {
                    self.state(|state| is_next(state).then(|| state.take_indexes(stored)));
                }
                self.ask(self.newest(), work_out).await?;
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

    /// The snapshot that the event draws on, if `window` lacks it.
    async fn source_for(
        &self,
        window: &SharedWindow,
        body: &Body,
        depth: usize,
    ) -> Result<Option<Arc<SnapshotNode>>> {
        let Some(event) = window.with(|window| window.lacks_source(body)) else {
            return Ok(None);
        };
        Ok(self.find(event, depth).await?.with(|older| older.made_by(event).cloned()))
    }

    /// A known event.
    pub async fn at(&self, event: u64) -> Result<Position> {
        Ok(Position { event, window: self.find(event, 0).await? })
    }

    fn find(&self, event: u64, depth: usize) -> BoxFuture<'_, Result<SharedWindow>> {
        let found = async move {
            let has_it =
                |window: &SharedWindow| window.with(|window| window.range().contains(&event));
            if let Some(window) = self.loaded().into_iter().find(has_it) {
                return Ok(window);
            }
            match if depth < MAX_DEPTH { self.read_window(event, depth).await? } else { None } {
                Some(window) => {
                    self.keep(window.clone());
                    Ok(window)
                }
                None => self.whole().await,
            }
        };
        found.boxed()
    }

    /// `None` if it has no checkpoint, or isn't sound.
    async fn read_window(&self, event: u64, depth: usize) -> Result<Option<SharedWindow>> {
        let (first, pack) = (window_start(event), Pack::large_around(event));
        let period = |newest: &Window| newest.state().timeline().with_event(event);
        let (found, events, root) = futures::try_join!(
            self.ask(self.newest(), period),
            self.read_run(pack),
            read_root(&self.store, first)
        )?;
        if found.is_none_or(|found| found.events != pack.events()) {
            return Ok(None);
        }
        let restored =
            restore(&self.store, &events[0].body, root, Some(self.newest()), &self.faults);
        let Some(state) = restored.await? else {
            return Ok(None);
        };
        let window = SharedWindow::new(Loaded::Part(Window::after(state)));
        for event in events {
            let source = self.source_for(&window, &event.body, depth + 1).await?;
            if window.change(|loaded| loaded.push(event, source)).is_err() {
                return Ok(None);
            }
        }
        let tree = window.with(|window| window.state().events().clone());
        let is_tied = |newest: &Window| {
            Ok(period(newest)?.is_some_and(|found| newest.state().continues(&tree, &found.later)))
        };
        Ok(self.ask(self.newest(), is_tied).await?.then_some(window))
    }

    async fn read_run(&self, pack: Pack) -> Result<Vec<Arc<Event>>> {
        let packed = async {
            let copies = read_pack(&self.store, pack).await?.map(|stored| copies_in(pack, &stored));
            let decoded =
                decode_copies(&self.store, copies.transpose()?.unwrap_or_default()).await?;
            decoded.into_iter().map(|event| Ok(event?.0)).collect::<Result<Vec<_>>>()
        };
        match self.faults.unless_damaged(packed.await)? {
            Some(events) if !events.is_empty() => Ok(events),
            _ => {
                self.faults.note([pack.path()]);
                decode_events(&self.store, pack.events())
                    .map(|(_, event)| Ok(event?.0))
                    .try_collect()
                    .await
            }
        }
    }

    /// Loads the parts that a question needs. Without one of them, it is put to the whole past instead.
    pub(super) async fn ask<T>(
        &self,
        mut window: SharedWindow,
        question: impl Fn(&Window) -> Result<T, Unloaded>,
    ) -> Result<T> {
        loop {
            let unloaded = match window.with(|window| question(window)) {
                Ok(answer) => return Ok(answer),
                Err(unloaded) => unloaded,
            };
            if self.faults.note_unusable(&self.store, load_parts(&self.store, unloaded).await?) {
                window = self.whole().await?;
            }
        }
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

    pub async fn into_history(self) -> Result<History> {
        let empty = Loaded::Whole(History::default());
        match self.whole().await?.change(|loaded| std::mem::replace(loaded, empty)) {
            Loaded::Whole(history) => Ok(history),
            Loaded::Part(_) => unreachable!("the whole past is kept once it has been asked for"),
        }
    }

    /// Lets the state say of each segment that `event` or a later one touches whether it is reclaimed.
    pub async fn load_reclaims(&self, event: u64) -> Result<()> {
        Box::pin(async move {
            let Some(last) = self.state(TableState::last_reclaim).filter(|&last| last > event)
            else {
                return Ok(());
            };
            let (first, end) = (window_start(event), self.known().reclaims_since.min(last + 1));
            for start in (first..end).step_by(INTERVAL as usize) {
                let reclaims = self.at(start).await?.with(|window| {
                    let events = (start..window.next_event().min(start + INTERVAL))
                        .map(|it| window.event(it));
                    Vec::from_iter(
                        events.filter(|event| !event.body.reclaimed().is_empty()).cloned(),
                    )
                });
                let _turn = self.turn();
                self.newest().change(|loaded| {
                    if let Loaded::Part(window) = loaded {
                        reclaims
                            .iter()
                            .for_each(|event| window.state_mut().note_reclaim(&event.body));
                    }
                });
            }
            let since = &mut self.known().reclaims_since;
            *since = first.min(*since);
            Ok(())
        })
        .await
    }
}

/// The root of the checkpoint that a window starts with. It is empty if there is none.
pub(super) async fn read_root(store: &Store, first: u64) -> Result<Bytes> {
    match first {
        0 => Ok(Bytes::new()),
        _ => Ok(read_copy(store, &root_path(first)).await?.unwrap_or_default()),
    }
}

/// The state before the first event of a window. It shares manifests with that of `known`.
pub(super) async fn restore(
    store: &Store,
    first: &Body,
    root: Bytes,
    known: Option<SharedWindow>,
    faults: &Faults,
) -> Result<Option<TableState>> {
    if first.checkpoint.is_none() {
        return Ok((first.event == 0).then(TableState::new));
    }
    let Some(restoring) = Restoring::parse(first, &root) else {
        faults.note_unusable(store, vec![root_path(first.event)]);
        return Ok(None);
    };
    let load = || match &known {
        Some(known) => known.with(|known| restoring.load(known.state())),
        None => restoring.load(&TableState::default()),
    };
    while let Err(unloaded) = load() {
        if faults.note_unusable(store, load_parts(store, unloaded).await?) {
            return Ok(None);
        }
    }
    Ok(restoring.finish())
}
