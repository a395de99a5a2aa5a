//! Pack objects.

use std::cmp::Reverse;

use bytes::Bytes;
use object_store::ObjectStoreExt;

use super::Store;
use crate::error::Result;
use crate::ledger::Pack;

/// A pack is read whole. Events too large for this are read from their own objects.
pub const MAX_PACK_BYTES: u64 = 256 << 20;

pub const PACKS: &str = "_packs";

impl Store {
    /// Each with its size, in event order, and a large pack before the small ones in it.
    pub async fn list_packs(&self) -> Result<Vec<(Pack, u64)>> {
        let objects = self.list(PACKS).await?;
        let sized = objects
            .iter()
            .filter_map(|object| Some((Pack::at(object.location.as_ref())?, object.size)));
        let mut packs: Vec<_> = sized.collect();
        packs.sort_unstable_by_key(|(pack, _)| (pack.events().start, Reverse(pack.events().end)));
        Ok(packs)
    }

    /// Those that start at event `first` or later, in any order.
    pub async fn list_packs_from(&self, first: u64) -> Result<Vec<Pack>> {
        let after = (first > 0).then(|| format!("{PACKS}/{first:012}"));
        let listed = self.pick_names_after(PACKS, after, Pack::at, |packs| !packs.is_empty());
        Ok(listed.await?.into_iter().filter(|pack| pack.events().start >= first).collect())
    }

    /// `None` if it is gone, as when a writer has just replaced it with a large one.
    pub async fn read_pack(&self, pack: Pack) -> Result<Option<Bytes>> {
        match self.get(&pack.path()).await? {
            None => Ok(None),
            Some(object) if object.meta.size > MAX_PACK_BYTES => {
                Err(pack.damage("it is larger than any pack can be"))
            }
            Some(object) => self.bytes_of(object).await.map(Some),
        }
    }

    /// Every writer would store the same bytes, so they need not agree on who does.
    pub async fn write_pack(&self, pack: Pack, stored: Vec<u8>) -> Result<()> {
        let put = self.objects.put(&pack.path().into(), stored.into()).await;
        put.map(drop).map_err(|error| self.failure(error))
    }
}
