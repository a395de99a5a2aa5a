//! What an event may do. Writers check this before each attempt to commit, and
//! readers check it again on every replay.

use std::collections::HashSet;

use super::{History, NodeId};
use crate::ledger::{Body, MAIN, Operation};

/// Keeps every sum of row counts far from overflowing.
const MAX_TABLE_ROWS: u64 = 1 << 62;

/// The rule that an event breaks, worded to follow "event 3".
type Verdict = Result<(), String>;

fn require(holds: bool, broken: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(broken()) }
}

impl History {
    /// Checks `body` as the next event.
    pub fn check(&self, body: &Body) -> Verdict {
        check_fields(body, self.events.is_empty())?;
        let head = self.head_of(&body.branch);
        let exists = head.is_some() || (self.events.is_empty() && body.branch == MAIN);
        require(exists, || format!("is on the branch {:?}, which doesn't exist", body.branch))?;
        let added = self.check_added(body, head)?;
        let removed = self.check_removed(body, head)?;
        require(body.operation != Operation::Compact || added == removed, || {
            format!("compacts {removed} rows into {added}")
        })?;
        self.check_reclaim(body)
    }

    /// Returns how many rows are added.
    fn check_added(&self, body: &Body, head: Option<NodeId>) -> Result<u64, String> {
        let room = MAX_TABLE_ROWS - head.map_or(0, |head| self.rows(head));
        let (mut rows, mut seen) = (0, HashSet::new());
        for segment in body.added() {
            let id = segment.id;
            segment.check()?;
            if let Some(event) = self.reclaimed_by(id) {
                return Err(format!("adds segment {id}, which event {event} reclaimed"));
            }
            require(self.tree.rows_of(id).is_none() && seen.insert(id), || {
                format!("adds segment {id} a second time")
            })?;
            rows += segment.rows;
            require(rows <= room, || "adds more rows than a table can hold".to_owned())?;
        }
        Ok(rows)
    }

    /// Returns how many rows are removed.
    fn check_removed(&self, body: &Body, head: Option<NodeId>) -> Result<u64, String> {
        require(body.replace.iter().all(|replacement| !replacement.remove.is_empty()), || {
            "has a replacement that removes nothing".to_owned()
        })?;
        let (mut rows, mut seen) = (0, HashSet::new());
        for id in body.removed() {
            require(seen.insert(id), || format!("removes segment {id} twice"))?;
            require(head.is_some_and(|head| self.tree.holds(head, id)), || {
                format!("removes segment {id}, which its branch doesn't hold")
            })?;
            rows += self.tree.rows_of(id).unwrap_or(0);
        }
        Ok(rows)
    }

    fn check_reclaim(&self, body: &Body) -> Verdict {
        let mut seen = HashSet::new();
        for &id in &body.reclaim {
            require(self.reclaimed_by(id).is_none() && seen.insert(id), || {
                format!("reclaims segment {id} a second time")
            })?;
            require(!self.is_needed(id), || {
                format!("reclaims segment {id}, which is still in use")
            })?;
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Presence {
    Never,
    Optional,
    Always,
}

/// Each operation has its own fields and no others.
fn check_fields(body: &Body, first: bool) -> Verdict {
    use Operation::{Append, Compact, Create, Reclaim};
    use Presence::{Always, Never, Optional};
    let operation = body.operation;
    let placed = if first { matches!(operation, Create | Append) } else { operation != Create };
    require(placed, || format!("can't be a {operation} at this place in the ledger"))?;
    let only_if = |condition, presence| if condition { presence } else { Never };
    let fields = [
        ("settings", body.settings.is_some(), only_if(first, Always)),
        ("schema", body.schema.is_some(), only_if(first, Always)),
        ("add", !body.add.is_empty(), only_if(operation == Append, Optional)),
        ("replace", !body.replace.is_empty(), only_if(operation == Compact, Always)),
        ("reclaim", !body.reclaim.is_empty(), only_if(operation == Reclaim, Always)),
    ];
    for (name, present, rule) in fields {
        require(present || rule != Always, || format!("lacks the field {name:?}"))?;
        require(!present || rule != Never, || {
            format!("({operation}) can't have the field {name:?}")
        })?;
    }
    Ok(())
}
