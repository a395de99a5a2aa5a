//! The files in a table's place that no event needs, and which of them may go.
//!
//! A whole segment that no event names is an *orphan*. A writer that was killed leaves one. So
//! does the loss of the newest events, or a copy from another table, and nothing in the store
//! tells these apart. An orphan may thus be the last copy of its rows.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use futures::StreamExt;
use ledgerlake_core::digest::Id;
use ledgerlake_core::event::Segment;
use object_store::ObjectMeta;

use crate::context::TableContext;
use crate::error::{ErrorKind, Result};
use crate::segment::Recheck;
use crate::store::is_temporary;

const PARQUET_END: &[u8] = b"PAR1";

#[derive(Default)]
pub struct Unreferenced {
    /// The files under a segment's name that no event names and that may go, with their sizes.
    pub strays: HashMap<Id, u64>,
    /// The paths of the orphans that stay.
    pub orphans: Vec<String>,
    /// The files that go without an event: those reclaimed before, and temporary ones.
    pub leftovers: Vec<ObjectMeta>,
}

impl Unreferenced {
    /// Sorts `files` from `data`. Of those that no event names, only such as were last changed by
    /// `cutoff` count. A file that this program would never have written is left alone.
    pub async fn among(
        table: &TableContext,
        files: Vec<ObjectMeta>,
        cutoff: DateTime<Utc>,
        remove_orphans: bool,
    ) -> Result<Self> {
        let (mut found, log) = (Self::default(), table.log());
        for file in files {
            let (path, is_old) = (file.location.as_ref(), file.last_modified <= cutoff);
            match Segment::id_at(path) {
                Some(id) if log.state(|state| state.reclaimed_by(id).is_some()) => {
                    found.leftovers.push(file)
                }
                Some(id)
                    if is_old && log.state(|state| state.snapshots().segment(id).is_none()) =>
                {
                    if remove_orphans || !may_be_last_copy(table, id, file.size).await? {
                        found.strays.insert(id, file.size);
                    } else {
                        found.orphans.push(path.to_owned());
                    }
                }
                None if is_old && is_temporary(path) => found.leftovers.push(file),
                _ => {}
            }
        }
        found.orphans.sort_unstable();
        Ok(found)
    }
}

/// False for a file that was never finished, and for the twin of a segment that is sound or
/// reclaimed. A write that is run again gives the same bytes, so its first try is such a twin.
async fn may_be_last_copy(table: &TableContext, id: Id, size: u64) -> Result<bool> {
    let (log, files) = (table.log(), table.files());
    let Some(start) = size.checked_sub(PARQUET_END.len() as u64) else {
        return Ok(false);
    };
    let (path, range) = (Segment::path_of(id), start..size);
    let end = log.store().get_ranges(&path, &[range]).await?;
    if end.is_none_or(|end| end.concat() != PARQUET_END) {
        return Ok(false);
    }
    let mut twins: Vec<Arc<Segment>> = log
        .history(|history| {
            history.segments().filter(|record| record.size == size).cloned().collect()
        })
        .await?;
    if !twins.is_empty() {
        let digest = files.digest(id, size).await?;
        twins.retain(|record| Some(record.sha256) == digest);
    }
    let Some(twin) = twins.pop() else {
        return Ok(true);
    };
    match check_kept(table, vec![twin]).await {
        Err(error) if error.kind() == ErrorKind::Integrity => Ok(true),
        checked => checked.map(|()| false),
    }
}

/// Hashes each of these segments afresh, unless some event has reclaimed it.
pub(super) async fn check_kept(
    table: &TableContext,
    mut segments: Vec<Arc<Segment>>,
) -> Result<()> {
    let log = table.log();
    let is_kept = |id| log.state(|state| state.reclaimed_by(id).is_none());
    segments.retain(|record| is_kept(record.id));
    let mut checks = table.files().check_whole(segments, Recheck::Always);
    while let Some((id, hashed)) = checks.next().await {
        if let Err(error) = hashed {
            log.catch_up().await?;
            if is_kept(id) {
                return Err(error);
            }
        }
    }
    Ok(())
}
