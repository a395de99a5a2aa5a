//! Hashing whole segments, to notice damage that a query wouldn't read.

use std::collections::HashMap;
use std::io::Read;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::TryStreamExt;
use futures::stream::BoxStream;
use object_store::{GetResult, GetResultPayload, ObjectMeta};

use super::Files;
use super::cache::Cached;
use super::reader::{check_size, missing};
use crate::error::Result;
use crate::ledger::{Digest, Hasher, Id, Segment};

/// Small enough to stay in the processor's cache between reading and hashing.
const BUFFER_BYTES: u64 = 256 << 10;

/// Whether to hash a segment that this handle has hashed before.
#[derive(Clone, Copy, PartialEq)]
pub enum Recheck {
    Always,
    /// Always, and check its tail too: a file that has its digest may still
    /// contradict the rest of its record.
    WithTail,
    /// Only if the store now reports another size, e-tag or time.
    IfTouched,
}

/// What the store reported for each segment when it last hashed right. It
/// lives and dies with the handle.
#[derive(Debug, Default)]
pub struct Hashed(Mutex<HashMap<Id, ObjectMeta>>);

impl Hashed {
    fn seen(&self) -> MutexGuard<'_, HashMap<Id, ObjectMeta>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Files {
    /// Hashes the segments in parallel. Yields, in order, how many bytes each took.
    pub fn check_whole(
        &self,
        records: Vec<Arc<Segment>>,
        recheck: Recheck,
    ) -> BoxStream<'static, (Id, Result<u64>)> {
        self.each(
            records,
            |record| record.size,
            move |files, record| async move {
                let hashed = files.check_one(&record, recheck).await?;
                if recheck == Recheck::WithTail {
                    files.reader(record).metadata().await?;
                }
                Ok(hashed)
            },
        )
    }

    async fn check_one(&self, record: &Segment, recheck: Recheck) -> Result<u64> {
        let before =
            self.hashed.seen().get(&record.id).filter(|_| recheck == Recheck::IfTouched).cloned();
        if before.is_some() && self.store.head(&record.path()).await? == before {
            return Ok(0);
        }
        self.hashed.seen().remove(&record.id);
        let object = self.store.get(&record.path()).await?.ok_or_else(|| missing(record))?;
        check_size(record, object.meta.size)?;
        let meta = object.meta.clone();
        let (found, bytes) = if record.is_all_tail() {
            let bytes = self.store.bytes_of(object).await?;
            (Digest::of(&bytes), Some(bytes))
        } else {
            (self.hash(object).await?, None)
        };
        if found != record.sha256 {
            return Err(record.damage("has changed").digests(record.sha256, found).into());
        }
        // The query that follows decodes these bytes, without reading them again.
        if let Some(bytes) = bytes.filter(|_| self.tails.get(record).is_none()) {
            self.tails.insert(record, Cached { bytes, metadata: None });
        }
        self.hashed.seen().insert(record.id, meta);
        Ok(record.size)
    }

    async fn hash(&self, object: GetResult) -> Result<Digest> {
        let (mut hasher, size) = (Hasher::default(), object.meta.size);
        match object.payload {
            GetResultPayload::File(mut file, _) => {
                let read_all = move || {
                    let mut buffer = vec![0; size.min(BUFFER_BYTES) as usize];
                    loop {
                        match file.read(&mut buffer)? {
                            0 => return Ok(hasher.take()),
                            read => hasher.update(&buffer[..read]),
                        }
                    }
                };
                self.store.block(read_all).await
            }
            GetResultPayload::Stream(mut pieces) => {
                while let Some(piece) = pieces.try_next().await? {
                    let update = move || {
                        hasher.update(&piece);
                        Ok(hasher)
                    };
                    hasher = self.store.compute(size, update).await?;
                }
                Ok(hasher.take())
            }
        }
    }
}
