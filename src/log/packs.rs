//! Pack objects.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use futures::StreamExt;
use futures::future::try_join_all;
use futures::stream::BoxStream;
use ledgerlake_core::event::{Event, Pack};

use crate::error::Result;
use crate::runtime::{cores, runs};
use crate::store::Store;

/// A pack is read whole. Events too large for this are read from their own objects.
pub const MAX_PACK_BYTES: u64 = 256 << 20;

pub const PACKS: &str = "_packs";
pub const BOUNDS: &str = "_bounds";

/// Each with its size, in event order, and a large pack before the small ones in it.
pub async fn list_packs(store: &Store) -> Result<Vec<(Pack, u64)>> {
    let objects = store.list(PACKS).await?;
    let sized = objects
        .iter()
        .filter_map(|object| Some((Pack::at(object.location.as_ref())?, object.size)));
    let mut packs: Vec<_> = sized.collect();
    packs.sort_unstable_by_key(|(pack, _)| (pack.events().start, Reverse(pack.events().end)));
    Ok(packs)
}

/// Any object that can be made again. `None` if it is gone. One that is too large has no bytes.
pub async fn read_copy(store: &Store, path: &str) -> Result<Option<Bytes>> {
    match store.get(path).await? {
        None => Ok(None),
        Some(object) if object.meta.size > MAX_PACK_BYTES => Ok(Some(Bytes::new())),
        Some(object) => store.bytes_of(object).await.map(Some),
    }
}

/// `None` if it is gone, as when a writer has just replaced it with a large one.
pub async fn read_pack(store: &Store, pack: Pack) -> Result<Option<Bytes>> {
    read_copy(store, &pack.path()).await
}

/// The bytes that copies have for some events, each with the copy's path.
pub type Copies = BTreeMap<u64, (Arc<str>, Bytes)>;

pub fn copies_in(pack: Pack, stored: &Bytes) -> Result<Copies> {
    let path = Arc::<str>::from(pack.path());
    let events =
        pack.split(stored)?.into_iter().map(|event| (path.clone(), stored.slice_ref(event)));
    Ok(pack.events().zip(events).collect())
}

/// Each on its own, in order and on all cores.
pub async fn decode_copies(
    store: &Store,
    copies: Copies,
) -> Result<Vec<Result<(Arc<Event>, Bytes)>>> {
    let decode = |run: Vec<(u64, (Arc<str>, Bytes))>| {
        let bytes = run.iter().map(|(_, (_, stored))| stored.len() as u64).sum();
        let decode = |(number, (path, stored)): (u64, (Arc<str>, Bytes))| {
            Ok((Event::decode_in_copy(&path, number, &stored)?, stored))
        };
        store.compute(bytes, move || Ok(Vec::from_iter(run.into_iter().map(decode))))
    };
    let share = copies.len().div_ceil(cores());
    let runs = runs(copies.into_iter().map(|copy| (copy, 0)), share, u64::MAX);
    Ok(try_join_all(runs.map(decode)).await?.into_iter().flatten().collect())
}

/// One that is gone has no events.
async fn decode_pack(store: Store, pack: Pack) -> Result<Vec<Arc<Event>>> {
    let Some(stored) = read_pack(&store, pack).await? else {
        return Ok(Vec::new());
    };
    store.compute(stored.len() as u64, move || Ok(pack.decode(&stored)?)).await
}

/// The events of each pack, in order.
pub fn read_packs(
    store: &Store,
    packs: Vec<(Pack, u64)>,
) -> BoxStream<'static, (Pack, Result<Vec<Arc<Event>>>)> {
    // Packs are read whole, so no more are under way at once than would make two of the largest.
    let groups =
        runs(packs.into_iter().map(|listed| (listed, listed.1)), usize::MAX, MAX_PACK_BYTES);
    let store = store.clone();
    futures::stream::iter(groups)
        .flat_map(move |group| store.each(group.into_iter(), decode_pack))
        .boxed()
}
