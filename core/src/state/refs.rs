//! What a state keeps under a name: branches, tags and idempotency keys.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::SnapshotNode;
use crate::checkpoint::{IndexValue, LiveSegment};
use crate::digest::Id;

#[derive(Serialize, Deserialize)]
pub struct Branch {
    pub head: Arc<SnapshotNode>,
    /// The event that last pointed it elsewhere.
    pub moved_at: u64,
    /// `main` has none.
    pub fork: Option<Fork>,
    /// The head's segments, from when one is first asked for.
    #[serde(skip)]
    pub held: OnceLock<HashMap<Id, LiveSegment>>,
}

/// Where a branch was made or last published.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Fork {
    /// That event, or the last since which only erasures had moved `main`.
    pub event: u64,
    /// Its head then.
    pub snapshot: u64,
    /// What `main` must point to for it to be published: that, or what erasures made of it.
    pub main: u64,
    /// Whether it has been rolled back since, and so may not descend from that.
    pub rolled_back: bool,
}

impl Branch {
    pub fn segment(&self, id: Id) -> Option<&LiveSegment> {
        let by_id =
            || self.head.segments().into_iter().map(|live| (live.record.id, live)).collect();
        self.held.get_or_init(by_id).get(&id)
    }
}

impl Clone for Branch {
    fn clone(&self) -> Self {
        Self { head: self.head.clone(), held: OnceLock::new(), ..*self }
    }
}

/// A deleted tag is kept too, since a name is never given to another snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tag {
    /// The event that first gave it, and its snapshot. A deletion on its own has none.
    pub given: Option<(u64, u64)>,
    /// The event that deleted it, unless it has been given again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deleted: Option<u64>,
}

impl Tag {
    /// What `event` says of it, which points it at a snapshot or deletes it.
    pub fn change(event: u64, target: Option<u64>) -> Self {
        Self {
            given: target.map(|target| (event, target)),
            deleted: target.is_none().then_some(event),
        }
    }

    /// Its snapshot, if it exists.
    pub fn target(self) -> Option<u64> {
        self.given.filter(|_| self.deleted.is_none()).map(|(_, snapshot)| snapshot)
    }
}

impl IndexValue for Tag {
    const FOLDER: &str = "tags";

    fn merge(self, newer: Self) -> Self {
        Self { given: self.given.or(newer.given), deleted: newer.deleted }
    }
}

/// The event that has an idempotency key.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct KeyedEvent(pub u64);

impl IndexValue for KeyedEvent {
    const FOLDER: &str = "keys";
    const HAS_PAST: bool = false;

    fn merge(self, _: Self) -> Self {
        self
    }
}

/// The event that first pointed `main` at a snapshot that was made on another branch.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct FirstOnMain(pub u64);

impl IndexValue for FirstOnMain {
    const FOLDER: &str = "published";

    fn merge(self, _: Self) -> Self {
        self
    }
}
