//! Writers make packs and copies of bounds as they go.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{MutexGuard, PoisonError};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use ledgerlake_core::event::Pack;
use ledgerlake_core::history::History;

use super::packs::{MAX_PACK_BYTES, list_packs_from, read_pack};
use super::table_log::{Log, Packing};
use crate::error::Result;
use crate::store::CONCURRENT_REQUESTS;

/// How many packs one commit makes at most. After `_packs` is deleted, that spreads
/// the work of making them again over later commits.
const PACKS_AT_A_TIME: usize = 8;

impl Log {
    /// Brings the packs up to date if the commit of `event` completes one.
    pub async fn pack_after(&self, event: u64) {
        if Pack::is_due_after(event) {
            self.pack_or_warn(event, PACKS_AT_A_TIME).await;
        } else if self.needs_early_copy(event)
            && let Err(error) = self.write_bounds(Pack::small_around(event)).await
        {
            tracing::warn!(
                "event {event} is committed, but its bounds couldn't be copied: {error}"
            );
        }
    }

    pub async fn pack_all(&self) {
        if let Some(last) = Pack::covering(self.next_event()).last() {
            self.pack_or_warn(last.events().end - 1, usize::MAX).await;
        }
    }

    /// Packs are only copies, so a failure costs later readers some time and no more.
    async fn pack_or_warn(&self, event: u64, at_most: usize) {
        let first = if self.packing().is_caught_up { Pack::start_of_recent(event) } else { 0 };
        let (packed, copied) = futures::join!(
            self.pack_through(first, event, at_most),
            self.copy_bounds(first, event, at_most)
        );
        if let Err(error) = packed.and(copied) {
            self.packing().is_caught_up = false;
            tracing::warn!("event {event} is committed, but couldn't be packed: {error}");
        }
    }

    fn packing(&self) -> MutexGuard<'_, Packing> {
        self.packing.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn fits(&self, pack: Pack) -> bool {
        let bytes = |history: &History| -> u64 {
            pack.events().map(|number| history.events()[number as usize].stored_bytes).sum()
        };
        self.loaded(bytes) <= MAX_PACK_BYTES
    }

    async fn pack_through(&self, first: u64, event: u64, at_most: usize) -> Result<()> {
        let newest = Some(Pack::small_around(event)).filter(|&pack| self.fits(pack));
        let (listed, newest) = futures::try_join!(
            list_packs_from(self.store(), first),
            self.read_whole(newest.map_or(0..0, Pack::events))
        )?;
        let (listed, damaged) = (HashSet::from_iter(listed), self.packing().damaged.clone());
        let wanted = Pack::covering(event + 1).filter(|pack| pack.events().start >= first);
        let (mut whole, mut missing): (Vec<_>, Vec<_>) =
            wanted.partition(|pack| listed.contains(pack) && !damaged.contains(pack));
        missing.retain(|&pack| self.fits(pack));
        self.packing().is_caught_up = missing.iter().all(|pack| pack.events().contains(&event));
        for pack in missing.into_iter().rev().take(at_most) {
            let stored = self.gather(pack, &listed, (event, &newest)).await?;
            // Every writer would store the same bytes, so they need not agree on who does.
            self.store().put(&pack.path(), stored).await?;
            self.packing().damaged.retain(|other| *other != pack);
            whole.push(pack);
        }
        let replaced: Vec<_> =
            whole.into_iter().flat_map(Pack::parts).filter(|part| listed.contains(part)).collect();
        let delete = |part: Pack| async move { self.store().delete(&part.path()).await };
        futures::stream::iter(replaced)
            .map(delete)
            .buffer_unordered(CONCURRENT_REQUESTS)
            .try_collect()
            .await
    }

    /// The bytes for `pack`, from the small packs that it replaces where they are
    /// sound. `newest` is the small pack through `event`.
    async fn gather(
        &self,
        pack: Pack,
        listed: &HashSet<Pack>,
        (event, newest): (u64, &[Bytes]),
    ) -> Result<Vec<u8>> {
        let mut parts: Vec<_> = pack.parts().collect();
        if parts.is_empty() {
            parts.push(pack);
        }
        let read = |part: Pack| async move {
            if part.events().contains(&event) {
                return Ok(newest.to_vec());
            }
            let copy = if part != pack && listed.contains(&part) {
                read_pack(self.store(), part).await.ok().flatten()
            } else {
                None
            };
            match copy.filter(|copy| {
                part.split(copy).is_ok_and(|events| self.has_seen(part.events(), &events))
            }) {
                Some(copy) => Ok(vec![copy]),
                None => self.read_whole(part.events()).await,
            }
        };
        let mut pieces = futures::stream::iter(parts).map(read).buffered(8);
        let mut stored = Vec::new();
        while let Some(piece) = pieces.try_next().await? {
            piece.iter().for_each(|bytes| stored.extend_from_slice(bytes));
        }
        Ok(stored)
    }

    fn has_seen(&self, numbers: Range<u64>, stored: &[&[u8]]) -> bool {
        numbers.zip(stored).all(|(number, stored)| self.check_seen(number, stored).is_ok())
    }

    async fn read_whole(&self, numbers: Range<u64>) -> Result<Vec<Bytes>> {
        self.read_seen(numbers).map_ok(|(_, stored)| stored).try_collect().await
    }
}
