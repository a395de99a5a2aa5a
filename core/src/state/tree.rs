//! The snapshots of a table, as a tree, and which segments each holds. A snapshot goes by the number
//! of the event that made it.
//!
//! A segment is noted where it came in and where it went out. A list of segments for each
//! snapshot would make a long history cost the square of its length. A file of deletion marks counts as a
//! segment here.

use std::collections::{BTreeMap, BTreeSet};

use super::spans::{Place, Span};
use crate::digest::Id;
use crate::event::{Body, Time};

/// The first snapshot is its own parent.
struct Node {
    time: Time,
    changes_rows: bool,
    parent: u64,
    depth: u64,
    /// An ancestor, placed so that any other is a logarithmic number of hops
    /// away (Myers' skew-binary jump pointers).
    jump: u64,
    chain: u64,
    /// The next snapshot of its chain, or 0.
    first_child: u64,
}

#[derive(Default)]
pub struct SnapshotTree {
    /// One for each event.
    nodes: Vec<Option<Node>>,
    added: BTreeMap<Id, u64>,
    /// A segment goes out once on each line of descent.
    removed: BTreeSet<(Id, u64)>,
    /// Each chain but the first, by the snapshot that it grew from.
    forks: BTreeSet<(Place, u64)>,
}

impl SnapshotTree {
    /// Takes in the next event, which is checked. `head` is that of its branch, and has the
    /// `superseded` files of marks, which the event ends.
    pub(super) fn grow(&mut self, head: Option<u64>, body: &Body, superseded: &[Id]) {
        let event = body.event;
        self.removed.extend(body.removed().chain(superseded.iter().copied()).map(|id| (id, event)));
        self.added.extend(body.added_files().map(|id| (id, event)));
        let node = body.makes_snapshot().then(|| Node {
            time: body.time,
            changes_rows: (body.is_append() || body.is_edit()) && !body.settles(),
            parent: head.unwrap_or(event),
            depth: head.and_then(|head| self.node(head)).map_or(0, |parent| parent.depth + 1),
            jump: head.and_then(|head| self.jump_below(head)).unwrap_or(event),
            chain: head.and_then(|head| self.chain_below(head, event)).unwrap_or(event),
            first_child: 0,
        });
        self.nodes.push(node);
    }

    fn node(&self, event: u64) -> Option<&Node> {
        self.nodes.get(usize::try_from(event).ok()?)?.as_ref()
    }

    /// `None` if the child starts a chain.
    fn chain_below(&mut self, parent: u64, child: u64) -> Option<u64> {
        let place = self.place(parent);
        let parent = self.nodes.get_mut(parent as usize)?.as_mut()?;
        if parent.first_child == 0 {
            parent.first_child = child;
            return Some(parent.chain);
        }
        self.forks.insert((place, child));
        None
    }

    fn jump_below(&self, event: u64) -> Option<u64> {
        let parent = self.node(event)?;
        let near = self.node(parent.jump)?;
        let is_even = parent.depth - near.depth == near.depth - self.node(near.jump)?.depth;
        Some(if is_even { near.jump } else { event })
    }

    /// Whether the event made a snapshot.
    pub fn has(&self, event: u64) -> bool {
        self.node(event).is_some()
    }

    /// Whether the event added or edited rows.
    pub(super) fn changes_rows(&self, event: u64) -> bool {
        self.node(event).is_some_and(|node| node.changes_rows)
    }

    pub(super) fn time(&self, snapshot: u64) -> Option<Time> {
        self.node(snapshot).map(|node| node.time)
    }

    pub fn parent(&self, snapshot: u64) -> Option<u64> {
        self.node(snapshot).map(|node| node.parent).filter(|&parent| parent != snapshot)
    }

    /// Whether `snapshot` is `ancestor` or grew from it.
    pub fn descends(&self, mut snapshot: u64, ancestor: u64) -> bool {
        let Some(depth) = self.node(ancestor).filter(|_| ancestor <= snapshot).map(|it| it.depth)
        else {
            return false;
        };
        while let Some(node) = self.node(snapshot).filter(|node| node.depth > depth) {
            let may_jump = self.node(node.jump).is_some_and(|jump| jump.depth >= depth);
            snapshot = if may_jump { node.jump } else { node.parent };
        }
        snapshot == ancestor
    }

    /// The first snapshot that held the segment, if any has.
    pub fn added_by(&self, id: Id) -> Option<u64> {
        self.added.get(&id).copied()
    }

    /// The snapshots that took the segment out.
    pub fn removals(&self, id: Id) -> impl Iterator<Item = u64> {
        self.removed.range((id, 0)..=(id, u64::MAX)).map(|&(_, snapshot)| snapshot)
    }

    pub fn holds(&self, snapshot: u64, segment: Id) -> bool {
        self.added_by(segment).is_some_and(|added| self.descends(snapshot, added))
            && !self.removals(segment).any(|removal| self.descends(snapshot, removal))
    }

    pub(super) fn place(&self, node: u64) -> Place {
        Place { chain: self.node(node).map_or(node, |found| found.chain), node }
    }

    pub(super) fn within(&self, span: Span) -> impl Iterator<Item = u64> {
        let first =
            Some(span.start.node).filter(|&it| self.has(it) && self.place(it) == span.start);
        let next = |&node: &u64| Some(self.node(node)?.first_child).filter(|&child| child > 0);
        std::iter::successors(first, next).take_while(move |&node| node < span.end.node)
    }

    /// The snapshots that hold the segment: on its own chain up to where it went out, and likewise
    /// on each chain that grew from those.
    pub(super) fn holders(&self, segment: Id) -> impl Iterator<Item = Span> {
        let mut pending = Vec::from_iter(self.added_by(segment));
        std::iter::from_fn(move || {
            let start = self.place(pending.pop()?);
            let mut removals = self.removals(segment).map(|node| self.place(node));
            let end = removals.find(|removal| removal.chain == start.chain);
            let end = end.unwrap_or(Place { node: self.nodes.len() as u64, ..start });
            pending.extend(self.forks.range((start, 0)..(end, 0)).map(|it| it.1));
            Some(start..end)
        })
    }
}
