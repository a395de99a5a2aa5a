//! Whether the rows of an append are still part of a branch.

use std::collections::HashSet;

use super::History;
use super::ref_log::Entry;
use crate::event::{Body, InputInfo, MAIN};
use crate::state::SnapshotIndex;

impl History {
    /// Each input that went into a snapshot and wasn't reverted, newest first, with the event
    /// that appended it. Their digests are masked.
    pub fn inputs(&self, node: SnapshotIndex) -> impl Iterator<Item = (&InputInfo, u64)> {
        let bodies = self.tree().ancestry(node).map(|node| self.body_of(node));
        let mut reverted = HashSet::new();
        let bodies = bodies.filter(move |body| {
            reverted.extend(body.reverted());
            !reverted.contains(&body.event)
        });
        bodies.flat_map(|body| body.info.inputs.iter().map(|input| (input, body.event)))
    }

    /// The event since which an append is no longer wholly part of its branch. If the
    /// branch was published and then deleted, `main` stands in for it.
    pub fn undone_by(&self, append: u64) -> Option<u64> {
        let made = self.tree().made_by(append)?;
        // A branch's last snapshot that grew from the append, and the step away from it.
        let last_on = |branch| {
            let log = self.branches().log(branch);
            let has_it =
                |&(_, node): &Entry| node.is_some_and(|node| self.tree().descends(node, made));
            let last = log.iter().rposition(has_it)?;
            Some((log[last].1?, log.get(last + 1).copied()))
        };
        let own = last_on(&self.body(append).branch)?;
        let is_deleted = matches!(own, (_, Some((_, None))));
        match last_on(MAIN).filter(|_| is_deleted).unwrap_or(own) {
            (_, Some((event, _))) => Some(event),
            (head, None) => self.taken_back(append, head),
        }
    }

    /// The event on the way to `head` that reverted `append`, or took out the last segment with
    /// its rows, or in a salvage any.
    pub fn taken_back(&self, append: u64, head: SnapshotIndex) -> Option<u64> {
        let made = self.tree().made_by(append)?;
        let mut holders: HashSet<_> =
            self.body_of(made).appended().iter().map(|new| new.id).collect();
        let mut later = self.line(made, head).into_iter().map(|node| self.body_of(node));
        let takes_back = |body: &&Body| {
            let mut has_lost = false;
            for step in body.replacements() {
                if step.remove.iter().filter(|id| holders.remove(id)).count() > 0 {
                    holders.extend(step.add.iter().map(|new| new.id));
                    has_lost |= step.add.is_empty();
                }
            }
            body.reverted() == Some(append) || has_lost && (holders.is_empty() || body.is_salvage())
        };
        later.find(takes_back).map(|body| body.event)
    }
}
