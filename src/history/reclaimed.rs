//! Which points have lost their files on purpose.

use super::{History, Resolved, Snapshot};
use crate::error::{Error, Reclaim, Result};
use crate::ledger::Id;

impl History {
    /// The event that reclaimed the file.
    pub fn reclaimed_by(&self, segment: Id) -> Option<u64> {
        self.reclaimed.get(&segment).copied()
    }

    /// Whether a branch head holds the segment.
    pub fn is_needed(&self, segment: Id) -> bool {
        let mut heads = self.branches.keys().filter_map(|branch| self.head_of(branch));
        heads.any(|head| self.tree.holds(head, segment))
    }

    /// Refuses a snapshot that has lost any of its files.
    pub fn check_readable(&self, resolved: &Resolved, snapshot: &Snapshot) -> Result<()> {
        let reclaims =
            snapshot.segments.iter().filter_map(|live| self.reclaimed_by(live.record.id));
        let Some(event) = reclaims.min() else {
            return Ok(());
        };
        let around = resolved.as_of_event.unwrap_or(self.maker(resolved.node).body.event);
        let reclaim =
            Reclaim { event, nearest_readable_event: self.nearest_readable_event(around) };
        Err(match resolved.point {
            super::Point::Latest => Error::reclaimed(format_args!("event {around}"), reclaim),
            ref point => Error::reclaimed(point, reclaim),
        })
    }

    /// For each snapshot in the order made, whether it still has all its files.
    pub fn readability(&self) -> Vec<bool> {
        let is_lost = |id: &Id| self.reclaimed.contains_key(id);
        let mut lost = Vec::with_capacity(self.tree.nodes().len());
        for node in self.tree.nodes() {
            let body = &node.event.body;
            let inherited = node.parent.map_or(0, |parent| lost[parent.0]);
            let added = body.added().map(|segment| segment.id).filter(is_lost).count();
            lost.push(inherited + added - body.removed().filter(is_lost).count());
        }
        lost.into_iter().map(|lost| lost == 0).collect()
    }

    /// Of two that are as near, the later. The newest event always reads.
    fn nearest_readable_event(&self, around: u64) -> u64 {
        let readable = self.readability();
        let reads = |&event: &u64| self.main_at(event).is_some_and(|node| readable[node.0]);
        let events = (0..self.len()).rev().filter(reads);
        events.min_by_key(|event| event.abs_diff(around)).unwrap_or(around)
    }
}
