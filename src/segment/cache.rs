//! What a handle remembers of segments: verified tails, marks and proofs up to a size, and which it has hashed whole.

use std::collections::HashMap;
use std::fmt;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use ledgerlake_core::digest::{Digest, Id};
use ledgerlake_core::event::Segment;
use lru::LruCache;
use parquet::file::metadata::ParquetMetaData;
use roaring::RoaringTreemap;

use super::proof::Proof;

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

#[derive(Debug, Default)]
pub struct TailCache(SizedCache<Key, Cached>);

impl TailCache {
    pub fn get(&self, record: &Segment) -> Option<Cached> {
        self.0.get(&key(record))
    }

    pub fn insert(&self, record: &Segment, tail: Cached) {
        let bytes =
            tail.bytes.len() + tail.metadata.as_ref().map_or(0, |parsed| parsed.memory_size());
        self.0.insert(key(record), tail, bytes);
    }
}

/// Deletion marks, by their digest.
pub type MarksCache = SizedCache<Digest, Arc<RoaringTreemap>>;

/// How far each stand-in is proven, by its segment, its tail, and how many erasures it is for.
pub type ProofCache = SizedCache<(Id, Digest, usize), Arc<Proof>>;

/// It forgets what was used least recently.
pub struct SizedCache<K, V>(Mutex<Entries<K, V>>);

struct Entries<K, V> {
    values: LruCache<K, (V, usize)>,
    bytes: usize,
}

impl<K: Hash + Eq, V: Clone> SizedCache<K, V> {
    fn entries(&self) -> MutexGuard<'_, Entries<K, V>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&self, key: &K) -> Option<V> {
        self.entries().values.get(key).map(|(value, _)| value.clone())
    }

    pub fn insert(&self, key: K, value: V, bytes: usize) {
        let mut entries = self.entries();
        let replaced = entries.values.put(key, (value, bytes));
        entries.bytes = entries.bytes + bytes - replaced.map_or(0, |(_, bytes)| bytes);
        while entries.bytes > CAPACITY_BYTES
            && let Some((_, (_, freed))) = entries.values.pop_lru()
        {
            entries.bytes -= freed;
        }
    }
}

impl<K: Hash + Eq, V> Default for SizedCache<K, V> {
    fn default() -> Self {
        Self(Mutex::new(Entries { values: LruCache::unbounded(), bytes: 0 }))
    }
}

impl<K: Hash + Eq, V: Clone> fmt::Debug for SizedCache<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SizedCache").field("bytes", &self.entries().bytes).finish()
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
