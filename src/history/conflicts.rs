//! Whether a change that was prepared against an earlier state may still be
//! committed. `docs/history.md` has this as a table.
//!
//! The rules that every event keeps come on top: two compactions of one segment,
//! say, or two tags of one name.

use super::History;
use crate::error::{Error, Result};
use crate::ledger::{Body, Operation};

impl History {
    /// Refuses `mine` if an event after `seen` got in its way.
    pub fn check_conflicts(&self, mine: &Body, seen: u64) -> Result<()> {
        let missed = self.events.iter().skip(seen as usize + 1);
        match missed.map(|event| &event.body).find(|theirs| self.conflicts(mine, theirs)) {
            None => Ok(()),
            Some(theirs) => Err(Error::conflict(format!(
                "this {} conflicts with event {}, another writer's {} on {:?}; reload and try again",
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
            (Create | CreateBranch | CreateTag | DeleteTag | Reclaim | SetKeys, _) => false,
            (_, Create | CreateBranch | CreateTag | DeleteTag | Reclaim | SetKeys) => false,
            (_, Alter | DeleteBranch | Salvage) | (Salvage, _) => true,
            (Append | Compact | Alter, Append | Compact) => false,
            // Its inputs may be there still, but no longer be neighbours.
            (Compact, Rollback | Publish) => true,
            (Append | Alter, Rollback | Publish) => self.changed_schema(theirs),
            // These would throw away, or publish, rows that their writer never saw.
            (Rollback | DeleteBranch, Compact) => false,
            (Rollback | DeleteBranch | Publish, Append | Compact | Rollback | Publish) => true,
        }
    }

    fn changed_schema(&self, body: &Body) -> bool {
        let schema_after =
            |event| self.branches.at(&body.branch, event).map(|node| self.schema(node));
        schema_after(body.event - 1) != schema_after(body.event)
    }
}
