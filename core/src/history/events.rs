//! The events themselves, and where the branches and tags stood after each.

use std::collections::HashMap;
use std::sync::Arc;

use super::RefLog;
use crate::digest::Id;
use crate::error::Result;
use crate::event::{Action, Body, CommitInfo, Event, MAIN, Segment};
use crate::schema::TableSchema;
use crate::state::{SnapshotIndex, SnapshotTree, TableState};

/// A checked run of events from event 0 on. It only ever grows, so it can
/// answer for any earlier length of the ledger too.
#[derive(Default)]
pub struct History {
    events: Vec<Arc<Event>>,
    state: TableState,
    branches: RefLog,
    tags: RefLog,
    /// For each snapshot, the first event after which `main` pointed to it.
    first_on_main: Vec<Option<u64>>,
    /// The events that list who may write.
    pub(super) key_changes: Vec<u64>,
    /// From which event on each minimum retention holds, in seconds.
    retentions: Vec<(u64, u64)>,
}

impl History {
    /// Adds the next event, if it links to the newest and keeps the rules.
    pub fn push(&mut self, event: Arc<Event>) -> Result<()> {
        self.state.apply(&event)?;
        let (body, state) = (&event.body, &self.state);
        self.branches.point(&body.branch, body.event, state.branch(&body.branch));
        self.first_on_main.resize(state.snapshots().all().len(), None);
        if let Some(main) = state.branch(MAIN) {
            self.first_on_main[main.0].get_or_insert(body.event);
        }
        for action in &body.actions {
            match action {
                Action::CreateTag { name, .. } | Action::DeleteTag { name } => {
                    self.tags.point(name, body.event, state.tag(name))
                }
                Action::SetKeys(_) => self.key_changes.push(body.event),
                Action::Create(_) | Action::SetRetention { .. } => {
                    self.retentions.push((body.event, state.retention_seconds()))
                }
                _ => {}
            }
        }
        self.events.push(event);
        Ok(())
    }

    pub fn events(&self) -> &[Arc<Event>] {
        &self.events
    }

    /// The state after the newest event.
    pub fn state(&self) -> &TableState {
        &self.state
    }

    /// How many events there are, which is the number of the next one.
    pub fn next_event(&self) -> u64 {
        self.state.next_event()
    }

    pub fn tree(&self) -> &SnapshotTree {
        self.state.snapshots()
    }

    pub fn branches(&self) -> &RefLog {
        &self.branches
    }

    pub fn tags(&self) -> &RefLog {
        &self.tags
    }

    pub fn first_on_main(&self, node: SnapshotIndex) -> Option<u64> {
        self.first_on_main[node.0]
    }

    /// In seconds, just after `event`.
    pub fn retention_after(&self, event: u64) -> u64 {
        let known = self.retentions.partition_point(|&(since, _)| since <= event);
        self.retentions[..known].last().map_or(0, |&(_, seconds)| seconds)
    }

    pub fn body(&self, event: u64) -> &Body {
        &self.events[event as usize].body
    }

    /// What the event that made the snapshot says.
    pub fn body_of(&self, node: SnapshotIndex) -> &Body {
        self.body(self.tree()[node].event)
    }

    /// An event's record, with those digests of its inputs that can be unmasked now.
    pub fn commit_info(&self, event: u64) -> CommitInfo {
        let unreclaimed =
            |id| self.tree().segment(id).filter(|_| self.state.reclaimed_by(id).is_none());
        self.body(event).toggle_mask(|id| unreclaimed(id).map(Arc::as_ref))
    }

    pub fn schema(&self, node: SnapshotIndex) -> &Arc<TableSchema> {
        &self.tree()[node].schema
    }

    /// Every segment that some snapshot has held, in the order added.
    pub fn segments(&self) -> impl Iterator<Item = &Arc<Segment>> {
        self.events.iter().flat_map(|event| event.body.added())
    }

    /// The snapshots after `ancestor` that `node` grew through, ending with itself.
    pub fn line(&self, ancestor: SnapshotIndex, node: SnapshotIndex) -> Vec<SnapshotIndex> {
        self.tree().path(Some(ancestor), Some(node)).into_iter().map(|(node, _)| node).collect()
    }

    /// The segments that only one of two snapshots holds, each with whether that is `to`.
    pub(super) fn difference(
        &self,
        from: Option<SnapshotIndex>,
        to: Option<SnapshotIndex>,
    ) -> Vec<(Id, bool)> {
        let (mut counts, mut touched) = (HashMap::<Id, i64>::new(), Vec::new());
        for (node, is_done) in self.tree().path(from, to) {
            let (body, sign) = (self.body_of(node), if is_done { 1 } else { -1 });
            let added = body.added().map(|segment| (segment.id, sign));
            for (id, change) in body.removed().map(|id| (id, -sign)).chain(added) {
                *counts.entry(id).or_default() += change;
                touched.push(id);
            }
        }
        let net = touched.into_iter().filter_map(|id| Some((id, counts.remove(&id)?)));
        net.filter(|&(_, count)| count != 0).map(|(id, count)| (id, count > 0)).collect()
    }
}
