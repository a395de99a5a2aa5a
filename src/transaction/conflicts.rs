//! Whether a transaction may still commit after the events that it missed. The manual has this as
//! a table.
//!
//! The rules that every event keeps come on top, such as that no two tags have one name.

use std::collections::HashSet;
use std::sync::Arc;

use ledgerlake_core::event::{Action, Body, Event, Operation};
use ledgerlake_core::history::LiveSegment;
use ledgerlake_core::state::TableState;

use super::Transaction;
use crate::context::TableContext;
use crate::error::{Error, Result};
use crate::log::Point;
use crate::read::PinnedSnapshot;

impl Transaction {
    /// The newest event that all of it has taken into account. A new table's event 0 is
    /// [`rebase`](Self::rebase)'s concern.
    pub(super) fn seen(&self) -> u64 {
        self.base.head.unwrap_or(0).min(self.reads.rows_at.unwrap_or(u64::MAX))
    }

    /// Refuses if one of the events after [`seen`](Self::seen), which led to `state`, is in the way.
    pub(super) fn check_conflicts(&self, state: &TableState, missed: &[Arc<Event>]) -> Result<()> {
        let (mine, missed) = (&self.body, missed.iter().map(|event| &event.body));
        let after_base = missed.clone().filter(|theirs| theirs.event > self.base.head.unwrap_or(0));
        let in_the_way = (missed.clone().find(|theirs| self.changes_rows_read(theirs)))
            .or_else(|| after_base.clone().find(|theirs| self.adds_matching_rows(theirs, state)))
            .or_else(|| after_base.clone().find(|theirs| self.excludes(theirs, state)));
        if let Some(theirs) = in_the_way {
            return Err(Error::overtaken(format_args!(
                "this {} conflicts with event {}, another writer's {} on {:?}",
                mine.operation, theirs.event, theirs.operation, theirs.branch
            )));
        }
        let replaced: HashSet<_> = mine.removed().collect();
        let overlaps = |theirs: &&Body| {
            theirs.branch == mine.branch && theirs.removed().any(|id| replaced.contains(&id))
        };
        after_base.clone().find(overlaps).map_or(Ok(()), |theirs| {
            let other = match theirs.operation {
                Operation::Compact => "a compaction".to_owned(),
                edit => format!("another writer's {edit}"),
            };
            Err(Error::overtaken(format_args!(
                "{other} got in first, as event {}, and replaced some of the same segments",
                theirs.event
            )))
        })
    }

    /// Appends never conflict with appends, even if one has read the table.
    fn changes_rows_read(&self, theirs: &Body) -> bool {
        use Operation::*;
        let changes_rows = match theirs.operation {
            Append | Rollback | Publish => self.body.operation != Append,
            other => other.is_edit(),
        };
        let is_unseen = self.reads.rows_at.is_some_and(|read| theirs.event > read);
        is_unseen && theirs.branch == self.body.branch && changes_rows
    }

    fn adds_matching_rows(&self, theirs: &Body, state: &TableState) -> bool {
        let Some(matches) =
            self.reads.matching.as_ref().filter(|_| theirs.branch == self.body.branch)
        else {
            return false;
        };
        let new = match theirs.updated_rows() {
            Some(_) => theirs.added().collect(),
            None => Vec::from_iter(theirs.appended()),
        };
        let new: Vec<_> =
            new.iter().filter_map(|record| LiveSegment::of(state, record.id)).collect();
        !new.is_empty() && matches(&new)
    }

    /// Whether the two operations exclude each other, whichever rows they touch.
    fn excludes(&self, theirs: &Body, state: &TableState) -> bool {
        use Operation::*;
        let mine = &self.body;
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
                Create | CreateBranch | CreateTag | DeleteTag | Reclaim | SetKeys | SetRetention,
                _,
            ) => false,
            (
                _,
                Create | CreateBranch | CreateTag | DeleteTag | Reclaim | SetKeys | SetRetention,
            ) => false,
            (_, Alter | DeleteBranch | Salvage) | (Salvage, _) => true,
            // These would throw away, or publish, rows that their writer never saw.
            (Rollback | DeleteBranch, Compact) => false,
            (Rollback | DeleteBranch | Publish, _) => true,
            (Append | Alter, Rollback | Publish) => self.finds_other_schema(theirs, state),
            // Its segments may be there still, but among others.
            (Compact | Delete | Update | Overwrite | Revert, Rollback | Publish) => true,
            (
                Append | Compact | Alter | Delete | Update | Overwrite | Revert,
                Append | Compact | Delete | Update | Overwrite | Revert,
            ) => false,
            // A pair that nobody has thought about is safest as a conflict.
            _ => true,
        }
    }

    fn finds_other_schema(&self, theirs: &Body, state: &TableState) -> bool {
        let target = theirs.target().and_then(|event| state.snapshots().made_by(event));
        let own = self.base.schema.as_ref().or(self.body.schema());
        target.is_some_and(|target| Some(&state.snapshots()[target].schema) != own)
    }

    /// Its body as the next event after `state`.
    pub(super) fn rebase(&self, state: &TableState) -> Result<Body> {
        let mut body = self.body.clone();
        if let Some(first) = state.snapshots().made_by(0).filter(|_| self.base.head.is_none()) {
            // Two writers set out to make the table. The loser appends if they agree.
            let theirs = (Some(&state.snapshots()[first].schema), Some(state.settings()));
            if body.operation == Operation::Create {
                let place = self.table.store();
                return Err(Error::bad_input(format!("there is already a table at {place}")));
            } else if self.reads.absence {
                return Err(Error::conflict("another writer made the table meanwhile"));
            } else if theirs != (body.schema(), body.settings()) {
                return Err(Error::conflict(
                    "another writer made the table meanwhile, with other columns or settings",
                ));
            }
            body.actions
                .retain(|action| !matches!(action, Action::Create(_) | Action::SetSchema(_)));
        }
        for action in &mut body.actions {
            if let (Action::SetSchema(schema), Some(last_id)) = (action, self.base.last_column_id) {
                *schema = schema.renumbered(last_id, state.last_column_id() - last_id)?.into();
            }
        }
        Ok(body)
    }
}

/// A write that finds the state which it started from reclaimed has been overtaken.
pub fn as_conflict(table: &TableContext, error: Error) -> Error {
    let base = || PinnedSnapshot::at_loaded(table, Point::Latest).err()?.reclaim();
    error.reclaim().and_then(|_| base()).map_or(error, |reclaim| {
            Error::overtaken(format_args!(
                "a compaction or an edit got in first, and event {} reclaimed the files that it replaced",
                reclaim.event
            ))
        })
}
