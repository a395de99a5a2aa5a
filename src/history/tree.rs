//! The snapshots of a table, as a tree of changes.
//!
//! A snapshot stores only its parent and its event. Copying each one's list of
//! segments would make a long history cost the square of its length.

use std::collections::HashMap;
use std::ops::Index;
use std::sync::Arc;

use crate::ledger::{Event, Id, Segment};
use crate::schema::TableSchema;

/// A snapshot's place in the order in which they were made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(pub(super) usize);

pub struct Node {
    pub event: Arc<Event>,
    pub parent: Option<NodeId>,
    pub schema: Arc<TableSchema>,
    pub rows: u64,
    /// The first event after which `main` pointed here.
    pub first_on_main: Option<u64>,
    depth: usize,
    /// An ancestor, placed so that any other is a logarithmic number of hops
    /// away (Myers' skew-binary jump pointers).
    jump: NodeId,
}

/// Where a segment came in, and where it went out: once on each line of descent.
struct Life {
    record: Arc<Segment>,
    added: NodeId,
    removed: Vec<NodeId>,
}

#[derive(Default)]
pub struct Tree {
    nodes: Vec<Node>,
    lives: HashMap<Id, Life>,
}

impl Index<NodeId> for Tree {
    type Output = Node;

    fn index(&self, node: NodeId) -> &Node {
        &self.nodes[node.0]
    }
}

impl Tree {
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// Adds the snapshot that a checked event makes. `None` if it has no schema,
    /// which the rules don't allow.
    pub fn grow(&mut self, parent: Option<NodeId>, event: &Arc<Event>) -> Option<NodeId> {
        let node = NodeId(self.nodes.len());
        let inherited = parent.map(|parent| &self[parent].schema);
        let schema = event.body.schema.as_ref().or(inherited)?.clone();
        let mut rows = parent.map_or(0, |parent| self[parent].rows);
        for id in event.body.removed() {
            if let Some(life) = self.lives.get_mut(&id) {
                life.removed.push(node);
                rows -= life.record.rows;
            }
        }
        for segment in event.body.added() {
            let life = Life { record: segment.clone(), added: node, removed: Vec::new() };
            self.lives.insert(segment.id, life);
            rows += segment.rows;
        }
        self.nodes.push(Node {
            event: event.clone(),
            parent,
            schema,
            rows,
            first_on_main: None,
            depth: parent.map_or(0, |parent| self[parent].depth + 1),
            jump: parent.map_or(node, |parent| self.jump_below(parent)),
        });
        Some(node)
    }

    fn jump_below(&self, parent: NodeId) -> NodeId {
        let near = &self[self[parent].jump];
        if self[parent].depth - near.depth == near.depth - self[near.jump].depth {
            near.jump
        } else {
            parent
        }
    }

    /// Whether `node` is `ancestor` or grew from it.
    pub fn descends(&self, mut node: NodeId, ancestor: NodeId) -> bool {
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
    pub fn ancestry(&self, node: NodeId) -> impl Iterator<Item = &Node> {
        std::iter::successors(Some(&self[node]), |node| Some(&self[node.parent?]))
    }

    /// The way between two snapshots: those to undo, newest first, and then those to do, each
    /// marked `true`. `None` lies before the first snapshot.
    pub fn path(&self, mut from: Option<NodeId>, mut to: Option<NodeId>) -> Vec<(NodeId, bool)> {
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

    /// The segments that only one of two snapshots holds, each with whether that is `to`.
    pub fn difference(&self, from: Option<NodeId>, to: Option<NodeId>) -> Vec<(Id, bool)> {
        let (mut counts, mut touched) = (HashMap::<Id, i64>::new(), Vec::new());
        for (node, is_done) in self.path(from, to) {
            let (body, sign) = (&self[node].event.body, if is_done { 1 } else { -1 });
            let added = body.added().map(|segment| (segment.id, sign));
            for (id, change) in body.removed().map(|id| (id, -sign)).chain(added) {
                *counts.entry(id).or_default() += change;
                touched.push(id);
            }
        }
        let net = touched.into_iter().filter_map(|id| Some((id, counts.remove(&id)?)));
        net.filter(|&(_, count)| count != 0).map(|(id, count)| (id, count > 0)).collect()
    }

    /// The snapshots that took the segment out.
    pub fn removals(&self, id: Id) -> &[NodeId] {
        self.lives.get(&id).map_or(&[], |life| &life.removed)
    }

    /// A segment that some snapshot has held.
    pub fn segment(&self, id: Id) -> Option<&Arc<Segment>> {
        self.lives.get(&id).map(|life| &life.record)
    }

    /// The first snapshot that held the segment.
    pub fn added_by(&self, id: Id) -> Option<NodeId> {
        self.lives.get(&id).map(|life| life.added)
    }

    /// The snapshot that this event made, if it made one.
    pub fn made_by(&self, event: u64) -> Option<NodeId> {
        self.nodes.binary_search_by_key(&event, |node| node.event.body.event).ok().map(NodeId)
    }

    pub fn note_on_main(&mut self, node: NodeId, event: u64) {
        self.nodes[node.0].first_on_main.get_or_insert(event);
    }

    /// The segments that none of `kept` holds, in the order that they were added.
    pub fn held_by_none(&self, kept: impl IntoIterator<Item = NodeId>) -> Vec<Id> {
        // A segment is held from where it was added down to where it was removed, so
        // counting the kept snapshots under each node answers for all in one pass.
        let mut below = vec![0_usize; self.nodes.len()];
        kept.into_iter().for_each(|node| below[node.0] += 1);
        for (position, node) in self.nodes.iter().enumerate().rev() {
            if let Some(parent) = node.parent {
                below[parent.0] += below[position];
            }
        }
        let is_unheld = |id: &Id| {
            let life = &self.lives[id];
            below[life.added.0]
                == life.removed.iter().map(|removal| below[removal.0]).sum::<usize>()
        };
        let added = self.nodes.iter().flat_map(|node| node.event.body.added());
        added.map(|segment| segment.id).filter(is_unheld).collect()
    }

    pub fn holds(&self, node: NodeId, segment: Id) -> bool {
        self.lives.get(&segment).is_some_and(|life| {
            self.descends(node, life.added)
                && !life.removed.iter().any(|&removal| self.descends(node, removal))
        })
    }
}
