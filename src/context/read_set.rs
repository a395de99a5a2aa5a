//! What a change was worked out from. If another writer changes that, it is a conflict.

use std::sync::Arc;

use ledgerlake_core::history::LiveSegment;

/// Says whether a filter might have passed a row of some segments.
pub type Predicate = Arc<dyn Fn(&[LiveSegment]) -> bool + Send + Sync>;

#[derive(Clone, Default)]
pub struct ReadSet {
    /// All the rows of its branch, as of this event.
    pub rows_at: Option<u64>,
    /// The rows that pass any of these. Adding one is a conflict.
    pub matching: Vec<Predicate>,
    /// Whether rows that it leaves as they are may have steered it. Then any edit is a conflict.
    pub unchanged_rows: bool,
    /// Which segments the branches, the tags and the past need.
    pub needed_segments: bool,
    /// That there was no table.
    pub absence: bool,
}

impl ReadSet {
    pub fn extend(&mut self, more: Self) {
        self.rows_at = self.rows_at.into_iter().chain(more.rows_at).min();
        self.matching.extend(more.matching);
        self.unchanged_rows |= more.unchanged_rows;
    }
}
