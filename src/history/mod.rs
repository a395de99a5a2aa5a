//! What a ledger's events add up to: snapshots, the names for them, and the
//! rules that each further event must keep.
//!
//! This module is pure: events go in, and values come out.

mod conflicts;
mod point;
mod reclaimed;
mod rules;
mod snapshot;
mod tree;

use std::collections::HashMap;
use std::sync::Arc;

pub use conflicts::Premise;
pub use point::{Point, Resolved};
pub use snapshot::{LiveSegment, Snapshot};
pub use tree::NodeId;

use crate::error::{Damage, Error, ErrorKind, Result};
use crate::ledger::{Event, Id, MAIN, Operation, Settings, check_link};
use crate::schema::TableSchema;
use tree::Tree;

/// A checked run of events from event 0 on. It only ever grows, so it can
/// answer for any earlier length of the ledger too.
#[derive(Default)]
pub struct History {
    events: Vec<Arc<Event>>,
    tree: Tree,
    branches: HashMap<String, Log>,
    /// The event that reclaimed each file.
    reclaimed: HashMap<Id, u64>,
    /// An event that only a newer release may write after, and the feature why.
    unknown_writer_feature: Option<(u64, String)>,
}

/// Which snapshot a name stood for, from which event on.
#[derive(Default)]
struct Log(Vec<(u64, NodeId)>);

impl Log {
    /// The entry in force just after `event`.
    fn at(&self, event: u64) -> Option<NodeId> {
        let later = self.0.partition_point(|&(since, _)| since <= event);
        Some(self.0[later.checked_sub(1)?].1)
    }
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

    /// Adds the next event, if it links to the newest and keeps the rules.
    pub fn push(&mut self, event: Arc<Event>) -> Result<()> {
        let body = &event.body;
        check_link(self.events.last().map(Arc::as_ref), body)?;
        self.check(body).map_err(|broken| Damage::event(body.event, broken))?;
        match body.operation {
            Operation::Create | Operation::Append | Operation::Compact => {
                let parent = self.head_of(&body.branch);
                if let Some(node) = self.tree.grow(parent, &event) {
                    self.branches
                        .entry(body.branch.clone())
                        .or_default()
                        .0
                        .push((body.event, node));
                }
            }
            Operation::Reclaim => {
                self.reclaimed.extend(body.reclaim.iter().map(|&id| (id, body.event)));
            }
        }
        if let (None, Some(feature)) = (&self.unknown_writer_feature, body.writer_features.first())
        {
            self.unknown_writer_feature = Some((body.event, feature.clone()));
        }
        self.events.push(event);
        Ok(())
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

    /// The snapshot that `branch` stood for just after `event`.
    pub fn branch_at(&self, branch: &str, event: u64) -> Option<NodeId> {
        self.branches.get(branch)?.at(event)
    }

    /// The snapshot that `branch` stands for after the newest event.
    pub fn head_of(&self, branch: &str) -> Option<NodeId> {
        self.branch_at(branch, u64::MAX)
    }

    fn main_at(&self, event: u64) -> Option<NodeId> {
        self.branch_at(MAIN, event)
    }

    pub fn schema(&self, node: NodeId) -> &Arc<TableSchema> {
        &self.tree[node].schema
    }

    /// The event that made the snapshot. Its hash is the snapshot's id.
    pub fn maker(&self, node: NodeId) -> &Arc<Event> {
        &self.tree[node].event
    }

    pub fn rows(&self, node: NodeId) -> u64 {
        self.tree[node].rows
    }
}
