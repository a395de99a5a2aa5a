//! The files in a table's place that no event needs, and which of them may go.
//!
//! A whole segment that no event names is an *orphan*. A writer that was killed leaves one. So
//! does the loss of the newest events, or a copy from another table, and nothing in the store
//! tells these apart. An orphan may thus be the last copy of its rows.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use futures::StreamExt;
use object_store::ObjectMeta;

use super::AppendableTable;
use crate::error::{Error, ErrorKind, Result};
use crate::history::History;
use crate::ledger::{Id, Segment};
use crate::segment::Recheck;
use crate::store::is_temporary;

const PARQUET_END: &[u8] = b"PAR1";

#[derive(Default)]
pub struct Litter {
    /// The files under a segment's name that no event names and that may go, with their sizes.
    pub strays: HashMap<Id, u64>,
    /// The paths of the orphans that stay.
    pub orphans: Vec<String>,
    /// The files that go without an event: those reclaimed before, and temporary ones.
    pub leftovers: Vec<ObjectMeta>,
}

impl AppendableTable {
    /// Sorts `files` from `data`. Of those that no event names, only such as were last changed by
    /// `cutoff` count. A file that this program would never have written is left alone.
    pub(super) async fn sort_litter(
        &self,
        files: Vec<ObjectMeta>,
        cutoff: DateTime<Utc>,
        remove_orphans: bool,
    ) -> Result<Litter> {
        let (mut litter, ledger) = (Litter::default(), &self.shared.ledger);
        for file in files {
            let (path, is_old) = (file.location.as_ref(), file.last_modified <= cutoff);
            match Segment::id_at(path) {
                Some(id) if ledger.with(|history| history.reclaimed_by(id).is_some()) => {
                    litter.leftovers.push(file)
                }
                Some(id) if is_old && ledger.with(|history| history.segment(id).is_none()) => {
                    if remove_orphans || !self.may_be_last_copy(id, file.size).await? {
                        litter.strays.insert(id, file.size);
                    } else {
                        litter.orphans.push(path.to_owned());
                    }
                }
                None if is_old && is_temporary(path) => litter.leftovers.push(file),
                _ => {}
            }
        }
        litter.orphans.sort_unstable();
        Ok(litter)
    }

    /// False for a file that was never finished, and for the twin of a segment that is sound or
    /// reclaimed. A write that is run again gives the same bytes, so its first try is such a twin.
    async fn may_be_last_copy(&self, id: Id, size: u64) -> Result<bool> {
        let (ledger, files) = (&self.shared.ledger, &self.shared.files);
        let Some(start) = size.checked_sub(PARQUET_END.len() as u64) else {
            return Ok(false);
        };
        let (path, range) = (Segment::path_of(id), start..size);
        let end = ledger.store().get_ranges(&path, &[range]).await?;
        if end.is_none_or(|end| end.concat() != PARQUET_END) {
            return Ok(false);
        }
        let mut twins: Vec<Arc<Segment>> = ledger.with(|history| {
            history.segments().filter(|record| record.size == size).cloned().collect()
        });
        if !twins.is_empty() {
            let digest = files.digest(id, size).await?;
            twins.retain(|record| Some(record.sha256) == digest);
        }
        let Some(twin) = twins.pop() else {
            return Ok(true);
        };
        match self.check_kept(vec![twin]).await {
            Err(error) if error.kind() == ErrorKind::Integrity => Ok(true),
            checked => checked.map(|()| false),
        }
    }

    /// Hashes each of these segments afresh, unless some event has reclaimed it.
    pub(super) async fn check_kept(&self, mut segments: Vec<Arc<Segment>>) -> Result<()> {
        let ledger = &self.shared.ledger;
        let is_kept = |id| ledger.with(|history| history.reclaimed_by(id).is_none());
        segments.retain(|record| is_kept(record.id));
        let mut checks = self.shared.files.check_whole(segments, Recheck::Always);
        while let Some((id, hashed)) = checks.next().await {
            if let Err(error) = hashed {
                ledger.catch_up().await?;
                if is_kept(id) {
                    return Err(error);
                }
            }
        }
        Ok(())
    }

    /// Refuses to start a table where there are segments of another.
    pub(super) async fn check_vacant(&self) -> Result<()> {
        let ledger = &self.shared.ledger;
        if ledger.with(History::len) > 0 {
            return Ok(());
        }
        let Some(path) = self.shared.files.find_unmarked().await? else {
            return Ok(());
        };
        ledger.catch_up().await?;
        if ledger.with(History::len) > 0 {
            return Ok(());
        }
        Err(Error::bad_input(format!(
            "can't start a table at {}: it has no ledger, but holds another table's segments, such \
             as {path}; bring that table's _ledger back, or append those files to a table elsewhere",
            ledger.store()
        )))
    }
}
