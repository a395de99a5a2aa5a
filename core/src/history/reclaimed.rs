//! Which points have lost their files on purpose, and which may lose them next.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use chrono::{DateTime, Utc};

use super::History;
use crate::digest::{Digest, Id};
use crate::event::{MAIN, Segment};

/// What reclaiming some files would make unreadable.
pub struct Loss {
    /// Their ids.
    pub snapshots: Vec<Digest>,
    /// The stretches of `main`'s log.
    pub events: Vec<RangeInclusive<u64>>,
}

impl History {
    /// The unreclaimed files that only states which ended by `cutoff` hold.
    /// Age counts from when a state stopped being current, not from when it began.
    pub fn expirable(&self, cutoff: DateTime<Utc>) -> Vec<Id> {
        let (tree, moves) = (self.tree(), self.branches().logs().flat_map(|log| log.windows(2)));
        let recent = moves.filter(|pair| self.body(pair[1].0).time.utc() > cutoff);
        // A segment is held from where it was added down to where it was removed, so
        // counting the kept snapshots under each node answers for all in one pass.
        let mut below = vec![0_usize; self.events().len()];
        let kept = self.lineage().referenced().chain(recent.filter_map(|pair| pair[0].1));
        kept.for_each(|node| below[node as usize] += 1);
        for node in self.range().rev() {
            tree.parent(node)
                .into_iter()
                .for_each(|parent| below[parent as usize] += below[node as usize]);
        }
        let is_expirable = |&id: &Id| {
            let past_removals: usize =
                tree.removals(id).map(|removal| below[removal as usize]).sum();
            tree.added_by(id).is_some_and(|added| below[added as usize] == past_removals)
                && self.state().reclaimed_by(id).is_none()
        };
        self.events()
            .iter()
            .flat_map(|event| event.body.added_files())
            .filter(is_expirable)
            .collect()
    }

    /// The files of the segments that stay when `going` are deleted, and that replaced one of them or, after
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
                        kept.extend(self.stored_segment(id).map(|live| (id, live.file().clone())));
                    }
                }
            }
            steps.reverse();
        }
        kept.into_values().collect()
    }

    pub fn loss_from(&self, files: &[Id]) -> Loss {
        let lost = self.lineage().lost_with(files);
        let is_lost = |node: &u64| lost.binary_search(node).is_ok();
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
        Loss { snapshots: lost.iter().map(|&node| self.event(node).hash).collect(), events }
    }
}
