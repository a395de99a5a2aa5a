//! A map from names that may grow for ever, of which a lookup loads only a few nodes.
//!
//! It is a trie over the hex digits of the names' SHA-256, with a buffer in each node. A new entry
//! goes into the root. When a node is too full at a checkpoint, its largest group of entries moves
//! down to their child. So a checkpoint writes a few nodes, where a plain trie would write one for
//! each new name.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::part::{Content, Objects, Part, Unloaded};
use crate::digest::Digest;

/// An entry weighs this much beside its name's bytes.
const ENTRY_WEIGHT: usize = 16;
const MAX_NODE_WEIGHT: usize = 32 << 10;
/// As many as a digest has hex digits.
const MAX_DEPTH: usize = 64;

pub trait IndexValue: Copy + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Where its nodes are stored.
    const FOLDER: &str;
    /// Whether a checkpoint's nodes are still read once there is a later one.
    const HAS_PAST: bool = true;

    /// What holds after two values were given to one name.
    fn merge(self, newer: Self) -> Self;
}

/// A node, with those below it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "V: IndexValue")]
pub struct Index<V> {
    entries: BTreeMap<SmolStr, V>,
    /// By the value of a hex digit.
    children: BTreeMap<u8, Arc<Part<Self>>>,
}

impl<V> Default for Index<V> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), children: BTreeMap::new() }
    }
}

impl<V: IndexValue> Content for Index<V> {
    const FOLDER: &str = V::FOLDER;
}

fn digit(hash: Digest, depth: usize) -> u8 {
    hash.0[depth / 2] >> (4 - depth % 2 * 4) & 15
}

fn weight(name: &str) -> usize {
    name.len() + ENTRY_WEIGHT
}

fn put<V: IndexValue>(entries: &mut BTreeMap<SmolStr, V>, name: SmolStr, value: V) {
    entries.entry(name).and_modify(|older| *older = older.merge(value)).or_insert(value);
}

impl<V: IndexValue> Index<V> {
    pub fn insert(&mut self, name: &str, value: V) {
        put(&mut self.entries, name.into(), value);
    }

    pub fn get(&self, name: &str) -> Result<Option<V>, Unloaded> {
        let (hash, mut node) = (Digest::of(name.as_bytes()), self);
        let mut found = self.entries.get(name).copied();
        for depth in 0..MAX_DEPTH {
            let Some(child) = node.children.get(&digit(hash, depth)) else {
                break;
            };
            node = child.get()?;
            found = node.entries.get(name).copied().into_iter().chain(found).reduce(V::merge);
        }
        Ok(found)
    }

    /// Every node, each before those below it.
    fn nodes(&self) -> Result<Vec<&Self>, Unloaded> {
        let (mut nodes, mut unloaded, mut next) = (vec![self], Unloaded::default(), 0);
        // Only a forged one has a part twice, and that could make a few objects into a vast tree.
        let mut seen = HashSet::new();
        while let Some(&node) = nodes.get(next) {
            let children = node.children.values().filter(|child| seen.insert(child.digest));
            nodes.extend(children.filter_map(|child| unloaded.note(child.get())));
            next += 1;
        }
        unloaded.or(nodes)
    }

    pub fn all(&self) -> Result<BTreeMap<SmolStr, V>, Unloaded> {
        let mut all = BTreeMap::new();
        for (name, &value) in self.nodes()?.into_iter().rev().flat_map(|node| &node.entries) {
            put(&mut all, name.clone(), value);
        }
        Ok(all)
    }

    /// Those of all its parts.
    pub fn paths(&self) -> Result<Vec<String>, Unloaded> {
        let parts = self.nodes()?.into_iter().flat_map(|node| node.children.values());
        Ok(parts.map(|part| part.path()).collect())
    }

    /// The same map as a checkpoint holds it, with no node too full.
    pub fn flushed(&self, objects: &mut Objects) -> Result<Self, Unloaded> {
        self.clone().flush(0, objects)
    }

    fn flush(mut self, depth: usize, objects: &mut Objects) -> Result<Self, Unloaded> {
        let mut total: usize = self.entries.keys().map(|name| weight(name)).sum();
        if total <= MAX_NODE_WEIGHT || depth == MAX_DEPTH {
            return Ok(self);
        }
        let mut groups = BTreeMap::<_, (usize, Vec<_>)>::new();
        for name in self.entries.keys() {
            let group = groups.entry(digit(Digest::of(name.as_bytes()), depth)).or_default();
            group.0 += weight(name);
            group.1.push(name.clone());
        }
        let (mut groups, mut unloaded) = (Vec::from_iter(groups), Unloaded::default());
        groups.sort_by_key(|&(_, (weight, _))| std::cmp::Reverse(weight));
        for (digit, (weight, names)) in groups {
            if total <= MAX_NODE_WEIGHT {
                break;
            }
            total -= weight;
            let old = self.children.get(&digit);
            objects.superseded.extend(old.filter(|_| !V::HAS_PAST).map(|old| old.path()));
            let child = old.map_or(Ok(Self::default()), |old| old.get().cloned());
            let child = child.and_then(|mut child| {
                let moved = names.iter().filter_map(|name| self.entries.remove_entry(name));
                moved.for_each(|(name, value)| put(&mut child.entries, name, value));
                child.flush(depth + 1, objects)
            });
            let child = unloaded.note(child).map(|child| Part::new(child, objects));
            self.children.extend(child.map(|child| (digit, child)));
        }
        unloaded.or(self)
    }
}
