//! Whether a change that was prepared against an earlier state may still be
//! committed. `docs/history.md` has this as a table.
//!
//! The rules that every event keeps come on top, such as that no two tags have one name.
//! So does an edit's own look at the rows that others added.

use std::collections::HashSet;

use super::History;
use crate::error::{Error, Result};
use crate::ledger::{Body, Operation};

impl History {
    /// Refuses `mine` if an event after `seen` got in its way.
    pub fn check_conflicts(&self, mine: &Body, seen: u64) -> Result<()> {
        self.refuse_missed(mine, seen, |theirs| self.conflicts(mine, theirs))?;
        let replaced: HashSet<_> = mine.removed().collect();
        let mut missed = self.events.iter().skip(seen as usize + 1).map(|event| &event.body);
        let overlaps = |theirs: &&Body| {
            theirs.branch == mine.branch && theirs.removed().any(|id| replaced.contains(&id))
        };
        missed.find(overlaps).map_or(Ok(()), |theirs| {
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

    /// Refuses `mine`, which was worked out from the table as of event `read_at`, if rows have
    /// changed since. Appends never conflict with appends, even so.
    pub fn check_reads(&self, mine: &Body, read_at: Option<u64>) -> Result<()> {
        use Operation::*;
        let changes_rows = |theirs: &Body| match theirs.operation {
            Append | Rollback | Publish => mine.operation != Append,
            other => other.is_edit(),
        };
        let is_in_the_way = |theirs: &Body| theirs.branch == mine.branch && changes_rows(theirs);
        read_at.map_or(Ok(()), |seen| self.refuse_missed(mine, seen, is_in_the_way))
    }

    pub fn refuse_missed(
        &self,
        mine: &Body,
        seen: u64,
        is_in_the_way: impl Fn(&Body) -> bool,
    ) -> Result<()> {
        let missed = self.events.iter().skip(seen as usize + 1);
        match missed.map(|event| &event.body).find(|theirs| is_in_the_way(theirs)) {
            None => Ok(()),
            Some(theirs) => Err(Error::overtaken(format_args!(
                "this {} conflicts with event {}, another writer's {} on {:?}",
                mine.operation, theirs.event, theirs.operation, theirs.branch
            ))),
        }
    }

    fn conflicts(&self, mine: &Body, theirs: &Body) -> bool {
        use Operation::*;
        // A publish is about the branch that it reads. Its rule looks after `main`.
        let branch =
            mine.name.as_deref().filter(|_| mine.operation == Publish).unwrap_or(&mine.branch);
        if theirs.branch != branch {
            return false;
        }
        match (mine.operation, theirs.operation) {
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
            (Append | Alter, Rollback | Publish) => self.changed_schema(theirs),
            // Its segments may be there still, but among others.
            (Compact | Delete | Update | Overwrite | Revert, Rollback | Publish) => true,
            (
                Append | Compact | Alter | Delete | Update | Overwrite | Revert,
                Append | Compact | Delete | Update | Overwrite | Revert,
            ) => false,
        }
    }

    fn changed_schema(&self, body: &Body) -> bool {
        let schema_after =
            |event| self.branches.at(&body.branch, event).map(|node| self.schema(node));
        schema_after(body.event - 1) != schema_after(body.event)
    }
}
