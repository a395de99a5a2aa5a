//! The snapshots of a table, as a tree of changes.
//!
//! A snapshot stores only its parent and its event. Copying each one's list of
//! segments would make a long history cost the square of its length.

use std::collections::HashMap;
use std::ops::Index;
use std::sync::Arc;

use crate::ledger::{Event, Id};
use crate::schema::TableSchema;

/// A snapshot's place in the order in which they were made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(pub(super) usize);

pub struct Node {
    pub event: Arc<Event>,
    pub parent: Option<NodeId>,
    pub schema: Arc<TableSchema>,
    pub rows: u64,
    depth: usize,
    /// An ancestor, placed so that any other is a logarithmic number of hops
    /// away (Myers' skew-binary jump pointers).
    jump: NodeId,
}

/// Where a segment came in, and where it went out: once on each line of descent.
struct Life {
    rows: u64,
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
                rows -= life.rows;
            }
        }
        for segment in event.body.added() {
            let life = Life { rows: segment.rows, added: node, removed: Vec::new() };
            self.lives.insert(segment.id, life);
            rows += segment.rows;
        }
        self.nodes.push(Node {
            event: event.clone(),
            parent,
            schema,
            rows,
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

    /// The row count of a segment that some snapshot has held.
    pub fn rows_of(&self, segment: Id) -> Option<u64> {
        self.lives.get(&segment).map(|life| life.rows)
    }

    pub fn holds(&self, node: NodeId, segment: Id) -> bool {
        self.lives.get(&segment).is_some_and(|life| {
            self.descends(node, life.added)
                && !life.removed.iter().any(|&removal| self.descends(node, removal))
        })
    }
}
