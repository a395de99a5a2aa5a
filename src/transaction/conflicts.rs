//! Whether a transaction may still commit after the events that it missed. The manual has this as
//! a table.
//!
//! The rules that every event keeps come on top, such as that no two tags have one name.

use std::collections::HashSet;
use std::sync::Arc;

use ledgerlake_core::event::{Action, Body, Operation};
use ledgerlake_core::state::{TableState, before};

use super::Transaction;
use crate::context::{Now, TableContext};
use crate::error::{Error, ErrorKind, Result};
use crate::log::Committed;
use crate::read::PinnedSnapshot;

impl Transaction {
    /// The first event that some of it hasn't taken into account.
    pub(super) fn first_missed(&self) -> u64 {
        let seen = self.base.head.map(|head| head.min(self.reads.rows_at.unwrap_or(head)));
        seen.map_or(0, |seen| seen + 1)
    }

    /// Refuses if one of the `missed` events is in the way.
    pub(super) fn check_conflicts(&self, missed: &[Committed]) -> Result<()> {
        let (mine, base) = (&self.body, self.base.head.unwrap_or(0));
        let after_base = missed.iter().filter(|theirs| theirs.event.body.event > base);
        let in_the_way = (missed.iter().find(|theirs| self.changes_rows_read(&theirs.event.body)))
            .or_else(|| after_base.clone().find(|theirs| self.adds_matching_rows(theirs)))
            .or_else(|| after_base.clone().find(|theirs| self.excludes(theirs)));
        let after_base = after_base.map(|theirs| &theirs.event.body);
        if let Some(theirs) = in_the_way.map(|theirs| &theirs.event.body) {
            return Err(Error::overtaken(format_args!(
                "this {} conflicts with event {}, another writer's {} on {:?}",
                mine.operation, theirs.event, theirs.operation, theirs.branch
            )));
        }
        let replaced: HashSet<_> = mine.changed().collect();
        let overlaps = |theirs: &&Body| {
            theirs.branch == mine.branch && theirs.changed().any(|id| replaced.contains(&id))
        };
        after_base.clone().find(overlaps).map_or(Ok(()), |theirs| {
            let other = match theirs.operation {
                Operation::Compact => "a compaction".to_owned(),
                edit => format!("another writer's {edit}"),
            };
            Err(Error::overtaken(format_args!(
                "{other} got in first, as event {}, and changed some of the same segments",
                theirs.event
            )))
        })
    }

    /// Refuses if it may have taken its rows from before an erasure that it missed. Only rows from
    /// outside the table, in a write that began after that erasure, are known not to be.
    pub(super) fn check_erasures(&self, missed: &[Committed], now: Now) -> Result<()> {
        let (mine, began) =
            (&self.body, before(now.time, now.read.saturating_duration_since(self.began)));
        let is_outside = mine.operation == Operation::Append && self.reads.rows_at.is_none();
        let mut erasures =
            missed.iter().map(|it| &it.event.body).filter(|it| !it.erasures().is_empty());
        let theirs = erasures.find(|theirs| !is_outside || theirs.time.utc() >= began);
        theirs.filter(|_| mine.makes_snapshot() || mine.source().is_some()).map_or(Ok(()), |theirs| {
            Err(Error::overtaken(format_args!(
                "event {} erased rows while this {} was under way, which could have brought them back",
                theirs.event, mine.operation
            )))
        })
    }

    /// Appends never conflict with appends, even if one has read the table.
    fn changes_rows_read(&self, theirs: &Body) -> bool {
        use Operation::*;
        let changes_rows = match theirs.operation {
            _ if theirs.is_edit() => true,
            Rollback | Publish => self.body.operation != Append,
            _ => theirs.is_append() && self.body.operation != Append,
        };
        let steered_at = self.base.head.filter(|_| self.reads.unchanged_rows && theirs.is_edit());
        let is_unseen = self.reads.rows_at.or(steered_at).is_some_and(|read| theirs.event > read);
        is_unseen && theirs.branch == self.body.branch && changes_rows
    }

    fn adds_matching_rows(&self, committed: &Committed) -> bool {
        let theirs = &committed.event.body;
        if self.reads.matching.is_empty() || theirs.branch != self.body.branch {
            return false;
        }
        let new = committed.new_rows();
        !new.is_empty() && self.reads.matching.iter().any(|matches| matches(&new))
    }

    /// Whether the two operations exclude each other, whichever rows they touch.
    fn excludes(&self, committed: &Committed) -> bool {
        use Operation::*;
        let (mine, theirs) = (&self.body, &committed.event.body);
        if self.reads.needed_segments {
            return theirs.operation != Append;
        }
        // A publish is about the branch that it reads. Its rule looks after `main`.
        let branch = mine.name().filter(|_| mine.operation == Publish).unwrap_or(&mine.branch);
        if theirs.branch != branch {
            return false;
        }
        let alters = theirs.schema().is_some() || theirs.properties().is_some();
        match (mine.operation, if alters { Alter } else { theirs.operation }) {
            // It could bring back a key that was just taken away.
            (SetKeys, SetKeys) => true,
            (
                Create | CreateBranch | CreateTag | DeleteTag | Reclaim | SetKeys | SetRetention
                | RecordLoss,
                _,
            ) => false,
            (
                _,
                Create | CreateBranch | CreateTag | DeleteTag | Reclaim | SetKeys | SetRetention
                | RecordLoss,
            ) => false,
            (_, Alter | DeleteBranch | Salvage) | (Salvage, _) => true,
            // These would throw away, or publish, rows that their writer never saw.
            (Rollback | DeleteBranch, Compact) => false,
            (Rollback | DeleteBranch | Publish, _) => true,
            (Append | Alter, Rollback | Publish) => self.finds_other_definition(committed),
            // Its segments may be there still, but among others.
            (_, Rollback | Publish) => true,
            (mine, theirs) if is_on_rows(theirs) => {
                !is_on_rows(mine) && !matches!(mine, Alter | SetProperties)
            }
            // A pair that nobody has thought about is safest as a conflict.
            _ => true,
        }
    }

    fn finds_other_definition(&self, theirs: &Committed) -> bool {
        let base = self.base.node.as_ref();
        let schema = base.map(|base| &base.schema).or(self.body.schema());
        let properties =
            base.map(|base| base.properties()).or(self.body.properties().map(Arc::as_ref));
        theirs.head.as_ref().is_some_and(|target| {
            Some(&target.schema) != schema
                || *target.properties() != properties.cloned().unwrap_or_default()
        })
    }

    /// Its body as the next event after `state`. The `missed` events of a new table start with event 0.
    pub(super) fn rebase(&self, state: &TableState, missed: &[Committed]) -> Result<Body> {
        let mut body = self.body.clone();
        if let Some(first) = missed.first().filter(|_| self.base.head.is_none()) {
            // Two writers set out to make the table. The loser appends if they agree.
            let theirs =
                (first.event.body.schema(), Some(state.settings()), first.event.body.properties());
            if body.operation == Operation::Create {
                let place = self.table.store();
                return Err(Error::bad_input(format!("there is already a table at {place}")));
            } else if self.reads.absence {
                return Err(Error::conflict("another writer made the table meanwhile"));
            } else if theirs != (body.schema(), body.settings(), body.properties()) {
                return Err(Error::conflict(
                    "another writer made the table meanwhile, with other columns or settings",
                ));
            }
            body.actions.retain(|action| {
                !matches!(
                    action,
                    Action::Create(_) | Action::SetSchema(_) | Action::SetProperties(_)
                )
            });
        }
        for action in &mut body.actions {
            if let (Action::SetSchema(schema), Some(last_id)) = (action, self.base.last_column_id) {
                *schema = schema.renumbered(last_id, state.last_column_id() - last_id)?.into();
            }
        }
        Ok(body)
    }
}

fn is_on_rows(operation: Operation) -> bool {
    use Operation::*;
    operation.is_edit()
        || matches!(operation, Append | Compact | Merge | Upsert | Transaction | Erase)
}

/// Whether an attempt failed only because another writer got in first.
pub fn is_overtaken(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Conflict | ErrorKind::Reclaimed | ErrorKind::Erased)
}

/// A write that finds the state which it started from reclaimed has been overtaken.
pub fn as_conflict(table: &TableContext, error: Error) -> Error {
    if let Some(event) =
        error.erased_by().filter(|&event| table.head().is_ok_and(|head| head < event))
    {
        return Error::overtaken(format_args!(
            "event {event} erased cells in the files that this write was reading"
        ));
    }
    let base = || PinnedSnapshot::latest(table).err()?.reclaim();
    error.reclaim().and_then(|_| base()).map_or(error, |reclaim| {
            Error::overtaken(format_args!(
                "a compaction or an edit got in first, and event {} reclaimed the files that it replaced",
                reclaim.event
            ))
        })
}
