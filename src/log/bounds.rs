//! Copies of segments' bounds, so that pruning needn't open each segment.
//!
//! A copy has a line for each segment that a run of events added. A line counts only if it has the
//! digest that is in the chain, so a copy may be missing, stale or damaged. But it must lose a line
//! when that segment is reclaimed, since bounds are values of rows.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use ledgerlake_core::digest::{Digest, Id};
use ledgerlake_core::event::{Pack, Segment};

use super::Log;
use super::packs::{BOUNDS, MAX_PACK_BYTES};
use crate::error::Result;
use crate::store::{CONCURRENT_REQUESTS, Store};

/// The newest run of events gets a copy early, for each so many segments that it has.
const SEGMENTS_WITHOUT_COPY: usize = 32;

/// Each holds a copy in memory.
const SCRUBS_AT_A_TIME: usize = 8;

/// In any order.
pub async fn list_bounds(store: &Store) -> Result<Vec<Pack>> {
    store.list_after(BOUNDS, None, Pack::of_bounds_at, |_| true).await
}

/// `None` if it is gone. One that is too large has no lines.
pub async fn read_bounds(store: &Store, run: Pack) -> Result<Option<Bytes>> {
    match store.get(&run.bounds_path()).await? {
        Some(object) if object.meta.size > MAX_PACK_BYTES => Ok(Some(Bytes::new())),
        Some(object) => store.bytes_of(object).await.map(Some),
        None => Ok(None),
    }
}

/// Each line with its digest.
pub fn bounds_lines(copy: &[u8]) -> impl Iterator<Item = (Digest, &[u8])> {
    let lines = copy.strip_suffix(b"\n").unwrap_or(copy).split(|&byte| byte == b'\n');
    lines.map(|line| (Digest::of(line), line))
}

async fn load_from_copy(store: Store, (run, records): (Pack, Arc<[Arc<Segment>]>)) -> Result<()> {
    let copy = read_bounds(&store, run).await?.unwrap_or_default();
    let bytes = copy.len() as u64;
    let load = move || {
        let lines: HashMap<_, _> = bounds_lines(&copy).collect();
        for record in records.iter() {
            let line = record.bounds_sha256.and_then(|digest| lines.get(&digest));
            // The segment's own footer then shows what is wrong with them.
            line.into_iter().for_each(|line| _ = record.set_bounds(line));
        }
        Ok(())
    };
    store.compute(bytes, load).await
}

impl Log {
    /// Gives these segments' records their bounds, as far as those can be had, and says how many
    /// bytes of segments that hashed. Unknown bounds cost time, but never change an answer.
    pub async fn load_bounds(&self, segments: impl IntoIterator<Item = Id>) -> u64 {
        let mut lacking: Vec<_> = self.state(|state| {
            let tree = state.snapshots();
            let find = |id| {
                let record = tree.segment(id).filter(|record| record.lacks_bounds())?;
                let added_at = tree[tree.added_by(id)?].event;
                state.reclaimed_by(id).is_none().then(|| (added_at, record.clone()))
            };
            segments.into_iter().filter_map(find).collect()
        });
        let end = self.next_event();
        for run_of in [Pack::large_around, Pack::small_around] {
            let mut runs = BTreeMap::<_, Vec<_>>::new();
            for (added_at, record) in &lacking {
                runs.entry(run_of(*added_at)).or_default().push(record.clone());
            }
            runs.retain(|run, records| {
                run.events().end <= end
                    || (run.is_small() && records.len() >= SEGMENTS_WITHOUT_COPY)
            });
            let weight = |records: &Vec<_>| (records.len() as u64) << 10;
            let jobs = runs.into_iter().map(move |(run, all)| (weight(&all), (run, all.into())));
            self.store().each(jobs.map(|(bytes, job)| (job, bytes)), load_from_copy).count().await;
            lacking.retain(|(_, record)| record.lacks_bounds());
        }
        self.files().load_bounds(lacking.into_iter().map(|(_, record)| record).collect()).await
    }

    /// The segments that these events added and whose bounds aren't in the chain, and whether each
    /// is reclaimed.
    fn added_in(&self, run: Pack) -> Vec<(Arc<Segment>, bool)> {
        self.loaded(|history| {
            let known = run.events().take_while(|&event| event < history.next_event());
            let added = known.flat_map(|event| history.body(event).added());
            let is_reclaimed = |id| history.state().reclaimed_by(id).is_some();
            added
                .filter(|record| record.bounds_sha256.is_some())
                .map(|record| (record.clone(), is_reclaimed(record.id)))
                .collect()
        })
    }

    fn unreclaimed_in(&self, run: Pack) -> Vec<Arc<Segment>> {
        self.added_in(run).into_iter().filter(|(_, is_gone)| !is_gone).map(|it| it.0).collect()
    }

    /// Whether the commit of `event` has brought so many segments that they need a copy now.
    pub(super) fn needs_early_copy(&self, event: u64) -> bool {
        self.loaded(|history| {
            let count = |event| history.body(event).added().count();
            let before: usize = (Pack::small_around(event).events().start..event).map(count).sum();
            before % SEGMENTS_WITHOUT_COPY + count(event) >= SEGMENTS_WITHOUT_COPY
        })
    }

    /// Makes `at_most` of the copies that are missing from `first` through `event`, newest first,
    /// and deletes those that they replace.
    pub(super) async fn copy_bounds(&self, first: u64, event: u64, at_most: usize) -> Result<()> {
        let mut listed: HashSet<_> = list_bounds(self.store()).await?.into_iter().collect();
        let wanted = Pack::covering(event + 1).filter(|run| run.events().start >= first);
        // The newest may have been copied early, in part.
        let due = wanted.filter(|run| !listed.contains(run) || run.events().contains(&event));
        let due: Vec<_> = due.filter(|&run| !self.unreclaimed_in(run).is_empty()).collect();
        for run in due.into_iter().rev().take(at_most) {
            self.write_bounds(run).await?;
            listed.insert(run);
        }
        let replaced = listed.iter().flat_map(|run| run.parts()).filter(|it| listed.contains(it));
        futures::stream::iter(Vec::from_iter(replaced))
            .map(|run| async move { self.store().delete(&run.bounds_path()).await })
            .buffer_unordered(CONCURRENT_REQUESTS)
            .try_collect()
            .await
    }

    /// Writes a copy, and then again for as long as a reclaim has overtaken it.
    pub(super) async fn write_bounds(&self, run: Pack) -> Result<()> {
        loop {
            let records = self.unreclaimed_in(run);
            self.load_bounds(records.iter().map(|record| record.id)).await;
            let mut copy = Vec::new();
            for line in records.iter().filter_map(|record| record.bounds_text()) {
                if ((copy.len() + line.len()) as u64) < MAX_PACK_BYTES {
                    copy.extend(line.bytes().chain([b'\n']));
                }
            }
            if copy.is_empty() {
                return self.store().delete(&run.bounds_path()).await;
            }
            self.store().put(&run.bounds_path(), copy).await?;
            self.catch_up().await?;
            if self.state(|state| records.iter().all(|it| state.reclaimed_by(it.id).is_none())) {
                return Ok(());
            }
        }
    }

    /// Takes the bounds of all reclaimed segments out of the copies.
    pub async fn scrub_bounds(&self) -> Result<()> {
        let scrub = |run: Pack| async move {
            let added = self.added_in(run);
            if !added.iter().any(|(_, is_gone)| *is_gone) {
                return Ok(());
            }
            let kept = added.iter().filter(|(_, is_gone)| !is_gone);
            let kept: HashSet<_> = kept.filter_map(|(record, _)| record.bounds_sha256).collect();
            let is_clean = !kept.is_empty()
                && (read_bounds(self.store(), run).await?)
                    .is_none_or(|copy| bounds_lines(&copy).all(|line| kept.contains(&line.0)));
            if is_clean { Ok(()) } else { self.write_bounds(run).await }
        };
        let listed = futures::stream::iter(list_bounds(self.store()).await?);
        listed.map(scrub).buffer_unordered(SCRUBS_AT_A_TIME).try_collect().await
    }
}
