//! Each cell's salt is a leaf of a tree, whose nodes follow from those above them. So a few nodes
//! give the salts of all the cells that are kept, and tell nothing of the others.
//!
//! A node has 8 children, since one hash gives two. In a binary tree, the nodes above the leaves
//! would take as many hashes again.

use std::ops::Range;

use crate::digest::Digest;
use crate::event::RowSet;

pub type Salt = [u8; 16];

const CHILDREN: u64 = 8;
/// More than a segment has rows.
const LEAVES: u64 = CHILDREN.pow(14);

/// The nodes that are known, in order, each with the positions below it.
#[derive(Clone, Debug)]
pub struct Salts(Vec<(Range<u64>, Salt)>);

/// Children `2 * pair` and `2 * pair + 1`.
fn children(node: &Salt, pair: u64) -> [Salt; 2] {
    let mut input = [pair as u8; 17];
    input[..16].copy_from_slice(node);
    let hash = Digest::of(&input).0;
    [0, 16].map(|start| std::array::from_fn(|at| hash[start + at]))
}

/// The highest nodes above any of the first so many `rows` and no erased one, from left to right.
fn cover(erased: &RowSet, rows: u64) -> Vec<Range<u64>> {
    let (mut found, mut pending) = (Vec::new(), Vec::from_iter(std::iter::once(0..LEAVES)));
    while let Some(node) = pending.pop() {
        let used = node.start..node.end.min(rows);
        match erased.within(used.clone()).count() {
            0 => found.push(node),
            gone if gone == used.end - used.start => {}
            _ => {
                let step = (node.end - node.start) / CHILDREN;
                let starts = (0..CHILDREN).rev().map(|child| node.start + child * step);
                pending
                    .extend(starts.filter(|&start| start < rows).map(|start| start..start + step));
            }
        }
    }
    found
}

fn fill(node: Range<u64>, salt: &Salt, wanted: &Range<u64>, into: &mut [Option<Salt>]) {
    let step = (node.end - node.start) / CHILDREN;
    if step == 0 {
        into[(node.start - wanted.start) as usize] = Some(*salt);
        return;
    }
    let is_wanted = |start: u64, length: u64| start < wanted.end && wanted.start < start + length;
    for pair in (0..CHILDREN / 2).filter(|pair| is_wanted(node.start + 2 * pair * step, 2 * step)) {
        for (child, salt) in (2 * pair..).zip(children(salt, pair)) {
            let start = node.start + child * step;
            if is_wanted(start, step) {
                fill(start..start + step, &salt, wanted, into);
            }
        }
    }
}

impl Salts {
    pub fn from_root(root: Salt) -> Self {
        Self(vec![(0..LEAVES, root)])
    }

    /// `None` unless they are as many as [`nodes`](Self::nodes) gives once these rows are erased.
    pub fn from_nodes(nodes: &[Salt], erased: &RowSet, rows: u64) -> Option<Self> {
        let cover = cover(erased, rows);
        (cover.len() == nodes.len()).then(|| Self(cover.into_iter().zip(nodes.to_vec()).collect()))
    }

    pub fn nodes(&self) -> Vec<Salt> {
        self.0.iter().map(|&(_, salt)| salt).collect()
    }

    /// Those that are left once these rows are erased, which include all that were before.
    pub fn without(&self, erased: &RowSet, rows: u64) -> Self {
        let derive = |wanted: Range<u64>| {
            let (mut node, mut salt) = self.overlapping(&wanted).next()?.clone();
            while node.end - node.start > wanted.end - wanted.start {
                let step = (node.end - node.start) / CHILDREN;
                let child = (wanted.start - node.start) / step;
                salt = children(&salt, child / 2)[child as usize % 2];
                node = node.start + child * step..node.start + (child + 1) * step;
            }
            Some((node, salt))
        };
        Self(cover(erased, rows).into_iter().filter_map(derive).collect())
    }

    fn overlapping(&self, rows: &Range<u64>) -> impl Iterator<Item = &(Range<u64>, Salt)> {
        let first = self.0.partition_point(|(node, _)| node.end <= rows.start);
        self.0[first..].iter().take_while(|(node, _)| node.start < rows.end)
    }

    /// The salt of each of these rows, unless it is gone.
    pub fn of(&self, rows: Range<u64>) -> Vec<Option<Salt>> {
        let mut salts = vec![None; (rows.end - rows.start) as usize];
        self.overlapping(&rows)
            .for_each(|(node, salt)| fill(node.clone(), salt, &rows, &mut salts));
        salts
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn what_is_left_gives_each_kept_salt_and_no_erased_one() {
        let mut random = StdRng::seed_from_u64(1);
        for rows in [1, 2, 8, 9, 64, 65, 700] {
            let (mut salts, mut erased) = (Salts::from_root([7; 16]), RowSet::default());
            let all = salts.of(0..rows);
            assert_eq!(all.iter().flatten().collect::<HashSet<_>>().len() as u64, rows);
            while erased.count() < rows {
                let start = random.random_range(0..rows);
                let more = std::iter::once(start..rows.min(start + random.random_range(1..30)));
                erased = RowSet::union([&erased, &more.collect()]);
                let nodes = salts.without(&erased, rows).nodes();
                salts = Salts::from_nodes(&nodes, &erased, rows).unwrap();
                let kept = (0..rows).map(|row| all[row as usize].filter(|_| !erased.contains(row)));
                let kept = Vec::from_iter(kept);
                assert_eq!(salts.of(0..rows), kept);
                assert_eq!(salts.of(start..rows), kept[start as usize..]);
                assert!(
                    Salts::from_nodes(&[&nodes[..], &[[0; 16]]].concat(), &erased, rows).is_none()
                );
            }
            assert!(salts.nodes().is_empty());
        }
    }

    #[test]
    fn one_erased_row_of_a_million_costs_few_nodes() {
        let erased = std::iter::once(123_456..123_457).collect();
        assert_eq!(Salts::from_root([0; 16]).without(&erased, 1 << 20).nodes().len(), 45);
    }
}
