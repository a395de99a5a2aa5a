//! A snapshot spelled out: its schema and its segments in order.

use std::collections::HashMap;
use std::sync::Arc;

use super::History;
use crate::digest::{Digest, Id};
use crate::event::Segment;
use crate::schema::TableSchema;
use crate::state::{SnapshotIndex, TableState};

/// A segment, with the schema that it was written under.
#[derive(Clone, Debug)]
pub struct LiveSegment {
    pub record: Arc<Segment>,
    pub schema: Arc<TableSchema>,
}

impl LiveSegment {
    /// For a scan that must read every value. It would take a column whose bounds are equal for a constant.
    pub fn without_bounds(&self) -> Self {
        let record = Arc::new(Segment { bounds: Default::default(), ..*self.record });
        Self { record, schema: self.schema.clone() }
    }

    /// A segment that some snapshot has held.
    pub fn of(state: &TableState, id: Id) -> Option<Self> {
        let snapshots = state.snapshots();
        let schema = snapshots[snapshots.added_by(id)?].schema.clone();
        Some(Self { record: snapshots.segment(id)?.clone(), schema })
    }
}

#[derive(Debug)]
pub struct Snapshot {
    pub id: Digest,
    pub schema: Arc<TableSchema>,
    pub segments: Vec<LiveSegment>,
}

impl History {
    /// Takes time in proportion to the snapshot's ancestry.
    pub fn snapshot(&self, node: SnapshotIndex) -> Snapshot {
        // Everything is gathered last to first, then unwound as a stack.
        let mut pending = Vec::new();
        let mut successors = HashMap::new();
        for ancestor in self.tree().ancestry(node) {
            let (body, schema) = (self.body_of(ancestor), self.schema(ancestor));
            pending.extend(body.appended().iter().rev().map(|record| (record, schema)));
            for replacement in body.replacements() {
                for (position, id) in replacement.remove.iter().enumerate() {
                    let added = if position == 0 { &replacement.add[..] } else { &[] };
                    successors.insert(id, (added, schema));
                }
            }
        }
        let mut segments = Vec::new();
        while let Some((record, schema)) = pending.pop() {
            match successors.get(&record.id) {
                Some(&(added, schema)) => {
                    pending.extend(added.iter().rev().map(|record| (record, schema)))
                }
                None => {
                    segments.push(LiveSegment { record: record.clone(), schema: schema.clone() })
                }
            }
        }
        Snapshot { id: self.tree()[node].id, schema: self.schema(node).clone(), segments }
    }
}
