//! Reads what lies before the newest window, from checkpoints and packs.
//!
//! An older window counts once its Merkle hashes tie it to the newest.

use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use ledgerlake_core::checkpoint::{INTERVAL, Unloaded, root_path, window_start};
use ledgerlake_core::event::{Body, Event, Pack};
use ledgerlake_core::history::Window;
use ledgerlake_core::state::{Restoring, SnapshotNode, StoredSnapshot, TableState};

use super::checkpoints::{load_parts, read_root};
use super::events::decode_events;
use super::faults::Faults;
use super::packs::{copies_in, decode_copies, read_pack};
use super::position::{Loaded, SharedWindow};
use super::windows::Windows;
use crate::error::Result;
use crate::store::Store;

/// `None` if a part that the question needs is missing or damaged.
async fn try_ask<T>(
    store: &Store,
    faults: &Faults,
    question: impl Fn() -> Result<T, Unloaded>,
) -> Result<Option<T>> {
    loop {
        let unloaded = match question() {
            Ok(answer) => return Ok(Some(answer)),
            Err(unloaded) => unloaded,
        };
        if faults.note_unusable(store, load_parts(store, unloaded).await?) {
            return Ok(None);
        }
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
    Ok(try_ask(store, faults, load).await?.and_then(|()| restoring.finish()))
}

impl Windows {
    /// Loads the parts that a question needs. Without one of them, it is put to the whole past instead.
    pub(super) async fn ask<T>(
        &self,
        mut window: SharedWindow,
        question: impl Fn(&Window) -> Result<T, Unloaded>,
    ) -> Result<T> {
        loop {
            let asked = try_ask(self.store(), &self.faults, || window.with(|it| question(it)));
            match asked.await? {
                Some(answer) => return Ok(answer),
                None => window = self.whole().await?,
            }
        }
    }

    /// The snapshot of an earlier window that an event of `window` names, if that is sound.
    pub(super) async fn read_source(
        &self,
        window: &SharedWindow,
        body: &Body,
    ) -> Result<Option<Arc<SnapshotNode>>> {
        let Some(stored) = body.snapshot.map(StoredSnapshot::named) else {
            return Ok(None);
        };
        let load = || window.with(|window| stored.load(window.state()));
        Ok(try_ask(self.store(), &self.faults, load).await?.flatten())
    }

    /// `None` if it has no checkpoint, or isn't sound.
    pub(super) async fn read_window(&self, event: u64) -> Result<Option<SharedWindow>> {
        let (first, pack) = (window_start(event), Pack::large_around(event));
        let period = |newest: &Window| newest.state().timeline().with_event(event);
        let (found, events, root) = futures::try_join!(
            self.ask(self.newest(), period),
            self.read_run(pack),
            read_root(self.store(), first)
        )?;
        if found.is_none_or(|found| found.events != pack.events()) {
            return Ok(None);
        }
        let restored =
            restore(self.store(), &events[0].body, root, Some(self.newest()), &self.faults);
        let Some(state) = restored.await? else {
            return Ok(None);
        };
        let window = SharedWindow::new(Loaded::Part(Window::after(state)));
        for event in events {
            let source = match window.with(|window| window.lacks_source(&event.body)) {
                Some(_) => self.read_source(&window, &event.body).await?,
                None => None,
            };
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
            let copies =
                read_pack(self.store(), pack).await?.map(|stored| copies_in(pack, &stored));
            let decoded =
                decode_copies(self.store(), copies.transpose()?.unwrap_or_default()).await?;
            decoded.into_iter().map(|event| Ok(event?.0)).collect::<Result<Vec<_>>>()
        };
        match self.faults.unless_damaged(packed.await)? {
            Some(events) if !events.is_empty() => Ok(events),
            _ => {
                self.faults.note([pack.path()]);
                let own = decode_events(self.store(), pack.events());
                own.map(|(_, event)| Ok(event?.0)).try_collect().await
            }
        }
    }

    /// Refuses unless each checkpoint since `event` follows from the one before, but for its
    /// idempotency keys. Those after the handle's first were worked out as they came.
    pub(super) async fn check_checkpoints_since(&self, event: u64) -> Result<()> {
        for first in (window_start(event) + INTERVAL..=self.opened_at).step_by(INTERVAL as usize) {
            let (before, named) = (self.at(first - 1).await?, self.at(first).await?.get());
            let stored = Restoring::parse(&named.body, &read_root(self.store(), first).await?);
            let follows = |window: &Window| match stored
                .as_ref()
                .filter(|_| window.next_event() == first)
            {
                Some(stored) => Ok(Some(window.state().checkpoint_with_keys_of(stored)?.digest)
                    == named.body.checkpoint),
                None => Ok(false),
            };
            if !self.ask(before.window, follows).await? {
                return self.whole().await.map(drop);
            }
        }
        Ok(())
    }
}
