//! Which snapshots have lost files, and to which reclaim.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::digest::Id;

/// The runs of events whose snapshots can't be read, as the end of each by its start. No two touch.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Unreadable(BTreeMap<u64, u64>);

impl Unreadable {
    pub fn insert(&mut self, [start, end]: [u64; 2]) {
        let before = self.0.range(..start).next_back().filter(|(_, end)| **end == start);
        let start = before.map_or(start, |(&start, _)| start);
        let end = self.0.remove(&end).unwrap_or(end);
        self.0.insert(start, end);
    }

    pub fn around(&self, snapshot: u64) -> Option<Range<u64>> {
        let (&start, &end) = self.0.range(..=snapshot).next_back()?;
        (snapshot < end).then_some(start..end)
    }
}

/// What the reclaims that a state has seen did. No checkpoint holds that.
#[derive(Default)]
pub struct Reclaims {
    files: HashMap<Id, u64>,
    /// By the start of each run of snapshots, its end and the reclaim.
    snapshots: BTreeMap<u64, (u64, u64)>,
}

impl Reclaims {
    pub fn note(&mut self, reclaim: u64, files: &[Id], snapshots: &[[u64; 2]]) {
        self.files.extend(files.iter().map(|&id| (id, reclaim)));
        self.snapshots.extend(snapshots.iter().map(|&[start, end]| (start, (end, reclaim))));
    }

    pub fn of_file(&self, id: Id) -> Option<u64> {
        self.files.get(&id).copied()
    }

    pub fn of_snapshot(&self, snapshot: u64) -> Option<u64> {
        let (_, &(end, reclaim)) = self.snapshots.range(..=snapshot).next_back()?;
        (snapshot < end).then_some(reclaim)
    }
}
