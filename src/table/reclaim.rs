//! Deleting segment files on purpose, on the record.

use super::{AppendableTable, EventInfo};
use crate::error::Result;
use crate::history::History;
use crate::ledger::{Body, Id, Operation};

/// Files that were deleted on purpose.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Reclaimed {
    /// The event that records it. `None` if there was nothing to reclaim.
    pub event: Option<EventInfo>,
    /// How many files it names.
    pub files: u64,
}

impl AppendableTable {
    /// Reclaims those of `candidates` that nothing needs.
    ///
    /// The event comes first. A crash before the deletes then leaves only
    /// litter, and a race with another writer is settled by the ledger.
    pub(super) async fn reclaim(
        &self,
        candidates: impl Fn(&History) -> Vec<Id>,
    ) -> Result<Reclaimed> {
        let mut ids = Vec::new();
        let commit = self.commit_if_needed(|history| {
            ids = candidates(history);
            ids.retain(|&id| history.reclaimed_by(id).is_none() && !history.is_needed(id));
            let mut body = Body::draft(Operation::Reclaim);
            body.reclaim.clone_from(&ids);
            Ok((!ids.is_empty()).then_some(body))
        });
        let event = commit.await?;
        let files = ids.len() as u64;
        self.shared.files.delete(ids).await?;
        Ok(Reclaimed { event, files })
    }
}
