//! Deleting segment files on purpose, on the record.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::litter::Litter;
use super::{AppendableTable, EventInfo};
use crate::error::{Error, Result};
use crate::history::History;
use crate::ledger::{Body, Digest, Id, MAIN, Operation, Segment};

/// Files that were given up on purpose, and the points that went with them.
///
/// [`Expired`](crate::Expired) has an example.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Reclaimed {
    /// The event that records it. `None` in a dry run, or if there was nothing to reclaim.
    pub event: Option<EventInfo>,
    /// How many files it names.
    pub files: u64,
    /// Their size in bytes.
    pub bytes: u64,
    /// The events as of which the table could be read before, and now can't.
    pub lost_events: Vec<RangeInclusive<u64>>,
    /// The ids of the snapshots that could be read before, and now can't.
    pub lost_snapshots: Vec<Digest>,
}

/// So many ids fit in one event. The next expiry takes the rest.
pub const MAX_FILES_RECLAIMED: usize = 1_000_000;

/// What reclaiming would do after the newest event.
#[derive(Default)]
struct Assessment {
    files: Vec<Id>,
    /// The segments that stay, and stand for the rows of those that go.
    kept: Vec<Arc<Segment>>,
    report: Reclaimed,
}

/// Takes the strays, and those of `segments` that may be reclaimed now.
fn assess(history: &History, mut segments: Vec<Id>, litter: &Litter) -> Assessment {
    let strays = &litter.strays;
    segments.retain(|&id| !history.is_needed(id));
    // A slow writer may have committed its file since the listing.
    segments.extend(strays.keys().filter(|&&id| history.segment(id).is_none()));
    segments.retain(|&id| history.reclaimed_by(id).is_none());
    segments.truncate(MAX_FILES_RECLAIMED);
    let size =
        |id: &Id| history.segment(*id).map(|segment| segment.size).or(strays.get(id).copied());
    let loss = history.loss_from(&segments);
    let report = Reclaimed {
        event: None,
        files: segments.len() as u64,
        bytes: segments.iter().filter_map(size).fold(0, u64::saturating_add),
        lost_events: loss.events,
        lost_snapshots: loss.snapshots.into_iter().map(|node| history.maker(node).hash).collect(),
    };
    let left = litter.leftovers.iter().filter_map(|file| Segment::id_at(file.location.as_ref()));
    let kept = history.counterparts(&segments.iter().copied().chain(left).collect());
    Assessment { files: segments, kept, report }
}

/// For a failure to delete files after `event`.
pub fn unfinished(error: Error, event: &EventInfo) -> Error {
    error.within(format_args!(
        "event {} reclaimed the files, but deleting them failed; expire will finish it",
        event.event
    ))
}

impl AppendableTable {
    /// Reclaims the strays, and those of `candidates` that nothing needs.
    ///
    /// The event comes first. A crash before the deletes then leaves only
    /// litter, and a race with another writer is settled by the ledger.
    pub(super) async fn reclaim(
        &self,
        candidates: impl Fn(&History) -> Vec<Id>,
        litter: &Litter,
    ) -> Result<Reclaimed> {
        let mut checked = HashSet::new();
        let mut due =
            self.shared.ledger.with(|history| assess(history, candidates(history), litter));
        // Another writer's event may change what goes, and so what must be checked.
        let event = loop {
            checked.extend(due.kept.iter().map(|record| record.id));
            self.check_counterparts(std::mem::take(&mut due.kept)).await?;
            let commit = self.commit_if_needed(self.head(), |history| {
                due = assess(history, candidates(history), litter);
                due.kept.retain(|record| !checked.contains(&record.id));
                let body =
                    Body { reclaim: due.files.clone(), ..Body::draft(Operation::Reclaim, MAIN) };
                Ok((due.kept.is_empty() && !due.files.is_empty()).then_some(body))
            });
            let event = commit.await?;
            if due.kept.is_empty() {
                break event;
            }
        };
        if let Some(event) = &event {
            self.shared.files.delete(due.files).await.map_err(|error| unfinished(error, event))?;
        }
        Ok(Reclaimed { event, ..due.report })
    }

    /// What [`reclaim`](Self::reclaim) would do or refuse.
    pub(super) async fn preview_reclaim(
        &self,
        candidates: impl Fn(&History) -> Vec<Id>,
        litter: &Litter,
    ) -> Result<Reclaimed> {
        let due = self.shared.ledger.with(|history| assess(history, candidates(history), litter));
        self.check_counterparts(due.kept).await.map(|()| due.report)
    }

    async fn check_counterparts(&self, kept: Vec<Arc<Segment>>) -> Result<()> {
        self.check_kept(kept).await.map_err(|error| match error.damage() {
            [] => error,
            _ => error.within("nothing was reclaimed, since salvage may need those files"),
        })
    }
}
