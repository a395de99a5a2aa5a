//! Hashing whole segments, to notice damage that a query wouldn't read.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use ledgerlake_core::digest::{Digest, Hasher, Id};
use ledgerlake_core::event::Segment;
use object_store::{GetResult, GetResultPayload, ObjectMeta};

use super::cache::Cached;
use super::files::Files;
use super::reader::{check_size, missing};
use crate::error::Result;
use crate::runtime::Meter;

/// A client gives each request a fixed time, however much it brings. So a large
/// object is asked for in parts.
const REQUEST_BYTES: u64 = 16 << 20;

/// Small enough to stay in the processor's cache between reading and hashing.
const BUFFER_BYTES: usize = 128 << 10;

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

/// It changes when the object does, unless someone has taken pains.
fn stamp_of(meta: &ObjectMeta) -> String {
    let [e_tag, version] = [&meta.e_tag, &meta.version].map(|tag| tag.as_deref().unwrap_or(""));
    let (seconds, nanos) =
        (meta.last_modified.timestamp(), meta.last_modified.timestamp_subsec_nanos());
    format!("{} {seconds}.{nanos} {e_tag} {version}", meta.size)
}

impl Files {
    /// What the store reported for this segment when it last hashed right.
    pub fn stamp(&self, segment: Id) -> Option<String> {
        self.hashed.seen().get(&segment).cloned()
    }

    pub fn note_hashed(&self, segment: Id, stamp: String) {
        self.hashed.seen().insert(segment, stamp);
    }

    async fn is_untouched(&self, record: &Segment) -> Result<bool> {
        let before = self.stamp(record.id);
        Ok(before.is_some()
            && self.store.head(&record.path()).await?.as_ref().map(stamp_of) == before)
    }

    /// Those that [`Recheck::IfTouched`] would hash, or couldn't ask about.
    #[cfg(feature = "cluster")]
    pub async fn touched(&self, records: Vec<Arc<Segment>>) -> Vec<Arc<Segment>> {
        let ask = async |files: Self, record: Arc<Segment>| files.is_untouched(&record).await;
        let answers = self.each(records.into_iter().map(|record| (record, 0)).collect(), ask);
        let due = |(record, untouched)| (!matches!(untouched, Ok(true))).then_some(record);
        answers.filter_map(|answer| std::future::ready(due(answer))).collect().await
    }

    /// Hashes the segments in parallel. Yields, in order, how many bytes each took.
    pub fn check_whole(
        &self,
        records: Vec<Arc<Segment>>,
        recheck: Recheck,
    ) -> BoxStream<'static, (Id, Result<u64>)> {
        let task = if recheck == Recheck::WithTail { "verify" } else { "check" };
        let seen = self.hashed.seen();
        let is_due = |id| recheck != Recheck::IfTouched || !seen.contains_key(&id);
        let due = records.iter().filter(|record| is_due(record.id)).map(|record| record.size);
        let meter = Meter::start(task, due.fold(0, u64::saturating_add));
        drop(seen);
        let check = move |files: Self, record: Arc<Segment>| async move {
            let hashed = files.check_one(&record, recheck).await?;
            if recheck == Recheck::WithTail {
                files.reader(record).load_bounds().await?;
            }
            Ok(hashed)
        };
        let sized = records.into_iter().map(|record| (record.clone(), record.size)).collect();
        let count = move |(record, hashed): (Arc<Segment>, Result<u64>)| {
            meter.add(*hashed.as_ref().unwrap_or(&0));
            (record.id, hashed)
        };
        self.each(sized, check).map(count).boxed()
    }

    pub async fn check_one(&self, record: &Segment, recheck: Recheck) -> Result<u64> {
        if recheck == Recheck::IfTouched && self.is_untouched(record).await? {
            return Ok(0);
        }
        self.hashed.seen().remove(&record.id);
        let (meta, found, bytes) = if record.size > REQUEST_BYTES {
            let meta = self.store.head(&record.path()).await?.ok_or_else(|| missing(record))?;
            check_size(record, meta.size)?;
            (meta, self.digest(record.id, record.size).await?.ok_or_else(|| missing(record))?, None)
        } else {
            let object = self.store.get(&record.path()).await?.ok_or_else(|| missing(record))?;
            check_size(record, object.meta.size)?;
            let meta = object.meta.clone();
            if record.is_all_tail() {
                let bytes = self.store.bytes_of(object).await?;
                (meta, Digest::of(&bytes), Some(bytes))
            } else {
                (meta, self.hash(Hasher::default(), object).await?.take(), None)
            }
        };
        if found != record.sha256 {
            return Err(record.damage("has changed").digests(record.sha256, found).into());
        }
        // The query that follows decodes these bytes, without reading them again.
        if let Some(bytes) = bytes.filter(|_| self.tails.get(record).is_none()) {
            self.tails.insert(record, Cached { bytes, metadata: None });
        }
        self.note_hashed(record.id, stamp_of(&meta));
        Ok(record.size)
    }

    /// The digest of the file with this id and size, whatever it is. `None` if it is gone.
    pub async fn digest(&self, id: Id, size: u64) -> Result<Option<Digest>> {
        let (mut hasher, path) = (Hasher::default(), Segment::path_of(id));
        for start in (0..size).step_by(REQUEST_BYTES as usize) {
            let range = Some(start..size.min(start + REQUEST_BYTES));
            let Some(part) = self.store.get_part(&path, range).await? else {
                return Ok(None);
            };
            hasher = self.hash(hasher, part).await?;
        }
        Ok(Some(hasher.take()))
    }

    async fn hash(&self, mut hasher: Hasher, object: GetResult) -> Result<Hasher> {
        let size = object.range.end - object.range.start;
        match object.payload {
            GetResultPayload::File(mut file, _) => {
                let hash = move || {
                    file.seek(SeekFrom::Start(object.range.start))?;
                    io::copy(
                        &mut BufReader::with_capacity(BUFFER_BYTES, file.take(size)),
                        &mut hasher,
                    )?;
                    Ok(hasher)
                };
                self.store.block(hash).await
            }
            GetResultPayload::Stream(mut pieces) => {
                while let Some(piece) = pieces.try_next().await? {
                    let update = move || {
                        hasher.update(&piece);
                        Ok(hasher)
                    };
                    hasher = self.store.compute(size, update).await?;
                }
                Ok(hasher)
            }
        }
    }
}
