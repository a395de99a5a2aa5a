//! Writers make packs as they go.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::PoisonError;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};

use super::ledger::Ledger;
use crate::error::Result;
use crate::ledger::Pack;
use crate::store::{CONCURRENT_REQUESTS, MAX_PACK_BYTES};

/// How many packs one commit makes at most. After `_packs` is deleted, that spreads
/// the work of making them again over later commits.
const PACKS_AT_A_TIME: usize = 8;

impl Ledger {
    /// Brings the packs up to date if the commit of `event` completes one. Packs
    /// are only copies, so a failure costs later readers some time and no more.
    pub async fn pack_after(&self, event: u64) {
        if Pack::is_due_after(event)
            && let Err(error) = self.pack_through(event).await
        {
            tracing::warn!("event {event} is committed, but couldn't be packed: {error}");
        }
    }

    async fn pack_through(&self, event: u64) -> Result<()> {
        let (listed, newest) = futures::try_join!(
            self.store().list_packs(),
            self.read_seen(Pack::small_ending_with(event).events())
        )?;
        let listed: HashSet<_> = listed.into_iter().map(|(pack, _)| pack).collect();
        let damaged = self.damaged_packs.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let is_there = |pack: &Pack| listed.contains(pack) && !damaged.contains(pack);
        // Newest first, since those that are too large to make stay missing for good.
        let wanted: Vec<_> = Pack::covering(event + 1).collect();
        let missing: Vec<_> = wanted
            .iter()
            .rev()
            .filter(|pack| !is_there(pack))
            .take(PACKS_AT_A_TIME)
            .copied()
            .collect();
        let mut whole: Vec<_> = wanted.into_iter().filter(is_there).collect();
        for pack in missing {
            if let Some(stored) = self.gather(pack, &listed, (event, &newest)).await? {
                self.store().write_pack(pack, stored).await?;
                self.damaged_packs
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .retain(|other| *other != pack);
                whole.push(pack);
            }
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
    /// sound. `newest` is the small pack through `event`. `None` if it would be too large.
    async fn gather(
        &self,
        pack: Pack,
        listed: &HashSet<Pack>,
        (event, newest): (u64, &[Bytes]),
    ) -> Result<Option<Vec<u8>>> {
        let mut parts: Vec<_> = pack.parts().collect();
        if parts.is_empty() {
            parts.push(pack);
        }
        let read = |part: Pack| async move {
            if part.events().contains(&event) {
                return Ok(newest.to_vec());
            }
            let copy = if part != pack && listed.contains(&part) {
                self.store().read_pack(part).await.ok().flatten()
            } else {
                None
            };
            match copy.filter(|copy| {
                part.split(copy).is_ok_and(|events| self.has_seen(part.events(), &events))
            }) {
                Some(copy) => Ok(vec![copy]),
                None => self.read_seen(part.events()).await,
            }
        };
        let mut pieces = futures::stream::iter(parts).map(read).buffered(8);
        let mut stored = Vec::new();
        while let Some(piece) = pieces.try_next().await? {
            piece.iter().for_each(|bytes| stored.extend_from_slice(bytes));
            if stored.len() as u64 > MAX_PACK_BYTES {
                return Ok(None);
            }
        }
        Ok(Some(stored))
    }

    fn has_seen(&self, numbers: Range<u64>, stored: &[&[u8]]) -> bool {
        numbers.zip(stored).all(|(number, stored)| self.check_seen(number, stored).is_ok())
    }

    async fn read_seen(&self, numbers: Range<u64>) -> Result<Vec<Bytes>> {
        let confirm = |(number, stored): (u64, Result<Bytes>)| {
            stored.and_then(|stored| self.check_seen(number, &stored).map(|()| stored))
        };
        self.store().read_events(numbers, |_, stored| Ok(stored)).map(confirm).try_collect().await
    }
}
