//! Which points have lost their files on purpose, and which may lose them next.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::sync::Arc;

use chrono::{DateTime, Utc};

use super::{History, NodeId, Point, Resolved, Snapshot};
use crate::error::{Error, ReclaimInfo, Result};
use crate::ledger::{Id, MAIN, Segment};

/// What reclaiming some files would make unreadable.
pub struct Loss {
    pub snapshots: Vec<NodeId>,
    /// The stretches of `main`'s log.
    pub events: Vec<RangeInclusive<u64>>,
}

impl History {
    /// The event that reclaimed the file.
    pub fn reclaimed_by(&self, segment: Id) -> Option<u64> {
        self.reclaimed.get(&segment).copied()
    }

    /// The branch heads and the tags. No reclaim may touch them.
    fn named(&self) -> impl Iterator<Item = NodeId> {
        self.branches.all_current().chain(self.tags.all_current())
    }

    pub fn is_needed(&self, segment: Id) -> bool {
        self.tree.added_by(segment).is_some_and(|first| {
            let tagged = self.tagged.range((first, String::new())..).map(|&(node, _)| node);
            self.branches.all_current().chain(tagged).any(|node| self.tree.holds(node, segment))
        })
    }

    /// Whether the snapshot has all its files.
    pub(super) fn is_whole(&self, node: NodeId) -> bool {
        self.named().any(|named| named == node)
            || !self.reclaimed.keys().any(|&id| self.tree.holds(node, id))
    }

    /// The unreclaimed segments that only states which ended by `cutoff` hold.
    /// Age counts from when a state stopped being current, not from when it began.
    pub fn expirable(&self, cutoff: DateTime<Utc>) -> Vec<Id> {
        let steps = self.branches.logs().flat_map(|log| log.windows(2));
        let recent =
            steps.filter(|step| self.time_of(step[1].0) > cutoff).filter_map(|step| step[0].1);
        let mut unheld = self.tree.held_by_none(self.named().chain(recent));
        unheld.retain(|id| !self.reclaimed.contains_key(id));
        unheld
    }

    /// The segments that stay when `going` are deleted, and that replaced one of them or, after
    /// a rollback, were replaced by one. Segments that go or are gone are followed further.
    pub fn counterparts(&self, going: &HashSet<Id>) -> Vec<Arc<Segment>> {
        if going.is_empty() {
            return Vec::new();
        }
        let ids = |segments: &[Arc<Segment>]| segments.iter().map(|record| record.id).collect();
        let mut steps: Vec<[Vec<Id>; 2]> = Vec::new();
        for body in self.events.iter().map(|event| &event.body) {
            steps.extend(body.replace.iter().map(|step| [step.remove.clone(), ids(&step.add)]));
            // An overwrite's new rows stand for all that it took out.
            steps.extend(
                (!body.replace.is_empty()).then(|| [body.removed().collect(), ids(&body.add)]),
            );
        }
        let mut kept = HashMap::new();
        for (from, to) in [(0, 1), (1, 0)] {
            let mut reached = going.clone();
            for step in steps.iter().filter(|step| !step[to].is_empty()) {
                if !step[from].iter().any(|id| reached.contains(id)) {
                    continue;
                }
                for &id in &step[to] {
                    if going.contains(&id) || self.reclaimed.contains_key(&id) {
                        reached.insert(id);
                    } else {
                        kept.extend(self.segment(id).map(|record| (id, record.clone())));
                    }
                }
            }
            steps.reverse();
        }
        kept.into_values().collect()
    }

    /// Refuses a snapshot that has lost any of its files.
    pub fn check_readable(&self, resolved: &Resolved, snapshot: &Snapshot) -> Result<()> {
        let around = resolved.as_of_event.unwrap_or(self.maker(resolved.node).body.event);
        let files = snapshot.segments.iter().map(|live| live.record.id);
        match &resolved.point {
            Point::Latest => {
                let head = resolved.ledger_head;
                self.check_files(format_args!("the state after event {head}"), around, files)
            }
            point => self.check_files(point, around, files),
        }
    }

    /// Refuses `what`, which lies at the event `around`, if any of its files is reclaimed.
    pub fn check_files(
        &self,
        what: impl Display,
        around: u64,
        files: impl IntoIterator<Item = Id>,
    ) -> Result<()> {
        let Some(event) = files.into_iter().filter_map(|id| self.reclaimed_by(id)).min() else {
            return Ok(());
        };
        let nearest_readable_event = self.nearest_readable_event(around);
        Err(Error::reclaimed(what, ReclaimInfo { event, nearest_readable_event }))
    }

    /// For each snapshot in the order made, whether it still has all its files.
    pub fn readability(&self) -> Vec<bool> {
        self.untouched_by(|id| self.reclaimed.contains_key(id))
    }

    fn untouched_by(&self, is_lost: impl Fn(&Id) -> bool) -> Vec<bool> {
        let mut lost = Vec::with_capacity(self.tree.nodes().len());
        for node in self.tree.nodes() {
            let body = &node.event.body;
            let inherited = node.parent.map_or(0, |parent| lost[parent.0]);
            let added = body.added().map(|segment| segment.id).filter(&is_lost).count();
            lost.push(inherited + added - body.removed().filter(&is_lost).count());
        }
        lost.into_iter().map(|lost| lost == 0).collect()
    }

    pub fn loss_from(&self, files: &[Id]) -> Loss {
        let files: HashSet<_> = files.iter().collect();
        let (readable, spared) = (self.readability(), self.untouched_by(|id| files.contains(id)));
        let is_lost = |node: &NodeId| readable[node.0] && !spared[node.0];
        let steps = self
            .branches
            .log(MAIN)
            .windows(2)
            .filter(|step| step[0].1.as_ref().is_some_and(is_lost));
        let mut events: Vec<_> = steps.map(|step| step[0].0..=step[1].0 - 1).collect();
        events.dedup_by(|next, stretch| {
            let adjoins = stretch.end() + 1 == *next.start();
            if adjoins {
                *stretch = *stretch.start()..=*next.end();
            }
            adjoins
        });
        Loss { snapshots: self.snapshots().filter(is_lost).collect(), events }
    }

    /// Of two that are as near, the later. The newest event always reads.
    fn nearest_readable_event(&self, around: u64) -> u64 {
        let readable = self.readability();
        let reads =
            |&event: &u64| self.branches.at(MAIN, event).is_some_and(|node| readable[node.0]);
        let events = (0..self.len()).rev().filter(reads);
        events.min_by_key(|event| event.abs_diff(around)).unwrap_or(around)
    }
}
