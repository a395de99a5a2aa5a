//! What the rules need to know of all the past, in about a hundred bytes for each event.
//!
//! No checkpoint holds it. So only a state that was replayed from event 0 has it.

use std::collections::HashSet;

use chrono::{DateTime, Utc};

use super::spans::{SnapshotMap, SpanSet};
use super::tree::SnapshotTree;
use crate::digest::Id;
use crate::event::Time;

#[derive(Default)]
pub struct Lineage {
    pub tree: SnapshotTree,
    /// The ids of all the files that have stood in for segments.
    pub stand_ins: HashSet<Id>,
    /// How many branches and tags point at each snapshot.
    refs: SnapshotMap<u64>,
    /// When a branch last jumped away from each snapshot, as by a rollback.
    left_at: SnapshotMap<Time>,
    /// The snapshots that hold a reclaimed segment.
    unreadable: SpanSet,
}

impl Lineage {
    /// Whether any event has brought this file.
    pub fn names(&self, file: Id) -> bool {
        self.tree.added_by(file).is_some() || self.stand_ins.contains(&file)
    }

    /// Notes that a branch or a tag has moved.
    pub(super) fn count_refs(&mut self, from: Option<u64>, to: Option<u64>) {
        if let Some(to) = to {
            *self.refs.entry(self.tree.place(to)).or_default() += 1;
        }
        if let Some(from) = from.map(|from| self.tree.place(from)) {
            let others = self.refs.remove(&from).filter(|&count| count > 1);
            self.refs.extend(others.map(|count| (from, count - 1)));
        }
    }

    pub(super) fn leave(&mut self, snapshot: u64, time: Time) {
        self.left_at.insert(self.tree.place(snapshot), time);
    }

    pub(super) fn reclaim(&mut self, segments: &[Id]) {
        let spans = segments.iter().flat_map(|&id| self.tree.holders(id));
        spans.for_each(|span| self.unreadable.insert(span));
    }

    /// The snapshots that can be read now, and couldn't without these segments, in order.
    pub fn lost_with(&self, segments: &[Id]) -> Vec<u64> {
        let mut holders = SpanSet::default();
        segments.iter().flat_map(|&id| self.tree.holders(id)).for_each(|span| holders.insert(span));
        let spans = holders.without(&self.unreadable).into_iter();
        let mut lost = Vec::from_iter(spans.flat_map(|span| self.tree.within(span)));
        lost.sort_unstable();
        lost
    }

    /// The same as runs of events, each from a lost snapshot up to the next other one, or else to `reclaim`.
    pub(super) fn runs_lost_with(&self, segments: &[Id], reclaim: u64) -> Vec<[u64; 2]> {
        let run = |snapshot| {
            [snapshot, (snapshot + 1..reclaim).find(|&next| self.tree.has(next)).unwrap_or(reclaim)]
        };
        let mut runs = Vec::from_iter(self.lost_with(segments).into_iter().map(run));
        runs.dedup_by(|next, run| (run[1] == next[0]).then(|| run[1] = next[1]).is_some());
        runs
    }

    /// The branch heads and the tagged snapshots. No reclaim may touch them.
    pub fn referenced(&self) -> impl Iterator<Item = u64> {
        self.refs.keys().map(|place| place.node)
    }

    /// Whether a branch head or a tagged snapshot holds the segment.
    pub fn is_needed(&self, segment: Id) -> bool {
        self.tree.holders(segment).any(|span| self.refs.range(span).next().is_some())
    }

    /// For a segment that no branch holds any more.
    pub(super) fn was_current_after(&self, segment: Id, cutoff: DateTime<Utc>) -> bool {
        let removed = self.tree.removals(segment).filter_map(|node| self.tree.time(node));
        let left = self.tree.holders(segment).flat_map(|span| self.left_at.range(span));
        removed.chain(left.map(|(_, &time)| time)).any(|time| time.utc() > cutoff)
    }

    /// Refuses unless `event` added or edited rows, and `head` grew from it.
    pub fn check_revertible(&self, event: u64, head: u64) -> Result<(), String> {
        match self.tree.changes_rows(event) {
            true if self.tree.descends(head, event) => Ok(()),
            true => Err(format!(
                "event {event} isn't part of this branch: it was rolled back, or is another's"
            )),
            false => Err(format!(
                "event {event} neither added nor edited rows, so there is nothing to revert"
            )),
        }
    }
}
