//! Sets of snapshots that are quick to ask about, however long the history.
//!
//! The tree of snapshots is cut into *chains*: a snapshot goes on with its parent's chain if it is
//! the first child, and otherwise starts one. The snapshots that hold a segment are then a few
//! spans of chains, so a question about all of them is a search in an ordered map.

use std::collections::BTreeMap;
use std::ops::Range;

/// A snapshot's place in the order in which they were made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SnapshotIndex(pub(crate) usize);

/// A snapshot, ordered by its chain, which is named after its first snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub chain: SnapshotIndex,
    pub node: SnapshotIndex,
}

/// Snapshots of one chain.
pub type Span = Range<Place>;

/// A value for some snapshots.
pub type SnapshotMap<T> = BTreeMap<Place, T>;

/// A set of snapshots, as the end of each of its spans by its start. No two of them overlap.
#[derive(Default)]
pub struct SpanSet(BTreeMap<Place, Place>);

impl SpanSet {
    pub fn insert(&mut self, mut span: Span) {
        while let Some((&start, &end)) =
            self.0.range(..=span.end).next_back().filter(|(_, end)| **end >= span.start)
        {
            self.0.remove(&start);
            span = span.start.min(start)..span.end.max(end);
        }
        self.0.insert(span.start, span.end);
    }

    pub fn contains(&self, place: Place) -> bool {
        self.0.range(..=place).next_back().is_some_and(|(_, &end)| place < end)
    }
}
