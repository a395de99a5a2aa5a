//! A run of the Merkle tree's leaves, as the roots of the fewest complete nodes that cover it.
//!
//! Neighbouring ranges can be joined, and one that starts at 0 gives the root of the tree. So a
//! few hashes stand for any number of events.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::merkle::{leaf_hash, node_hash};
use crate::digest::Digest;

/// More than a ledger can have events.
const MAX_LEAVES: u64 = 1 << 40;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct CompactRange {
    start: u64,
    end: u64,
    /// From left to right.
    roots: Vec<Digest>,
}

#[derive(Deserialize)]
struct Unchecked {
    start: u64,
    end: u64,
    roots: Vec<Digest>,
}

impl TryFrom<Unchecked> for CompactRange {
    type Error = &'static str;

    fn try_from(Unchecked { start, end, roots }: Unchecked) -> Result<Self, Self::Error> {
        let range = Self { start, end, roots };
        let is_sound =
            start <= end && end <= MAX_LEAVES && range.widths().count() == range.roots.len();
        if is_sound { Ok(range) } else { Err("a range has the wrong number of hashes") }
    }
}

impl CompactRange {
    pub fn empty_at(start: u64) -> Self {
        Self { start, end: start, roots: Vec::new() }
    }

    pub fn leaves(&self) -> Range<u64> {
        self.start..self.end
    }

    /// How many leaves each of its nodes has.
    fn widths(&self) -> impl Iterator<Item = u64> + use<> {
        let Range { start: mut at, end } = self.leaves();
        std::iter::from_fn(move || {
            let width = 1 << (end - at).checked_ilog2()?.min(at.trailing_zeros());
            at += width;
            Some(width)
        })
    }

    pub fn push(&mut self, event: Digest) {
        self.push_node(leaf_hash(event), 1);
    }

    fn push_node(&mut self, mut root: Digest, mut width: u64) {
        let mut at = self.end;
        self.end += width;
        // While it is a right half, and the left one is here.
        while at & width != 0
            && at - width >= self.start
            && let Some(left) = self.roots.pop()
        {
            (root, at, width) = (node_hash(&left.0, &root.0), at - width, 2 * width);
        }
        self.roots.push(root);
    }

    /// `None` unless each starts where the one before it ends.
    pub fn joined<'a>(&self, later: impl IntoIterator<Item = &'a Self>) -> Option<Self> {
        later.into_iter().try_fold(self.clone(), |mut all, next| {
            (all.end == next.start).then(|| {
                next.widths()
                    .zip(&next.roots)
                    .for_each(|(width, &root)| all.push_node(root, width));
                all
            })
        })
    }

    /// For one that starts at 0. `None` if it is empty.
    pub fn root(&self) -> Option<Digest> {
        self.roots.iter().copied().rev().reduce(|right, left| node_hash(&left.0, &right.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proof::MerkleTree;

    fn of(leaves: Range<u64>) -> CompactRange {
        let mut range = CompactRange::empty_at(leaves.start);
        leaves.for_each(|leaf| range.push(Digest::of(&leaf.to_be_bytes())));
        range
    }

    #[test]
    fn ranges_join_to_the_trees_root_wherever_they_are_cut() {
        let mut tree = MerkleTree::default();
        for size in 1..20_u64 {
            tree.push(Digest::of(&(size - 1).to_be_bytes()));
            for (a, b) in (0..=size).flat_map(|b| (0..=b).map(move |a| (a, b))) {
                let later = of(a..b).joined([&of(b..size)]).unwrap();
                assert_eq!(later, of(a..size));
                assert_eq!(later.widths().count(), later.roots.len());
                assert_eq!(of(0..a).joined([&later]).unwrap().root(), Some(tree.root(size)));
            }
        }
        assert_eq!(of(0..3).joined([&of(4..5)]), None);
    }
}
