//! The objects of checkpoints.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use ledgerlake_core::checkpoint::{CHECKPOINTS, Load, Unloaded, digest_at, root_at, root_path};

use super::packs::read_copy;
use crate::error::Result;
use crate::store::{CONCURRENT_REQUESTS, Store};

/// About the size of a manifest.
const PART_BYTES: u64 = 256 << 10;

/// Gives the paths of the parts that are missing or damaged.
pub async fn load_parts(store: &Store, Unloaded(parts): Unloaded) -> Result<Vec<String>> {
    Box::pin(async move {
        let load = |store: Store, part: Arc<dyn Load>| async move {
            let stored = read_copy(&store, &part.path()).await?.unwrap_or_default();
            store.compute(stored.len() as u64, move || Ok(part.load(&stored))).await
        };
        let loads = store.each(parts.into_iter().map(|part| (part, PART_BYTES)), load);
        let failed = loads.filter_map(|(part, loaded)| {
            std::future::ready(
                loaded.map(|is_loaded| (!is_loaded).then(|| part.path())).transpose(),
            )
        });
        failed.try_collect().await
    })
    .await
}

/// The root of the checkpoint that a window starts with. It is empty if there is none.
pub async fn read_root(store: &Store, first: u64) -> Result<Bytes> {
    match first {
        0 => Ok(Bytes::new()),
        _ => Ok(read_copy(store, &root_path(first)).await?.unwrap_or_default()),
    }
}

/// The paths of all roots and parts, in any order.
pub async fn list_checkpoints(store: &Store) -> Result<Vec<String>> {
    let ours = |path: &str| {
        (root_at(path).is_some() || digest_at(path).is_some()).then(|| path.to_owned())
    };
    store.list_after(CHECKPOINTS, None, ours, |_| true).await
}

/// Every writer would store the same bytes, so they need not agree on who does.
pub async fn put_all(store: &Store, objects: BTreeMap<String, Vec<u8>>) -> Result<()> {
    let put = |(path, bytes): (String, _)| async move { store.put(&path, bytes).await };
    futures::stream::iter(objects)
        .map(put)
        .buffer_unordered(CONCURRENT_REQUESTS)
        .try_collect()
        .await
}
