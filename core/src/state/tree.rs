//! The snapshots of a table, as a tree, and which segments each holds.
//!
//! A segment is noted where it came in and where it went out. A list of segments for each
//! snapshot would make a long history cost the square of its length.

use std::collections::{BTreeSet, HashMap};
use std::ops::Index;
use std::sync::Arc;

pub use super::spans::SnapshotIndex;
use super::spans::{Place, Span};
use crate::digest::{Digest, Id};
use crate::event::{Event, Properties, Segment, Time};
use crate::schema::TableSchema;

pub struct Node {
    /// The hash of the event that made it.
    pub id: Digest,
    /// That event's number and time, and whether it only added rows.
    pub event: u64,
    pub time: Time,
    pub is_append: bool,
    pub parent: Option<SnapshotIndex>,
    pub schema: Arc<TableSchema>,
    pub properties: Option<Arc<Properties>>,
    pub rows: u64,
    depth: usize,
    /// An ancestor, placed so that any other is a logarithmic number of hops
    /// away (Myers' skew-binary jump pointers).
    jump: SnapshotIndex,
    chain: SnapshotIndex,
    has_child: bool,
}

/// Where a segment came in, and where it went out: once on each line of descent.
struct Lifetime {
    record: Arc<Segment>,
    added: SnapshotIndex,
    removed: Vec<SnapshotIndex>,
}

#[derive(Default)]
pub struct SnapshotTree {
    nodes: Vec<Node>,
    segments: HashMap<Id, Lifetime>,
    /// Each chain but the first, by the snapshot that it grew from.
    forks: BTreeSet<(Place, SnapshotIndex)>,
}

impl Index<SnapshotIndex> for SnapshotTree {
    type Output = Node;

    fn index(&self, node: SnapshotIndex) -> &Node {
        &self.nodes[node.0]
    }
}

impl SnapshotTree {
    /// Every snapshot, in the order made.
    pub fn all(
        &self,
    ) -> impl DoubleEndedIterator<Item = SnapshotIndex> + ExactSizeIterator + use<> {
        (0..self.nodes.len()).map(SnapshotIndex)
    }

    /// Adds the snapshot that a checked event makes. `None` if it has no schema,
    /// which the rules don't allow.
    pub(super) fn grow(
        &mut self,
        parent: Option<SnapshotIndex>,
        event: &Event,
    ) -> Option<SnapshotIndex> {
        let (node, body) = (SnapshotIndex(self.nodes.len()), &event.body);
        let schema = body.schema().or(parent.map(|parent| &self[parent].schema))?.clone();
        let mut rows = parent.map_or(0, |parent| self[parent].rows);
        for id in body.removed() {
            if let Some(lifetime) = self.segments.get_mut(&id) {
                lifetime.removed.push(node);
                rows -= lifetime.record.rows;
            }
        }
        for segment in body.added() {
            let lifetime = Lifetime { record: segment.clone(), added: node, removed: Vec::new() };
            self.segments.insert(segment.id, lifetime);
            rows += segment.rows;
        }
        let chain = parent.map_or(node, |parent| self.chain_below(parent, node));
        self.nodes.push(Node {
            id: event.hash,
            event: body.event,
            time: body.time,
            is_append: body.is_append(),
            parent,
            schema,
            rows,
            properties: body.properties().or_else(|| self[parent?].properties.as_ref()).cloned(),
            depth: parent.map_or(0, |parent| self[parent].depth + 1),
            jump: parent.map_or(node, |parent| self.jump_below(parent)),
            chain,
            has_child: false,
        });
        Some(node)
    }

    fn chain_below(&mut self, parent: SnapshotIndex, child: SnapshotIndex) -> SnapshotIndex {
        if !std::mem::replace(&mut self.nodes[parent.0].has_child, true) {
            return self[parent].chain;
        }
        self.forks.insert((self.place(parent), child));
        child
    }

    fn jump_below(&self, parent: SnapshotIndex) -> SnapshotIndex {
        let near = &self[self[parent].jump];
        if self[parent].depth - near.depth == near.depth - self[near.jump].depth {
            near.jump
        } else {
            parent
        }
    }

    /// Whether `node` is `ancestor` or grew from it.
    pub fn descends(&self, mut node: SnapshotIndex, ancestor: SnapshotIndex) -> bool {
        if node < ancestor {
            return false;
        }
        let depth = self[ancestor].depth;
        while let Some(parent) = self[node].parent.filter(|_| self[node].depth > depth) {
            let jump = self[node].jump;
            node = if self[jump].depth >= depth { jump } else { parent };
        }
        node == ancestor
    }

    /// `node`, its parent, and so on to the first snapshot.
    pub fn ancestry(&self, node: SnapshotIndex) -> impl Iterator<Item = SnapshotIndex> {
        std::iter::successors(Some(node), |&node| self[node].parent)
    }

    /// The way between two snapshots: those to undo, newest first, and then those to do, each
    /// marked `true`. `None` lies before the first snapshot.
    pub fn path(
        &self,
        mut from: Option<SnapshotIndex>,
        mut to: Option<SnapshotIndex>,
    ) -> Vec<(SnapshotIndex, bool)> {
        let (mut undone, mut done) = (Vec::new(), Vec::new());
        // A parent is older than its children, so the younger steps back until they meet.
        while from != to {
            let is_done = to > from;
            let (side, steps) =
                if is_done { (&mut to, &mut done) } else { (&mut from, &mut undone) };
            steps.extend(side.map(|node| (node, is_done)));
            *side = side.and_then(|node| self[node].parent);
        }
        undone.into_iter().chain(done.into_iter().rev()).collect()
    }

    /// The snapshot that this event made, if it made one.
    pub fn made_by(&self, event: u64) -> Option<SnapshotIndex> {
        self.nodes.binary_search_by_key(&event, |node| node.event).ok().map(SnapshotIndex)
    }

    /// A segment that some snapshot has held.
    pub fn segment(&self, id: Id) -> Option<&Arc<Segment>> {
        self.segments.get(&id).map(|lifetime| &lifetime.record)
    }

    /// The first snapshot that held the segment.
    pub fn added_by(&self, id: Id) -> Option<SnapshotIndex> {
        self.segments.get(&id).map(|lifetime| lifetime.added)
    }

    /// The snapshots that took the segment out.
    pub fn removals(&self, id: Id) -> &[SnapshotIndex] {
        self.segments.get(&id).map_or(&[], |lifetime| &lifetime.removed)
    }

    pub fn holds(&self, node: SnapshotIndex, segment: Id) -> bool {
        self.added_by(segment).is_some_and(|added| self.descends(node, added))
            && !self.removals(segment).iter().any(|&removal| self.descends(node, removal))
    }

    pub(super) fn place(&self, node: SnapshotIndex) -> Place {
        Place { chain: self[node].chain, node }
    }

    /// The snapshots that hold the segment: on its own chain up to where it went out, and likewise
    /// on each chain that grew from those.
    pub(super) fn holders(&self, segment: Id) -> impl Iterator<Item = Span> {
        let mut pending = Vec::from_iter(self.added_by(segment));
        std::iter::from_fn(move || {
            let start = self.place(pending.pop()?);
            let mut removals = self.removals(segment).iter().map(|&node| self.place(node));
            let end = removals.find(|removal| removal.chain == start.chain);
            let end = end.unwrap_or(Place { node: SnapshotIndex(self.nodes.len()), ..start });
            pending.extend(
                self.forks.range((start, SnapshotIndex(0))..(end, SnapshotIndex(0))).map(|it| it.1),
            );
            Some(start..end)
        })
    }
}
