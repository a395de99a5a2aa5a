//! Some of the rows of a segment, or of several in a row, by position.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Runs of positions, each from its first up to but without its second. They are in order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RowSet(Vec<[u64; 2]>);

impl RowSet {
    pub fn all(rows: u64) -> Self {
        std::iter::once(0..rows).collect()
    }

    pub fn union<'a>(sets: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut runs = Vec::from_iter(sets.into_iter().flat_map(|set| set.0.iter().copied()));
        runs.sort_unstable();
        runs.dedup_by(|next, run| {
            (next[0] <= run[1]).then(|| run[1] = run[1].max(next[1])).is_some()
        });
        Self(runs)
    }

    /// `run` lies after all that it holds.
    pub fn push(&mut self, run: Range<u64>) {
        match self.0.last_mut() {
            _ if run.is_empty() => {}
            Some([_, end]) if *end == run.start => *end = run.end,
            _ => self.0.push([run.start, run.end]),
        }
    }

    pub fn runs(&self) -> impl ExactSizeIterator<Item = Range<u64>> + '_ {
        self.0.iter().map(|&[start, end]| start..end)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the runs are as they must be, for that many rows. All else relies on it.
    pub fn fits(&self, rows: u64) -> bool {
        self.0.as_flattened().is_sorted_by(|a, b| a < b) && self.0.iter().all(|run| run[1] <= rows)
    }

    pub fn count(&self) -> u64 {
        self.runs().map(|run| run.end - run.start).sum()
    }

    pub fn contains(&self, position: u64) -> bool {
        self.0.as_flattened().partition_point(|&edge| edge <= position) % 2 == 1
    }

    /// Those in `window`, counted from its start.
    pub fn within(&self, window: Range<u64>) -> Self {
        let first = self.0.partition_point(|run| run[1] <= window.start);
        let inside = self.0[first..].iter().take_while(|run| run[0] < window.end);
        let shifted = |position: u64| position.clamp(window.start, window.end) - window.start;
        inside.map(|run| shifted(run[0])..shifted(run[1])).collect()
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.runs().any(|run| !other.within(run).is_empty())
    }

    /// Where those that are left stand once `gone` are taken out.
    pub fn without(&self, gone: &Self) -> Self {
        let moved = |position: u64| position - gone.within(0..position).count();
        self.runs().map(|run| moved(run.start)..moved(run.end)).collect()
    }
}

impl FromIterator<Range<u64>> for RowSet {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(runs: I) -> Self {
        let mut set = Self::default();
        runs.into_iter().for_each(|run| set.push(run));
        set
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROWS: u64 = 6;

    fn of_bits(bits: u64) -> RowSet {
        (0..ROWS).filter(|row| bits >> row & 1 == 1).map(|row| row..row + 1).collect()
    }

    #[test]
    fn every_small_set_agrees_with_its_bits() {
        for bits in 0..1 << ROWS {
            let set = of_bits(bits);
            assert!(set.fits(ROWS) && set.count() == u64::from(bits.count_ones()));
            assert!((0..=ROWS).all(|row| set.contains(row) == (bits >> row & 1 == 1)));
            assert_eq!(set.within(2..5), of_bits(bits >> 2 & 7));
            for gone in 0..1 << ROWS {
                let left = (0..ROWS).filter(|row| gone >> row & 1 == 0).enumerate();
                let moved = left.map(|(to, from)| (bits >> from & 1) << to).sum();
                assert_eq!(set.without(&of_bits(gone)), of_bits(moved));
                assert_eq!(RowSet::union([&set, &of_bits(gone)]), of_bits(bits | gone));
                assert_eq!(set.overlaps(&of_bits(gone)), bits & gone != 0);
            }
        }
    }
}
