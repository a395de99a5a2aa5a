//! What a ledger's events add up to: snapshots, the names for them, and the
//! rules that each further event must keep.
//!
//! There are two lists, and they differ. The tree holds every snapshot ever made.
//! A branch's log says which of them was current from when.
//!
//! This module is pure: events go in, and values come out.

mod changes;
mod conflicts;
mod edits;
mod fields;
mod guards;
mod names;
mod point;
mod reclaimed;
mod repeats;
mod rules;
mod signers;
mod snapshot;
mod spoiled;
mod tree;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

pub use changes::{Change, Part, Source};
pub use edits::Step;
pub use guards::before;
pub use names::Names;
pub use point::{Point, Resolved};
pub use snapshot::{LiveSegment, Snapshot};
pub use tree::NodeId;

use crate::error::{Damage, Error, ErrorKind, Result};
use crate::ledger::{Body, Event, Id, MAIN, Operation, Replacement, Segment, Settings, check_link};
use crate::schema::{ColumnId, TableSchema};
use tree::Tree;

/// A checked run of events from event 0 on. It only ever grows, so it can
/// answer for any earlier length of the ledger too.
#[derive(Default)]
pub struct History {
    events: Vec<Arc<Event>>,
    tree: Tree,
    branches: Names,
    tags: Names,
    /// The same tags by snapshot, so that a reclaim looks only at those that could matter.
    tagged: BTreeSet<(NodeId, String)>,
    /// For each branch, the event that made or last published it, and its snapshot then.
    forks: HashMap<String, (u64, NodeId)>,
    /// The event that reclaimed each file.
    reclaimed: HashMap<Id, u64>,
    /// The event that has each idempotency key.
    keys: HashMap<String, u64>,
    /// The events that list who may write.
    key_changes: Vec<u64>,
    /// From which event on each minimum retention holds, in seconds.
    retentions: Vec<(u64, u64)>,
    /// The events that moved a branch without making a snapshot, and the snapshot that each left.
    jumps: Vec<(u64, NodeId)>,
    /// The highest column id on any branch, so that none is used twice.
    last_column_id: ColumnId,
    /// An event that only a newer release may write after, and the feature why.
    unknown_writer_feature: Option<(u64, String)>,
}

impl History {
    pub fn events(&self) -> &[Arc<Event>] {
        &self.events
    }

    /// How many events there are, which is the number of the next one.
    pub fn len(&self) -> u64 {
        self.events.len() as u64
    }

    /// `None` before event 0.
    pub fn settings(&self) -> Option<&Settings> {
        self.events.first()?.body.settings.as_ref()
    }

    pub fn last_column_id(&self) -> ColumnId {
        self.last_column_id
    }

    pub fn branches(&self) -> &Names {
        &self.branches
    }

    pub fn tags(&self) -> &Names {
        &self.tags
    }

    /// Adds the next event, if it links to the newest and keeps the rules.
    pub fn push(&mut self, event: Arc<Event>) -> Result<()> {
        let body = &event.body;
        check_link(self.events.last().map(Arc::as_ref), body)?;
        self.check(body)
            .map_err(|broken| Damage::event(body.event, format!("breaks a rule: {broken}")))?;
        self.apply(&event);
        self.keys.extend(body.idempotency.iter().map(|once| (once.key.clone(), body.event)));
        self.key_changes.extend((!body.keys.is_empty()).then_some(body.event));
        let initial = body.settings.as_ref().map(|settings| settings.retention_seconds);
        self.retentions.extend(body.retention_seconds.or(initial).map(|age| (body.event, age)));
        if let Some(schema) = &body.schema {
            self.last_column_id =
                schema.walk().map(|column| column.id).fold(self.last_column_id, Ord::max);
        }
        if let (None, Some(feature)) = (&self.unknown_writer_feature, body.writer_features.first())
        {
            self.unknown_writer_feature = Some((body.event, feature.clone()));
        }
        self.events.push(event);
        Ok(())
    }

    fn apply(&mut self, event: &Arc<Event>) {
        use Operation::*;
        let body = &event.body;
        let (name, target) = (body.name.as_deref().unwrap_or_default(), self.target_of(body));
        let moved_to = match body.operation {
            Create | Append | Compact | Alter | Salvage | Delete | Update | Overwrite | Revert => {
                self.tree.grow(self.branches.current(&body.branch), event)
            }
            Rollback | DeleteBranch => target,
            CreateBranch | Publish => {
                let forked = if body.operation == Publish { name } else { &body.branch };
                self.forks.extend(target.map(|node| (forked.to_owned(), (body.event, node))));
                target
            }
            CreateTag | DeleteTag => {
                if let Some(node) = self.tags.current(name) {
                    self.tagged.remove(&(node, name.to_owned()));
                }
                self.tagged.extend(target.map(|node| (node, name.to_owned())));
                return self.tags.point(name, body.event, target);
            }
            SetKeys | SetRetention => return,
            Reclaim => {
                return self.reclaimed.extend(body.reclaim.iter().map(|&id| (id, body.event)));
            }
        };
        if matches!(body.operation, Rollback | DeleteBranch | Publish) {
            self.jumps.extend(self.branches.current(&body.branch).map(|left| (body.event, left)));
        }
        self.branches.point(&body.branch, body.event, moved_to);
        if let Some(node) = moved_to.filter(|_| body.branch == MAIN) {
            self.tree.note_on_main(node, body.event);
        }
    }

    /// Refuses if the table asks something of writers that this release doesn't know.
    pub fn check_writable(&self) -> Result<()> {
        match &self.unknown_writer_feature {
            None => Ok(()),
            Some((event, feature)) => Err(Error::new(
                ErrorKind::NewerFormat,
                format!(
                    "event {event} uses the feature {feature:?}; upgrade ledgerlake to write to this table"
                ),
            )),
        }
    }

    /// The snapshot that the event points a name at.
    pub fn target_of(&self, body: &Body) -> Option<NodeId> {
        self.tree.made_by(body.target?)
    }

    /// Every snapshot, in the order made.
    pub fn snapshots(&self) -> impl Iterator<Item = NodeId> + use<> {
        (0..self.tree.nodes().len()).map(NodeId)
    }

    pub fn schema(&self, node: NodeId) -> &Arc<TableSchema> {
        &self.tree[node].schema
    }

    /// The event that made the snapshot. Its hash is the snapshot's id.
    pub fn maker(&self, node: NodeId) -> &Arc<Event> {
        &self.tree[node].event
    }

    pub fn parent(&self, node: NodeId) -> Option<NodeId> {
        self.tree[node].parent
    }

    pub fn rows(&self, node: NodeId) -> u64 {
        self.tree[node].rows
    }

    /// Every segment that some snapshot has held, in the order added.
    pub fn segments(&self) -> impl Iterator<Item = &Arc<Segment>> {
        self.events.iter().flat_map(|event| event.body.added())
    }

    /// A segment that some snapshot has held.
    pub fn segment(&self, id: Id) -> Option<&Arc<Segment>> {
        self.tree.segment(id)
    }

    /// The same, with the schema that it was written under.
    pub fn as_written(&self, id: Id) -> Option<LiveSegment> {
        let schema = self.schema(self.tree.added_by(id)?).clone();
        Some(LiveSegment { record: self.segment(id)?.clone(), schema })
    }

    pub fn holds(&self, node: NodeId, segment: Id) -> bool {
        self.tree.holds(node, segment)
    }

    /// The snapshots after `ancestor` that `node` grew through, ending with itself.
    pub fn line(&self, ancestor: NodeId, node: NodeId) -> Vec<NodeId> {
        self.tree.path(Some(ancestor), Some(node)).into_iter().map(|(node, _)| node).collect()
    }

    /// The replacement that made this segment, if it kept all its rows as they were.
    pub fn compacted_into(&self, id: Id) -> Option<&Replacement> {
        let body = &self.maker(self.tree.added_by(id)?).body;
        let mut steps = body.replace.iter().filter(|_| !body.operation.is_edit());
        steps.find(|step| step.add.iter().any(|segment| segment.id == id))
    }
}
