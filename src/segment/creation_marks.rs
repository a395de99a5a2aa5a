//! Marks on the segments of a table that is being made.
//!
//! Segments without a ledger are either what is left of a table, or the work of a first append
//! that is under way or has died. Only the second kind may be passed over, so until its event
//! exists, each has an empty file beside it.

use std::collections::HashSet;

use futures::StreamExt;
use ledgerlake_core::digest::Id;
use ledgerlake_core::event::Segment;

use super::files::Files;
use crate::error::Result;
use crate::store::{CONCURRENT_REQUESTS, mark_of};

impl Files {
    /// Comes before the segment's first byte.
    pub(super) async fn mark(&self, segment: Id) -> Result<()> {
        self.store.upload(&mark_of(segment)).finish().await
    }

    /// Takes the marks off segments that are committed or gone. A failure only leaves litter.
    pub async fn unmark(&self, segments: Vec<Id>, are_committed: bool) {
        let unmark = |id| async move {
            if are_committed || matches!(self.store.head(&Segment::path_of(id)).await, Ok(None)) {
                let _ = self.store.delete(&mark_of(id)).await;
            }
        };
        futures::stream::iter(segments).for_each_concurrent(CONCURRENT_REQUESTS, unmark).await
    }

    /// The path of a segment that has no mark. It may have been committed meanwhile.
    pub async fn find_unmarked(&self) -> Result<Option<String>> {
        let files = self.store.list("data").await?;
        let paths: HashSet<&str> = files.iter().map(|file| file.location.as_ref()).collect();
        for id in paths.iter().filter_map(|path| Segment::id_at(path)) {
            let (mark, path) = (mark_of(id), Segment::path_of(id));
            // A listing can miss a new mark. A writer that fails deletes the segment before it.
            if !paths.contains(&*mark)
                && self.store.head(&mark).await?.is_none()
                && self.store.head(&path).await?.is_some()
            {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }
}
