//! Writers make packs, checkpoints and the other copies as they go, and mend those that are lost.
//!
//! All of them can be made again from the events, so a failure costs readers some time and no more.

use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;

use bytes::Bytes;
use futures::TryStreamExt;
use futures::future::{OptionFuture, try_join_all};
use ledgerlake_core::checkpoint::{CHECKPOINTS, INTERVAL, Objects, root_path};
use ledgerlake_core::event::Pack;
use ledgerlake_core::state::TableState;

use super::Log;
use super::checkpoints::{list_checkpoints, put_all};
use super::packs::{MAX_PACK_BYTES, list_packs};
use super::recent::{FIRST_DUE, RECENT, due_after, encode_recent};
use crate::error::Result;

impl Log {
    /// Stores what `event` is about to name, and gives the paths of the parts that that supersedes.
    pub async fn store_named(&self, event: u64, objects: Objects) -> Vec<String> {
        let stored = Box::pin(put_all(self.store(), objects.written)).await;
        let warn = |error: &_| {
            tracing::warn!("the checkpoint of event {event} couldn't be stored: {error}")
        };
        stored.inspect_err(warn).map(|()| objects.superseded).unwrap_or_default()
    }

    /// Does what is due after the commit of `event`. That may have `superseded` some objects.
    pub async fn keep_up(&self, event: u64, superseded: Vec<String>) {
        Box::pin(async move {
            let faults = self.faults.take();
            let renews_recent = RECENT.iter().any(|path| faults.contains(*path));
            let recent =
                due_after(event, renews_recent).into_iter().map(|(path, events)| async move {
                    let copy = encode_recent(*events.start(), &self.stored_events(events).await?);
                    self.store().put(path, copy).await
                });
            let mends = (event + 1).is_multiple_of(INTERVAL) || !faults.is_empty();
            let (recent, bounds, mended, deleted) = futures::join!(
                try_join_all(recent),
                self.copy_bounds_after(event, mends),
                OptionFuture::from(mends.then(|| self.mend(event, &faults))),
                self.store().delete_all(superseded),
            );
            if let Err(error) = recent.and(bounds).and(mended.transpose()).and(deleted) {
                tracing::warn!("event {event} is committed, but couldn't be packed: {error}");
                self.faults.note(faults);
            }
        })
        .await
    }

    /// Makes all the copies of a ledger that has none.
    pub async fn copy_all(&self) {
        self.faults
            .note(RECENT.map(str::to_owned).into_iter().filter(|_| self.next_event() > FIRST_DUE));
        self.keep_up(self.next_event().saturating_sub(1), Vec::new()).await;
    }

    async fn stored_events(&self, events: RangeInclusive<u64>) -> Result<Vec<Bytes>> {
        match self.stored(*events.start(), *events.end()) {
            Some(stored) => Ok(stored),
            None => {
                self.read_seen(*events.start()..events.end() + 1)
                    .map_ok(|it| it.1)
                    .try_collect()
                    .await
            }
        }
    }

    /// Makes the packs and checkpoints through `event` that are missing, or among the `faults`.
    async fn mend(&self, event: u64, faults: &HashSet<String>) -> Result<()> {
        Box::pin(async move {
            futures::try_join!(self.mend_packs(event, faults), self.mend_checkpoints(event, faults))
                .map(drop)
        })
        .await
    }

    async fn mend_packs(&self, event: u64, faults: &HashSet<String>) -> Result<()> {
        let listed: HashSet<_> =
            list_packs(self.store()).await?.into_iter().map(|it| it.0).collect();
        let wanted = Vec::from_iter(Pack::covering(event + 1).filter(|pack| !pack.is_small()));
        for &pack in wanted.iter().rev() {
            let events = pack.events();
            if listed.contains(&pack) && !faults.contains(&pack.path()) {
                continue;
            }
            let at = self.at(events.start).await?;
            let own =
                at.with(|window| Vec::from_iter(events.clone().map(|it| window.event(it).clone())));
            if own.iter().map(|event| event.stored_bytes).sum::<u64>() > MAX_PACK_BYTES {
                continue;
            }
            // Those that came from a copy have had only the signatures checked that cover the rest.
            let is_signed = move || Ok(own.iter().all(|event| event.check_signature().is_ok()));
            let stored = match self.store().block(is_signed).await? {
                true => self.stored_events(events.start..=events.end - 1).await?,
                false => self.read_seen(events).map_ok(|it| it.1).try_collect().await?,
            };
            self.store().put(&pack.path(), stored.concat()).await?;
        }
        let is_spent = |pack: &&Pack| {
            let is_replaced = pack.events().end <= wanted.last().map_or(0, |it| it.events().end);
            pack.is_small() && (is_replaced || faults.contains(&pack.path()))
        };
        self.store()
            .delete_all(listed.iter().filter(is_spent).map(|pack| pack.path()).collect())
            .await
    }

    async fn mend_checkpoints(&self, event: u64, faults: &HashSet<String>) -> Result<()> {
        let Some(first) = self.state(TableState::first_checkpoint) else {
            return Ok(());
        };
        let mut sound: HashSet<_> = list_checkpoints(self.store()).await?.into_iter().collect();
        sound.retain(|path| !faults.contains(path));
        let mut roots = (first..=event).step_by(INTERVAL as usize).map(root_path);
        let has_all = roots.all(|root| sound.contains(&root));
        if has_all && !faults.iter().any(|path| path.starts_with(CHECKPOINTS)) {
            return Ok(());
        }
        self.store_all_but(&sound).await
    }

    /// Makes every object of every checkpoint that is missing.
    pub async fn complete_checkpoints(&self) -> Result<()> {
        match self.state(TableState::first_checkpoint) {
            Some(_) => {
                self.store_all_but(&list_checkpoints(self.store()).await?.into_iter().collect())
                    .await
            }
            None => Ok(()),
        }
    }

    async fn store_all_but(&self, sound: &HashSet<String>) -> Result<()> {
        let mut lacking = BTreeMap::new();
        let take = |objects: &Objects| {
            objects.superseded.iter().for_each(|path| _ = lacking.remove(path));
            let written = objects.written.iter().filter(|(path, _)| !sound.contains(*path));
            lacking.extend(written.map(|(path, bytes)| (path.clone(), bytes.clone())));
        };
        self.history(|history| history.stored_objects(take)).await??;
        put_all(self.store(), lacking).await
    }

    /// The paths of the parts with idempotency keys that a later checkpoint has superseded. Its
    /// writer deletes them, unless it fails.
    pub async fn superseded_parts(&self) -> Result<Vec<String>> {
        let mut listed = list_checkpoints(self.store()).await?;
        let current = self.ask_state(TableState::key_paths).await?;
        let current: HashSet<_> = current.into_iter().collect();
        listed.retain(|path| TableState::is_key_path(path) && !current.contains(path));
        Ok(listed)
    }
}
