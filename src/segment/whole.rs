//! Hashing whole segments, to notice damage that a query wouldn't read.

use std::collections::HashMap;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::{GetResult, GetResultPayload, ObjectMeta};

use super::Files;
use super::cache::Cached;
use super::pairs::{BUFFER_BYTES, hash_both, pairs_are_quicker};
use super::reader::{check_size, missing};
use crate::error::Result;
use crate::ledger::{Digest, Hasher, Id, Segment};
use crate::progress::Meter;
use crate::threads::cores;

/// A client gives each request a fixed time, however much it brings. So a large
/// object is asked for in parts.
const REQUEST_BYTES: u64 = 16 << 20;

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
pub struct Hashed(Mutex<HashMap<Id, String>>);

impl Hashed {
    fn seen(&self) -> MutexGuard<'_, HashMap<Id, String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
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
        let with_due = |record: Arc<Segment>| {
            let is_due = recheck != Recheck::IfTouched || !seen.contains_key(&record.id);
            (if is_due { record.size } else { 0 }, record)
        };
        let records: Vec<_> = records.into_iter().map(with_due).collect();
        drop(seen);
        let meter = Meter::start(task, records.iter().map(|it| it.0).fold(0, u64::saturating_add));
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
        let count =
            move |(_, hashed): &(Id, Result<u64>)| meter.add(*hashed.as_ref().unwrap_or(&0));
        self.each(self.pair_up(&records), check).flat_map(by_segment).inspect(count).boxed()
    }

    /// Large neighbours in a folder go in pairs, if that is quicker and leaves work for every core.
    /// Each record comes with the bytes of it that are due to be hashed.
    fn pair_up(&self, records: &[(u64, Arc<Segment>)]) -> Vec<(Vec<Arc<Segment>>, u64)> {
        let is_long = |(due, _): &(u64, _)| *due > 4 * BUFFER_BYTES;
        let pairs = self.store.is_folder()
            && records.iter().filter(|record| is_long(record)).count() >= 2 * cores()
            && pairs_are_quicker();
        let runs = records
            .chunk_by(|a, b| pairs && is_long(a) && is_long(b))
            .flat_map(|run| run.chunks(2));
        let with_size = |run: &[(u64, Arc<Segment>)]| {
            let run: Vec<_> = run.iter().map(|(_, record)| record.clone()).collect();
            let size = run.iter().map(|record| record.size).fold(0, u64::saturating_add);
            (run, size)
        };
        runs.map(with_size).collect()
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
                Some((file, stamp_of(&meta)))
            }
            _ => None,
        };
        let ((left_file, left_stamp), (right_file, right_stamp)) =
            (open(left).await?, open(right).await?);
        let hash = move || {
            let [mut left, mut right]: [Hasher; 2] = Default::default();
            hash_both((&mut left, left_file), (&mut right, right_file))?;
            Ok([left.take(), right.take()])
        };
        let found = self.store.block(hash).await.ok()?;
        (found == [left.sha256, right.sha256])
            .then(|| self.hashed.seen().extend([(left.id, left_stamp), (right.id, right_stamp)]))
    }

    async fn check_one(&self, record: &Segment, recheck: Recheck) -> Result<u64> {
        if recheck == Recheck::IfTouched && self.is_untouched(record).await? {
            return Ok(0);
        }
        self.hashed.seen().remove(&record.id);
        let (meta, found, bytes) = if record.size > REQUEST_BYTES && !self.store.is_folder() {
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
        let part_bytes = if self.store.is_folder() { u64::MAX } else { REQUEST_BYTES };
        for start in (0..size).step_by(part_bytes as usize) {
            let range = (!self.store.is_folder()).then(|| start..size.min(start + part_bytes));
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
                    hash_both(
                        (&mut hasher, file.take(size)),
                        (&mut Hasher::default(), io::empty()),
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
