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
use ledgerlake_core::event::{Segment, file_id_at};
use object_store::ObjectMeta;

use crate::context::TableContext;
use crate::error::{ErrorKind, Result};
use crate::segment::Recheck;
use crate::store::is_temporary;
use ledgerlake_core::history::History;

const PARQUET_END: &[u8] = b"PAR1";

#[derive(Default)]
pub struct Unreferenced {
    /// The files under the name of a segment or of marks that no event names and that may go.
    pub strays: HashMap<Id, ObjectMeta>,
    /// The paths of the orphans that stay.
    pub orphans: Vec<String>,
    /// The files that go without an event: those reclaimed or replaced before, and temporary ones.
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
        log.load_all().await?;
        for file in files {
            let (path, is_old) = (file.location.as_ref(), file.last_modified <= cutoff);
            match file_id_at(path) {
                Some(id) if log.state(|state| state.deleted_by(id).is_some()) => {
                    found.leftovers.push(file)
                }
                Some(id)
                    if is_old
                        && log.state(|state| state.lineage().is_some_and(|it| !it.names(id))) =>
                {
                    let is_marks = Segment::id_at(path).is_none();
                    if remove_orphans || is_marks || !may_be_last_copy(table, id, file.size).await?
                    {
                        found.strays.insert(id, file);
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

/// False for a file that was never finished, and for the twin of a sound segment. A write that is
/// run again gives the same bytes but for its secrets, so its first try is such a twin.
async fn may_be_last_copy(table: &TableContext, id: Id, size: u64) -> Result<bool> {
    let (log, path) = (table.log(), Segment::path_of(id));
    let read_from = async |start: u64| -> Result<_> {
        let range = start..size;
        Ok(log.store().get_ranges(&path, &[range]).await?.unwrap_or_default().concat())
    };
    let Some(start) = size.checked_sub(PARQUET_END.len() as u64) else {
        return Ok(false);
    };
    if read_from(start).await? != PARQUET_END {
        return Ok(false);
    }
    if is_spare_stand_in(table, id, size).await? {
        return Ok(false);
    }
    let alike = |history: &History| -> Vec<_> {
        let is_alike = |record: &&Arc<Segment>| {
            record.size == size && history.state().deleted_by(record.id).is_none()
        };
        history
            .segments()
            .filter(is_alike)
            .filter_map(|record| history.segment(record.id).cloned())
            .collect()
    };
    let alike = log.history(alike).await?;
    let Some(start) = alike.iter().map(|live| live.record.tail_offset).min() else {
        return Ok(true);
    };
    let end = read_from(start).await?;
    log.load_bounds(&alike).await;
    // The bounds spare opening each segment of that size.
    for record in
        alike.into_iter().map(|live| live.record).filter(|record| has_bounds_of(&end, record))
    {
        let tail = end.get((record.tail_offset - start) as usize..).unwrap_or_default();
        let is_sound_twin = async {
            let is_twin = table.files().reader(record.clone()).has_twin_tail(tail).await?;
            check_kept(table, Vec::from_iter(is_twin.then_some(record))).await.map(|()| is_twin)
        };
        match is_sound_twin.await {
            Ok(true) => return Ok(false),
            Err(error) if error.kind() != ErrorKind::Integrity => return Err(error),
            _ => {}
        }
    }
    Ok(true)
}

/// An erasure that didn't commit leaves such files. They are of no use while their segments are sound.
async fn is_spare_stand_in(table: &TableContext, id: Id, size: u64) -> Result<bool> {
    let Some(segment) = table.files().stands_for(id, size).await? else {
        return Ok(false);
    };
    let Some(live) = table.log().history(|history| history.stored_segment(segment)).await? else {
        return Ok(false);
    };
    match check_kept(table, vec![live.file().clone()]).await {
        Err(error) if error.kind() == ErrorKind::Integrity => Ok(false),
        checked => checked.map(|()| true),
    }
}

fn has_bounds_of(file_end: &[u8], record: &Segment) -> bool {
    let text = record.bounds_text().unwrap_or_default();
    let after_salt = text.split_once(',').map_or("", |(_, bounds)| bounds);
    memchr::memmem::find(file_end, after_salt.as_bytes()).is_some()
}

/// Hashes each of these segments afresh, unless some event has reclaimed it.
pub(super) async fn check_kept(
    table: &TableContext,
    mut segments: Vec<Arc<Segment>>,
) -> Result<()> {
    let log = table.log();
    let is_kept = |id| log.state(|state| state.deleted_by(id).is_none());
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
