//! Hashing whole segments, to notice damage that a query wouldn't read.

use std::collections::HashMap;
use std::io::Read;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::{GetResultPayload, ObjectMeta};
use tokio::task::spawn_blocking;

use super::Files;
use super::reader::{check_size, missing};
use crate::error::Result;
use crate::ledger::{Digest, Hasher, Id, Segment};
use crate::store::CONCURRENT_REQUESTS;

/// Small enough to stay in the processor's cache between reading and hashing.
const BUFFER_BYTES: u64 = 256 << 10;

/// Whether to hash a segment that this handle has hashed before.
#[derive(Clone, Copy, PartialEq)]
pub enum Recheck {
    Always,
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
    ) -> BoxStream<'_, (Id, Result<u64>)> {
        let check = move |record: Arc<Segment>| async move {
            (record.id, self.check_one(&record, recheck).await)
        };
        futures::stream::iter(records).map(check).buffered(CONCURRENT_REQUESTS).boxed()
    }

    async fn check_one(&self, record: &Segment, recheck: Recheck) -> Result<u64> {
        let before = self.hashed.seen().get(&record.id).cloned();
        if recheck == Recheck::IfTouched
            && before.is_some()
            && self.store.head(&record.path()).await? == before
        {
            return Ok(0);
        }
        self.hashed.seen().remove(&record.id);
        let object = self.store.get(&record.path()).await?.ok_or_else(|| missing(record))?;
        check_size(record, object.meta.size)?;
        let found = hash(object.payload, record.size).await?;
        if found != record.sha256 {
            return Err(record.damage("has changed").digests(record.sha256, found).into());
        }
        self.hashed.seen().insert(record.id, object.meta);
        Ok(record.size)
    }
}

async fn hash(payload: GetResultPayload, size: u64) -> Result<Digest> {
    let mut hasher = Hasher::default();
    match payload {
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
            spawn_blocking(read_all).await?
        }
        GetResultPayload::Stream(mut pieces) => {
            while let Some(piece) = pieces.try_next().await? {
                let update = move || {
                    hasher.update(&piece);
                    hasher
                };
                hasher = spawn_blocking(update).await?;
            }
            Ok(hasher.take())
        }
    }
}
