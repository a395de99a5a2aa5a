//! Makes room on a full disk for the event that reclaims files.
//!
//! What needs no event goes first. Then some of those files go before their event instead of after it.
//! They are held in memory meanwhile, and put back if no event reclaims them.

use std::io;

use bytes::Bytes;
use ledgerlake_core::event::file_id_at;

use super::orphans::Unreferenced;
use crate::context::TableContext;
use crate::error::{Error, Result, find};

const MAX_HELD_BYTES: u64 = 1 << 30;

pub fn is_full_disk(table: &TableContext, error: &Error) -> bool {
    let is_full = |it: &io::Error| {
        matches!(it.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
    };
    !table.store().tuning().is_remote && find(error).is_some_and(is_full)
}

#[derive(Default)]
pub struct Room {
    has_deleted_leftovers: bool,
    held: Vec<(String, Bytes)>,
}

impl Room {
    /// Frees about twice as much as before, and says whether it could. `due` has the path and the
    /// size of each file that is to be reclaimed.
    pub async fn make(
        &mut self,
        table: &TableContext,
        unreferenced: &Unreferenced,
        due: &[(String, u64)],
    ) -> Result<bool> {
        let (store, leftovers) = (table.store(), &unreferenced.leftovers);
        if !std::mem::replace(&mut self.has_deleted_leftovers, true) && !leftovers.is_empty() {
            store.delete_all(leftovers.iter().map(|it| it.location.to_string()).collect()).await?;
            return Ok(true);
        }
        let (before, mut due) = (self.held.len(), due.to_vec());
        let mut bytes: u64 = self.held.iter().map(|it| it.1.len() as u64).sum();
        due.sort_unstable_by_key(|&(_, size)| size);
        for (path, size) in due {
            if self.held.len() > 2 * before || bytes.saturating_add(size) > MAX_HELD_BYTES {
                break;
            } else if let Some(file) = store.get(&path).await? {
                self.held.push((path.clone(), store.bytes_of(file).await?));
                bytes += size;
                store.delete(&path).await?;
            }
        }
        Ok(self.held.len() > before)
    }

    pub async fn put_back(self, table: &TableContext) -> Result<()> {
        for (path, bytes) in self.held {
            if table
                .log()
                .state(|state| file_id_at(&path).and_then(|id| state.deleted_by(id)).is_none())
            {
                table.store().put(&path, bytes.into()).await.map_err(|error| {
                    error.within(format_args!(
                        "{path} was deleted to make room for the event that reclaims it, and is missing until expire runs again"
                    ))
                })?;
            }
        }
        Ok(())
    }
}
