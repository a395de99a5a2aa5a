//! The Merkle tree of RFC 6962, over the hashes of events.
//!
//! A tree of several leaves has a left part with the largest power of two below their
//! count, and a right part with the rest. A proof lists the roots of the parts that are
//! passed by on the way down to some node, the lowest first.

use std::ops::Range;

use crate::digest::{Digest, Hasher};

pub fn leaf_hash(event: Digest) -> Digest {
    hash(0, [&event.0, &[]])
}

pub fn node_hash(left: &[u8], right: &[u8]) -> Digest {
    hash(1, [left, right])
}

fn hash(prefix: u8, parts: [&[u8]; 2]) -> Digest {
    let mut hasher = Hasher::default();
    hasher.update(&[prefix]);
    parts.iter().for_each(|part| hasher.update(part));
    hasher.take()
}

/// The two parts of a node of two leaves or more.
fn halves(node: Range<u64>) -> [Range<u64>; 2] {
    let middle = node.start + (1 << (node.end - node.start - 1).ilog2());
    [node.start..middle, middle..node.end]
}

/// Goes down from the root towards `leaf`, to the first node that `is_reached`. Gives that
/// node, and those passed by, the lowest first.
fn descend(
    size: u64,
    leaf: u64,
    is_reached: impl Fn(&Range<u64>) -> bool,
) -> (Range<u64>, Vec<Range<u64>>) {
    let (mut node, mut passed) = (0..size, Vec::new());
    while !is_reached(&node) {
        let [left, right] = halves(node);
        let other;
        (node, other) = if left.contains(&leaf) { (left, right) } else { (right, left) };
        passed.push(other);
    }
    passed.reverse();
    (node, passed)
}

fn way_to_leaf(index: u64, size: u64) -> Vec<Range<u64>> {
    descend(size, index, |node| node.end - node.start == 1).1
}

/// The way to the largest node that ends where the older tree does. Both trees have that node.
fn way_to_edge(older: u64, size: u64) -> (Range<u64>, Vec<Range<u64>>) {
    descend(size, older - 1, |node| node.end == older)
}

/// It only grows, and answers for every size that it has had.
#[derive(Debug, Default)]
pub struct MerkleTree {
    /// At each height, the roots of the complete nodes.
    levels: Vec<Vec<Digest>>,
}

impl MerkleTree {
    pub fn size(&self) -> u64 {
        self.levels.first().map_or(0, Vec::len) as u64
    }

    pub fn push(&mut self, event: Digest) {
        let mut root = leaf_hash(event);
        for level in &mut self.levels {
            level.push(root);
            match level.as_chunks() {
                ([.., [left, right]], []) => root = node_hash(&left.0, &right.0),
                _ => return,
            }
        }
        self.levels.push(vec![root]);
    }

    fn root_of(&self, node: Range<u64>) -> Digest {
        let leaves = node.end - node.start;
        if leaves.is_power_of_two() {
            return self.levels[leaves.ilog2() as usize][(node.start / leaves) as usize];
        }
        let [left, right] = halves(node).map(|half| self.root_of(half));
        node_hash(&left.0, &right.0)
    }

    /// Here and below, `size` is from 1 to [`size`](Self::size).
    pub fn root(&self, size: u64) -> Digest {
        self.root_of(0..size)
    }

    pub fn inclusion(&self, index: u64, size: u64) -> Vec<Digest> {
        way_to_leaf(index, size).into_iter().map(|node| self.root_of(node)).collect()
    }

    pub fn consistency(&self, older: u64, size: u64) -> Vec<Digest> {
        let (edge, passed) = way_to_edge(older, size);
        // The checker has the root of the whole older tree already.
        let edge = Some(edge).filter(|edge| edge.start > 0);
        edge.into_iter().chain(passed).map(|node| self.root_of(node)).collect()
    }
}

/// A tree's size and root.
pub type Head<'a> = (u64, &'a [u8]);

pub fn shows_inclusion(proof: &[&[u8]], index: u64, leaf: &[u8], (size, root): Head<'_>) -> bool {
    if index >= size || leaf.len() != size_of::<Digest>() {
        return false;
    }
    let passed = way_to_leaf(index, size);
    passed.len() == proof.len() && climb(leaf, index, passed.iter().zip(proof)) == root
}

/// An empty older tree is refused, since every tree extends it.
pub fn shows_consistency(proof: &[&[u8]], older: Head<'_>, (size, root): Head<'_>) -> bool {
    let (older, older_root) = older;
    if !(1..=size).contains(&older) {
        return false;
    }
    let (edge, passed) = way_to_edge(older, size);
    let (shared, proof) = match proof {
        _ if edge.start == 0 => (older_root, proof),
        [shared, rest @ ..] => (*shared, rest),
        [] => return false,
    };
    let steps = || passed.iter().zip(proof);
    passed.len() == proof.len()
        && climb(shared, edge.start, steps()) == root
        && climb(shared, edge.start, steps().filter(|(node, _)| node.start < older)) == older_root
}

/// The root above the node that starts at `start`, given its hash and the nodes beside its way up.
fn climb<'a>(
    hash: &[u8],
    start: u64,
    steps: impl Iterator<Item = (&'a Range<u64>, &'a &'a [u8])>,
) -> Vec<u8> {
    steps.fold(hash.to_vec(), |below, (node, beside)| match node.start < start {
        true => node_hash(beside, &below).0.to_vec(),
        false => node_hash(&below, beside).0.to_vec(),
    })
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde_json::Value;

    use super::*;

    fn slices(proof: &[Digest]) -> Vec<&[u8]> {
        proof.iter().map(|hash| &hash.0[..]).collect()
    }

    /// Whether `check` takes the proof, after seeing that it takes no other of the same length.
    fn takes_only(proof: Vec<Digest>, check: impl Fn(&[&[u8]]) -> bool) -> bool {
        for at in 0..proof.len() {
            let mut changed = proof.clone();
            changed[at].0[31] ^= 1;
            assert!(!check(&slices(&changed)));
        }
        check(&slices(&proof))
    }

    #[test]
    fn every_proof_of_every_small_tree_holds_and_each_of_its_hashes_counts() {
        let events: Vec<_> = (0..20).map(|event| Digest::of(&[event])).collect();
        let mut tree = MerkleTree::default();
        events.iter().for_each(|&event| tree.push(event));
        for size in 1..=tree.size() {
            let head = (size, &tree.root(size).0[..]);
            for index in 0..size {
                let (leaf, older) = (leaf_hash(events[index as usize]), tree.root(index + 1));
                assert!(takes_only(tree.inclusion(index, size), |proof| {
                    shows_inclusion(proof, index, &leaf.0, head)
                }));
                assert!(takes_only(tree.consistency(index + 1, size), |proof| {
                    shows_consistency(proof, (index + 1, &older.0), head)
                }));
            }
        }
    }

    /// The cases are those of transparency-dev/merkle, one on each line.
    #[test]
    #[ignore = "needs MERKLE_CASES, a folder that isn't part of this project"]
    fn the_published_cases_get_their_verdicts() {
        let folder = std::env::var("MERKLE_CASES").unwrap();
        let bytes = |text: &Value| BASE64_STANDARD.decode(text.as_str().unwrap_or("")).unwrap();
        let mut count = 0;
        for kind in ["inclusion", "consistency"] {
            for line in std::fs::read_to_string(format!("{folder}/{kind}.jsonl")).unwrap().lines() {
                let case: Value = serde_json::from_str(line).unwrap();
                let (hash, number) = (|key| bytes(&case[key]), |key| case[key].as_u64().unwrap());
                let hashes: Vec<_> =
                    case["proof"].as_array().into_iter().flatten().map(bytes).collect();
                let proof: Vec<_> = hashes.iter().map(Vec::as_slice).collect();
                let holds = if kind == "inclusion" {
                    let head = (number("treeSize"), &hash("root")[..]);
                    shows_inclusion(&proof, number("leafIdx"), &hash("leafHash"), head)
                } else {
                    let older = (number("size1"), &hash("root1")[..]);
                    shows_consistency(&proof, older, (number("size2"), &hash("root2")))
                };
                assert_eq!(Some(!holds), case["wantErr"].as_bool(), "{line}");
                count += 1;
            }
        }
        assert_eq!(count, 196);
    }
}
