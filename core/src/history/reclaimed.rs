//! Which points have lost their files on purpose, and which may lose them next.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::sync::Arc;

use chrono::{DateTime, Utc};

use super::History;
use crate::digest::Id;
use crate::error::{Error, ReclaimInfo, Result};
use crate::event::{MAIN, Segment};
use crate::state::SnapshotIndex;

/// What reclaiming some files would make unreadable.
pub struct Loss {
    pub snapshots: Vec<SnapshotIndex>,
    /// The stretches of `main`'s log.
    pub events: Vec<RangeInclusive<u64>>,
}

impl History {
    /// The unreclaimed segments that only states which ended by `cutoff` hold.
    /// Age counts from when a state stopped being current, not from when it began.
    pub fn expirable(&self, cutoff: DateTime<Utc>) -> Vec<Id> {
        let (tree, moves) = (self.tree(), self.branches().logs().flat_map(|log| log.windows(2)));
        let recent = moves.filter(|pair| self.body(pair[1].0).time.utc() > cutoff);
        // A segment is held from where it was added down to where it was removed, so
        // counting the kept snapshots under each node answers for all in one pass.
        let mut below = vec![0_usize; tree.all().len()];
        let kept = self.state().referenced().chain(recent.filter_map(|pair| pair[0].1));
        kept.for_each(|node| below[node.0] += 1);
        for node in tree.all().rev() {
            tree[node].parent.into_iter().for_each(|parent| below[parent.0] += below[node.0]);
        }
        let is_expirable = |&id: &Id| {
            let past_removals: usize =
                tree.removals(id).iter().map(|removal| below[removal.0]).sum();
            tree.added_by(id).is_some_and(|added| below[added.0] == past_removals)
                && self.state().reclaimed_by(id).is_none()
        };
        self.segments().map(|segment| segment.id).filter(is_expirable).collect()
    }

    /// The segments that stay when `going` are deleted, and that replaced one of them or, after
    /// a rollback, were replaced by one. Segments that go or are gone are followed further.
    pub fn counterparts(&self, going: &HashSet<Id>) -> Vec<Arc<Segment>> {
        if going.is_empty() {
            return Vec::new();
        }
        let ids = |segments: &[Arc<Segment>]| segments.iter().map(|record| record.id).collect();
        let mut steps: Vec<[Vec<Id>; 2]> = Vec::new();
        for body in self.events().iter().map(|event| &event.body) {
            steps.extend(
                body.replacements().iter().map(|step| [step.remove.clone(), ids(&step.add)]),
            );
            // An overwrite's new rows stand for all that it took out.
            steps.extend(
                (!body.replacements().is_empty())
                    .then(|| [body.removed().collect(), ids(body.appended())]),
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
                    if going.contains(&id) || self.state().reclaimed_by(id).is_some() {
                        reached.insert(id);
                    } else {
                        kept.extend(self.tree().segment(id).map(|record| (id, record.clone())));
                    }
                }
            }
            steps.reverse();
        }
        kept.into_values().collect()
    }

    /// Refuses `what`, which lies at the event `around`, if any of its files is reclaimed.
    pub fn check_files(
        &self,
        what: impl Display,
        around: u64,
        files: impl IntoIterator<Item = Id>,
    ) -> Result<()> {
        let Some(event) = files.into_iter().filter_map(|id| self.state().reclaimed_by(id)).min()
        else {
            return Ok(());
        };
        let nearest_readable_event = self.nearest_readable_event(around);
        Err(Error::reclaimed(what, ReclaimInfo { event, nearest_readable_event }))
    }

    /// For each snapshot in the order made, how many of these files it holds.
    fn count_held(&self, files: &HashSet<Id>) -> Vec<usize> {
        let mut held = Vec::with_capacity(self.tree().all().len());
        for node in self.tree().all() {
            let (body, is_one) = (self.body_of(node), |id: &Id| files.contains(id));
            let inherited = self.tree()[node].parent.map_or(0, |parent| held[parent.0]);
            let added = body.added().map(|segment| segment.id).filter(is_one).count();
            held.push(inherited + added - body.removed().filter(is_one).count());
        }
        held
    }

    pub fn loss_from(&self, files: &[Id]) -> Loss {
        let held = self.count_held(&files.iter().copied().collect());
        let is_lost = |node: &SnapshotIndex| self.state().is_readable(*node) && held[node.0] > 0;
        let steps = self.branches().log(MAIN).windows(2);
        let steps = steps.filter(|step| step[0].1.as_ref().is_some_and(is_lost));
        let mut events: Vec<_> = steps.map(|step| step[0].0..=step[1].0 - 1).collect();
        events.dedup_by(|next, stretch| {
            let adjoins = stretch.end() + 1 == *next.start();
            if adjoins {
                *stretch = *stretch.start()..=*next.end();
            }
            adjoins
        });
        Loss { snapshots: self.tree().all().filter(is_lost).collect(), events }
    }

    /// Of two that are as near, the later. The newest event always reads.
    fn nearest_readable_event(&self, around: u64) -> u64 {
        let reads = |&event: &u64| {
            self.branches().at(MAIN, event).is_some_and(|node| self.state().is_readable(node))
        };
        let events = (0..self.next_event()).rev().filter(reads);
        events.min_by_key(|event| event.abs_diff(around)).unwrap_or(around)
    }
}
