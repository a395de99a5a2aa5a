//! Lists of the whole past, for the handle's methods that give them without awaiting.

use ledgerlake_core::event::PublicKey;
use ledgerlake_core::history::{History, RefLog};

use super::{EventInfo, Log, NameInfo, PointInfo, Resolved, SnapshotInfo};
use crate::error::Result;

impl Log {
    pub async fn event_info(&self, event: u64) -> Result<EventInfo> {
        self.history(|history| EventInfo::of(history, event)).await
    }

    /// The event since which the rows of this one are no longer all in its branch.
    pub async fn undone_by(&self, event: u64) -> Result<Option<u64>> {
        self.history(|history| history.undone_by(event)).await
    }

    /// `head` is the handle's.
    pub fn point_info(&self, resolved: &Resolved, head: u64) -> PointInfo {
        self.loaded(|history| PointInfo::of(history, resolved, head))
    }

    pub fn events_through(&self, head: u64) -> Vec<EventInfo> {
        self.loaded(|history| (0..=head).map(|event| EventInfo::of(history, event)).collect())
    }

    pub fn snapshots_through(&self, head: u64) -> Vec<SnapshotInfo> {
        self.loaded(|history| {
            let made = history.tree().all().take_while(|&node| history.tree()[node].event <= head);
            made.map(|node| SnapshotInfo::of(history, node)).collect()
        })
    }

    pub fn branches_after(&self, head: u64) -> Vec<NameInfo> {
        self.refs_after(History::branches, head)
    }

    pub fn tags_after(&self, head: u64) -> Vec<NameInfo> {
        self.refs_after(History::tags, head)
    }

    fn refs_after(&self, refs: fn(&History) -> &RefLog, head: u64) -> Vec<NameInfo> {
        self.loaded(|history| {
            let current = refs(history).all_at(head);
            current.map(|(name, node)| NameInfo::of(name, &history.tree()[node])).collect()
        })
    }

    pub fn keys_after(&self, head: u64) -> Vec<PublicKey> {
        self.loaded(|history| history.keys_after(head).to_vec())
    }

    pub fn retention_after(&self, head: u64) -> u64 {
        self.loaded(|history| history.retention_after(head))
    }
}
