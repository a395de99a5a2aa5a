//! Whether the rows of an append are still part of a branch.

use std::collections::HashSet;

use super::History;
use super::ref_log::Entry;
use crate::event::{Body, MAIN};

impl History {
    /// The event since which an append is no longer wholly part of its branch. If the
    /// branch was published and then deleted, `main` stands in for it.
    pub fn undone_by(&self, append: u64) -> Option<u64> {
        // A branch's last snapshot that grew from the append, and the step away from it.
        let last_on = |branch| {
            let log = self.branches().log(branch);
            let has_it =
                |&(_, node): &Entry| node.is_some_and(|node| self.tree().descends(node, append));
            let last = log.iter().rposition(has_it)?;
            Some((log[last].1?, log.get(last + 1).copied()))
        };
        let own = last_on(&self.body(append).branch)?;
        let is_deleted = matches!(own, (_, Some((_, None))));
        match last_on(MAIN).filter(|_| is_deleted).unwrap_or(own) {
            (_, Some((event, _))) => Some(event),
            (head, None) => taken_back(
                self.body(append),
                self.line(append, head).map(|node| self.body(node.event)),
            ),
        }
    }
}

/// Of the `later` events of its line, the one that reverted `append`, or took out the last segment
/// with its rows, or in a salvage any.
pub fn taken_back<'a>(append: &Body, mut later: impl Iterator<Item = &'a Body>) -> Option<u64> {
    let mut holders: HashSet<_> = append.appended().iter().map(|new| new.id).collect();
    let takes_back = |body: &&Body| {
        let mut has_lost = false;
        for step in body.replacements() {
            if step.remove.iter().filter(|id| holders.remove(id)).count() > 0 {
                holders.extend(step.add.iter().map(|new| new.id));
                has_lost |= step.add.is_empty();
            }
        }
        body.reverted() == Some(append.event)
            || has_lost && (holders.is_empty() || body.is_salvage())
    };
    later.find(takes_back).map(|body| body.event)
}
