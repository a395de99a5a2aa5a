//! Copies of segments' bounds, so that pruning needn't open each segment.
//!
//! A copy has a line for each segment that a run of events added. A line counts only if it has the
//! digest that is in the chain, so a copy may be missing, stale or damaged. But it must lose a line
//! when that segment is reclaimed or has cells erased, since bounds are values of rows.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use ledgerlake_core::digest::Digest;
use ledgerlake_core::event::{Pack, Segment};
use ledgerlake_core::history::LiveSegment;

use super::Log;
use super::events::event_path;
use super::packs::{BOUNDS, MAX_PACK_BYTES, read_copy};
use crate::error::Result;
use crate::store::Store;

/// The newest run of events gets a copy early, for each so many segments that it has.
const SEGMENTS_WITHOUT_COPY: usize = 32;

/// Each holds a copy in memory.
const SCRUBS_AT_A_TIME: usize = 8;

/// In any order, from event `first` on, and perhaps earlier ones.
pub async fn list_bounds(store: &Store, first: u64) -> Result<Vec<Pack>> {
    let after = (first > 0).then(|| format!("{BOUNDS}/{first:012}"));
    store.list_after(BOUNDS, after, Pack::of_bounds_at, |runs| !runs.is_empty()).await
}

/// `None` if it is gone. One that is too large has no lines.
pub async fn read_bounds(store: &Store, run: Pack) -> Result<Option<Bytes>> {
    read_copy(store, &run.bounds_path()).await
}

/// Each line with its digest.
pub fn bounds_lines(copy: &[u8]) -> impl Iterator<Item = (Digest, &[u8])> {
    let lines = copy
        .split_inclusive(|&byte| byte == b'\n')
        .map(|line| line.strip_suffix(b"\n").unwrap_or(line));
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
    pub async fn load_bounds(&self, segments: &[LiveSegment]) -> u64 {
        self.load_bounds_from_copies_of(1, segments).await
    }

    /// The same, but a copy is read only if it has `at_least` so many of them.
    pub async fn load_bounds_from_copies_of(
        &self,
        at_least: usize,
        segments: &[LiveSegment],
    ) -> u64 {
        Box::pin(async move {
            let mut lacking = self.state(|state| {
                let lacks = |live: &&LiveSegment| {
                    live.file().lacks_bounds() && state.deleted_by(live.file().id).is_none()
                };
                Vec::from_iter(segments.iter().filter(lacks).cloned())
            });
            if lacking.is_empty() {
                return 0;
            }
            let end = self.next_event();
            for run_of in [Pack::large_around, Pack::small_around] {
                let mut runs = BTreeMap::<_, Vec<_>>::new();
                // A stand-in's count only once its footer is proven, so no copy has them.
                for live in lacking.iter().filter(|live| live.stand_in.is_none()) {
                    runs.entry(run_of(live.added_by)).or_default().push(live.record.clone());
                }
                runs.retain(|run, records| {
                    run.events().end <= end && records.len() >= at_least
                        || (run.is_small() && records.len() >= SEGMENTS_WITHOUT_COPY)
                });
                let weight = |records: &Vec<_>| (records.len() as u64) << 10;
                let jobs =
                    runs.into_iter().map(move |(run, all)| (weight(&all), (run, all.into())));
                self.store()
                    .each(jobs.map(|(bytes, job)| (job, bytes)), load_from_copy)
                    .count()
                    .await;
                lacking.retain(|live| live.file().lacks_bounds());
            }
            self.files().load_bounds(lacking).await
        })
        .await
    }

    /// The segments that these events added and whose bounds aren't in the chain: those that are
    /// kept, and those that are reclaimed or have a stand-in.
    async fn added_in(&self, run: Pack) -> Result<(Vec<LiveSegment>, Vec<LiveSegment>)> {
        let first = run.events().start;
        if first >= self.next_event() {
            return Ok(Default::default());
        }
        let added = self.at(first).await?.with(|window| {
            let known = run.events().take_while(|&event| event < window.next_event());
            let added = known.flat_map(|event| window.body(event).added());
            let salted = added.filter(|record| record.bounds_sha256.is_some());
            Vec::from_iter(salted.filter_map(|record| window.segment(record.id).cloned()))
        });
        self.load_reclaims(first, &added).await?;
        Ok(self.state(|state| {
            added.into_iter().partition(|it| state.deleted_by(it.record.id).is_none())
        }))
    }

    /// Makes the copies that are due after the commit of `event`, and deletes those that they replace.
    /// It looks for gaps among the recent ones, or among `all`.
    pub(super) async fn copy_bounds_after(&self, event: u64, all: bool) -> Result<()> {
        if !all && !Pack::is_due_after(event) {
            let run = Pack::small_around(event);
            // So many segments need a copy before their run ends.
            let is_early = self.at(event).await?.with(|window| {
                let count = |event| window.body(event).added().count();
                let before: usize = (run.events().start..event).map(count).sum();
                before % SEGMENTS_WITHOUT_COPY + count(event) >= SEGMENTS_WITHOUT_COPY
            });
            return if is_early { self.write_bounds(run).await } else { Ok(()) };
        }
        let first = if all { 0 } else { Pack::start_of_recent(event) };
        let mut listed: HashSet<_> = list_bounds(self.store(), first).await?.into_iter().collect();
        let wanted = Pack::covering(event + 1).filter(|run| run.events().start >= first);
        // The newest may have been copied early, in part.
        let due = wanted.filter(|run| !listed.contains(run) || run.events().contains(&event));
        for run in Vec::from_iter(due).into_iter().rev() {
            if !run.is_small() || !self.added_in(run).await?.0.is_empty() {
                self.write_bounds(run).await?;
                listed.insert(run);
            }
        }
        let replaced = listed.iter().flat_map(|run| run.parts()).filter(|it| listed.contains(it));
        self.store().delete_all(replaced.map(Pack::bounds_path).collect()).await
    }

    /// Writes a copy, and then again for as long as a reclaim or an erasure has overtaken it. A large run has one
    /// even without lines, so that nobody need read its events to learn that it isn't lost.
    async fn write_bounds(&self, run: Pack) -> Result<()> {
        loop {
            let (kept, _) = self.added_in(run).await?;
            self.load_bounds(&kept).await;
            let mut copy = Vec::new();
            for line in kept.iter().filter_map(|live| live.record.bounds_text()) {
                if ((copy.len() + line.len()) as u64) < MAX_PACK_BYTES {
                    copy.extend(line.bytes().chain([b'\n']));
                }
            }
            if copy.is_empty() && run.is_small() {
                return self.store().delete(&run.bounds_path()).await;
            }
            self.store().put(&run.bounds_path(), copy).await?;
            // Some stores can list only all of a ledger.
            if self.store().head(&event_path(self.next_event())).await?.is_some() {
                self.catch_up().await?;
            }
            if self.state(|state| kept.iter().all(|it| state.deleted_by(it.record.id).is_none())) {
                return Ok(());
            }
        }
    }

    /// Takes the bounds of all the files that are reclaimed or replaced out of the copies.
    pub async fn scrub_bounds(&self) -> Result<()> {
        let scrub = |run: Pack| async move {
            let (kept, gone) = self.added_in(run).await?;
            if gone.is_empty() {
                return Ok(());
            }
            let kept: HashSet<_> =
                kept.iter().filter_map(|live| live.record.bounds_sha256).collect();
            let is_clean = (read_bounds(self.store(), run).await?)
                .is_none_or(|copy| bounds_lines(&copy).all(|line| kept.contains(&line.0)));
            if is_clean { Ok(()) } else { self.write_bounds(run).await }
        };
        let listed = futures::stream::iter(list_bounds(self.store(), 0).await?);
        listed.map(scrub).buffer_unordered(SCRUBS_AT_A_TIME).try_collect().await
    }
}
