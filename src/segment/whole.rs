//! Hashing whole segments, to notice damage that a query wouldn't read.

use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::{GetResult, GetResultPayload, ObjectMeta};

use super::Files;
use super::cache::Cached;
use super::reader::{check_size, missing};
use crate::error::Result;
use crate::ledger::{Digest, Hasher, Id, Segment};
use crate::threads::cores;

/// Small enough to stay in the processor's cache between reading and hashing.
const BUFFER_BYTES: u64 = 128 << 10;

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
        let check = move |files: Self, run: Vec<Arc<Segment>>| async move {
            let are_sound = files.check_pair(&run).await.is_some();
            let mut outcomes = Vec::with_capacity(run.len());
            for record in run {
                let mut hashed = if are_sound {
                    Ok(record.size)
                } else {
                    files.check_one(&record, recheck).await
                };
                if recheck == Recheck::WithTail && hashed.is_ok() {
                    hashed = files.reader(record).metadata().await.and(hashed);
                }
                outcomes.push(hashed);
            }
            Ok(outcomes)
        };
        let by_segment = |(run, outcomes): (Vec<Arc<Segment>>, Result<Vec<_>>)| {
            let outcomes = outcomes.unwrap_or_else(|error| vec![Err(error); run.len()]);
            stream::iter(run.into_iter().map(|record| record.id).zip(outcomes))
        };
        self.each(self.pair_up(&records, recheck), check).flat_map(by_segment).boxed()
    }

    /// Large neighbours in a folder go in pairs, if that leaves work for every core.
    /// See [`Hasher::update_both`].
    fn pair_up(&self, records: &[Arc<Segment>], recheck: Recheck) -> Vec<(Vec<Arc<Segment>>, u64)> {
        let seen = self.hashed.seen();
        let is_long = |record: &Arc<Segment>| {
            record.size > 4 * BUFFER_BYTES
                && !(recheck == Recheck::IfTouched && seen.contains_key(&record.id))
        };
        let pairs = self.store.is_folder()
            && records.iter().filter(|record| is_long(record)).count() >= 2 * cores();
        let runs = records
            .chunk_by(|a, b| pairs && is_long(a) && is_long(b))
            .flat_map(|run| run.chunks(2));
        runs.map(|run| (run.to_vec(), run.iter().map(|record| record.size).sum())).collect()
    }

    /// `None` unless these are two sound files. What is wrong shows when each is checked alone.
    async fn check_pair(&self, run: &[Arc<Segment>]) -> Option<()> {
        let [left, right] = run else {
            return None;
        };
        let open = async |record: &Segment| match self.store.get(&record.path()).await.ok()?? {
            GetResult { payload: GetResultPayload::File(file, _), meta, .. }
                if meta.size == record.size =>
            {
                Some((file, meta))
            }
            _ => None,
        };
        let ((left_file, left_meta), (right_file, right_meta)) =
            (open(left).await?, open(right).await?);
        let found = self.store.block(move || hash_both(left_file, right_file)).await.ok()?;
        (found == [left.sha256, right.sha256])
            .then(|| self.hashed.seen().extend([(left.id, left_meta), (right.id, right_meta)]))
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
            GetResultPayload::File(file, _) => {
                self.store.block(move || Ok(hash_both(file, io::empty())?[0])).await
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

fn hash_both(mut left: impl Read, mut right: impl Read) -> Result<[Digest; 2]> {
    let mut buffers = vec![0; 2 * BUFFER_BYTES as usize];
    let (left_buffer, right_buffer) = buffers.split_at_mut(BUFFER_BYTES as usize);
    let [mut left_hasher, mut right_hasher]: [Hasher; 2] = Default::default();
    loop {
        let (left_read, right_read) = (left.read(left_buffer)?, right.read(right_buffer)?);
        if left_read + right_read == 0 {
            return Ok([left_hasher.take(), right_hasher.take()]);
        }
        Hasher::update_both(
            (&mut left_hasher, &left_buffer[..left_read]),
            (&mut right_hasher, &right_buffer[..right_read]),
        );
    }
}
