//! Sets of snapshots that are quick to ask about, however long the history.
//!
//! The tree of snapshots is cut into *chains*: a snapshot goes on with its parent's chain if it is
//! the first child, and otherwise starts one. The snapshots that hold a segment are then a few
//! spans of chains, so a question about all of them is a search in an ordered map.

use std::collections::BTreeMap;
use std::ops::Range;

/// A snapshot, ordered by its chain, which is named after its first snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub chain: u64,
    pub node: u64,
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

    /// Its spans, less those of `other`.
    pub fn without(&self, other: &Self) -> Vec<Span> {
        let mut left = Vec::new();
        for (&start, &end) in &self.0 {
            let before = other.0.range(..start).next_back();
            let mut at = start;
            for (&from, &to) in before.into_iter().chain(other.0.range(start..end)) {
                left.extend((at < from).then_some(at..from));
                at = at.max(to);
            }
            left.extend((at < end).then_some(at..end));
        }
        left
    }
}
