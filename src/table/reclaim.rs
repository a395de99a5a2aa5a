//! Deleting segment files on purpose, on the record.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use super::{AppendableTable, EventInfo};
use crate::error::Result;
use crate::history::History;
use crate::ledger::{Body, Digest, Id, MAIN, Operation};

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

/// Files that no event names, with their sizes.
pub type Strays = HashMap<Id, u64>;

/// Which of `segments` and `strays` may be reclaimed now, and what that would cost.
pub fn assess(history: &History, mut segments: Vec<Id>, strays: &Strays) -> (Vec<Id>, Reclaimed) {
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
    (segments, report)
}

impl AppendableTable {
    /// Reclaims `strays`, and those of `candidates` that nothing needs.
    ///
    /// The event comes first. A crash before the deletes then leaves only
    /// litter, and a race with another writer is settled by the ledger.
    pub(super) async fn reclaim(
        &self,
        candidates: impl Fn(&History) -> Vec<Id>,
        strays: &Strays,
    ) -> Result<Reclaimed> {
        let (mut ids, mut report) = (Vec::new(), Reclaimed::default());
        let commit = self.commit_if_needed(self.head(), |history| {
            (ids, report) = assess(history, candidates(history), strays);
            Ok((!ids.is_empty())
                .then(|| Body { reclaim: ids.clone(), ..Body::draft(Operation::Reclaim, MAIN) }))
        });
        let event = commit.await?;
        if let Some(event) = &event {
            self.shared.files.delete(ids).await.map_err(|error| {
                error.within(format_args!(
                    "event {} reclaimed the files, but deleting them failed; expire will finish it",
                    event.event
                ))
            })?;
        }
        Ok(Reclaimed { event, ..report })
    }
}
