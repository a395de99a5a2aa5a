//! What a handle remembers of segments: verified tails up to a size, and which it has hashed whole.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use ledgerlake_core::digest::{Digest, Id};
use ledgerlake_core::event::Segment;
use lru::LruCache;
use parquet::file::metadata::ParquetMetaData;

const CAPACITY_BYTES: usize = 128 << 20;

/// The end of a segment, whose digest matched the ledger's.
#[derive(Clone)]
pub struct Cached {
    pub bytes: Bytes,
    /// The footer and page index in `bytes`, once a reader has parsed and checked them.
    pub metadata: Option<Arc<ParquetMetaData>>,
}

/// Content is found by its digest and by all that it was checked against, so
/// nothing that happens in the store can make an entry wrong.
type Key = (Digest, [u64; 3]);

fn key(record: &Segment) -> Key {
    (record.tail_sha256, [record.tail_offset, record.size, record.rows])
}

pub struct TailCache(Mutex<Entries>);

struct Entries {
    tails: LruCache<Key, (Cached, usize)>,
    bytes: usize,
}

impl TailCache {
    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&self, record: &Segment) -> Option<Cached> {
        self.entries().tails.get(&key(record)).map(|(tail, _)| tail.clone())
    }

    pub fn insert(&self, record: &Segment, tail: Cached) {
        let bytes =
            tail.bytes.len() + tail.metadata.as_ref().map_or(0, |parsed| parsed.memory_size());
        let mut entries = self.entries();
        let replaced = entries.tails.put(key(record), (tail, bytes));
        entries.bytes = entries.bytes + bytes - replaced.map_or(0, |(_, bytes)| bytes);
        while entries.bytes > CAPACITY_BYTES
            && let Some((_, (_, freed))) = entries.tails.pop_lru()
        {
            entries.bytes -= freed;
        }
    }
}

impl Default for TailCache {
    fn default() -> Self {
        Self(Mutex::new(Entries { tails: LruCache::unbounded(), bytes: 0 }))
    }
}

impl fmt::Debug for TailCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TailCache").field("bytes", &self.entries().bytes).finish()
    }
}

/// What the store reported for each segment when it last hashed right. It
/// lives and dies with the handle.
#[derive(Debug, Default)]
pub struct Hashed(Mutex<HashMap<Id, String>>);

impl Hashed {
    pub fn seen(&self) -> MutexGuard<'_, HashMap<Id, String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
