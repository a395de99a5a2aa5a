//! Lists of the whole past, for the handle's methods that give them without awaiting.

use std::ops::Range;

use ledgerlake_core::event::{Body, Idempotency, PublicKey};
use ledgerlake_core::history::{History, RefLog};

use super::{EventInfo, Log, NameInfo, PointInfo, Resolved, SnapshotInfo};
use crate::error::Result;

impl Log {
    pub async fn event_info(&self, event: u64) -> Result<EventInfo> {
        self.load_masks([event]).await?;
        self.history(|history| EventInfo::of(history, event)).await
    }

    pub async fn event_infos(&self, events: Range<u64>) -> Result<Vec<EventInfo>> {
        self.load_masks(events.clone()).await?;
        self.history(|history| events.map(|event| EventInfo::of(history, event)).collect()).await
    }

    /// An event's key, with the digest of its input unless that is gone for good.
    pub async fn idempotency_of(&self, event: u64) -> Result<Option<Box<Idempotency>>> {
        self.load_masks([event]).await?;
        let lacking = |history: &History| {
            let touched: Vec<_> = history.body(event).touched().collect();
            let is_gone = touched.iter().any(|&id| history.state().reclaimed_by(id).is_some());
            let records = touched.into_iter().filter_map(|id| history.tree().segment(id).cloned());
            Vec::from_iter(records.filter(|record| !is_gone && record.lacks_bounds()))
        };
        // A segment that merely can't be read now is an error.
        for record in self.history(lacking).await? {
            self.files().reader(record).load_bounds().await?;
        }
        self.history(|history| history.commit_info(event).idempotency).await
    }

    /// Loads what it takes to unmask the digests in these events.
    pub async fn load_masks(&self, events: impl IntoIterator<Item = u64>) -> Result<()> {
        let touched = |history: &History| {
            let bodies = events.into_iter().map(|event| history.body(event));
            Vec::from_iter(bodies.filter(|body| body.info.has_digests()).flat_map(Body::touched))
        };
        self.load_bounds(self.history(touched).await?).await;
        Ok(())
    }

    /// The event since which the rows of this one are no longer all in its branch.
    pub async fn undone_by(&self, event: u64) -> Result<Option<u64>> {
        self.history(|history| history.undone_by(event)).await
    }

    /// `head` is the handle's.
    pub fn point_info(&self, resolved: &Resolved, head: u64) -> PointInfo {
        self.loaded(|history| PointInfo::of(history, resolved, head))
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
