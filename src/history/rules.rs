//! What an event may do. Writers check this before each attempt to commit, and
//! readers check it again on every replay.

use std::collections::HashSet;

use super::fields::check_fields;
use super::{History, NodeId};
use crate::ledger::{Body, MAIN, Operation, check_limits};
use crate::schema::check_evolution;

/// Keeps every sum of row counts far from overflowing.
const MAX_TABLE_ROWS: u64 = 1 << 62;

/// The rule that an event breaks, in words.
type Verdict = Result<(), String>;

fn require(holds: bool, broken: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(broken()) }
}

impl History {
    /// Checks `body` as the next event.
    pub fn check(&self, body: &Body) -> Verdict {
        use Operation::*;
        check_fields(body, self.events.is_empty())?;
        check_limits(body)?;
        self.check_keys(body)?;
        if let Some(event) = body.idempotency.as_ref().and_then(|once| self.keyed(&once.key)) {
            return Err(format!("event {event} has the same idempotency key"));
        }
        let (branch, name) = (&body.branch, body.name.as_deref().unwrap_or_default());
        let head = self.branches.current(branch);
        if body.operation == CreateBranch {
            require(head.is_none(), || format!("the branch {branch:?} already exists"))?;
        } else {
            require(head.is_some() || self.events.is_empty(), || {
                format!("the branch {branch:?} doesn't exist")
            })?;
        }
        let target = self.check_target(body)?;
        self.check_guards(body, head)?;
        match body.operation {
            Create | Append | Compact | Salvage | Delete | Update | Overwrite | Revert => {
                self.check_segments(body, head)?;
                self.check_steps(body, head)
            }
            Alter => head.zip(body.schema.as_ref()).map_or(Ok(()), |(head, schema)| {
                check_evolution(self.schema(head), schema, self.last_column_id)
            }),
            Reclaim => self.check_reclaim(body),
            Rollback | CreateBranch | SetKeys | SetRetention => Ok(()),
            DeleteBranch => {
                require(branch != MAIN, || format!("the branch {MAIN} can't be deleted"))
            }
            Publish => self.check_publish(name, target),
            CreateTag => self.check_new_tag(name, target),
            DeleteTag => require(self.tags.current(name).is_some(), || {
                format!("the tag {name:?} doesn't exist")
            }),
        }
    }

    fn check_target(&self, body: &Body) -> Result<Option<NodeId>, String> {
        let Some(event) = body.target else {
            return Ok(None);
        };
        let node = self.target_of(body).ok_or_else(|| format!("event {event} made no snapshot"))?;
        require(self.is_whole(node), || {
            format!("the snapshot of event {event} has lost files to a reclaim")
        })?;
        Ok(Some(node))
    }

    fn check_segments(&self, body: &Body, head: Option<NodeId>) -> Verdict {
        let room = MAX_TABLE_ROWS - head.map_or(0, |head| self.rows(head));
        let (mut added, mut removed, mut seen) = (0, 0, HashSet::new());
        // Most events name one segment, and needn't fill a set to find a repeat.
        let is_lone = body.add.len() == 1 && body.replace.is_empty();
        for segment in body.added() {
            let id = segment.id;
            segment.check()?;
            if let Some(event) = self.reclaimed_by(id) {
                return Err(format!(
                    "segment {id} can't be added, since event {event} reclaimed it"
                ));
            }
            require(self.segment(id).is_none() && (is_lone || seen.insert(id)), || {
                format!("segment {id} is added a second time")
            })?;
            added += segment.rows;
            require(added <= room, || "that is more rows than a table can hold".to_owned())?;
        }
        let is_empty = body.replace.iter().any(|replacement| replacement.remove.is_empty());
        require(!is_empty, || "a replacement removes nothing".to_owned())?;
        for id in body.removed() {
            require(seen.insert(id), || format!("segment {id} is removed twice"))?;
            let held =
                self.segment(id).filter(|_| head.is_some_and(|head| self.tree.holds(head, id)));
            removed += held
                .ok_or_else(|| format!("segment {id} is removed, but its branch doesn't hold it"))?
                .rows;
        }
        require(body.operation != Operation::Salvage || added <= removed, || {
            format!("it salvages {added} rows of {removed}")
        })?;
        require(body.operation != Operation::Compact || added == removed, || {
            format!("it compacts {removed} rows into {added}")
        })
    }

    fn check_reclaim(&self, body: &Body) -> Verdict {
        let mut seen = HashSet::new();
        for &id in &body.reclaim {
            require(self.reclaimed_by(id).is_none() && seen.insert(id), || {
                format!("segment {id} is reclaimed a second time")
            })?;
            require(!self.is_needed(id), || {
                format!("segment {id} is reclaimed, but is still in use")
            })?;
        }
        Ok(())
    }

    /// A mere fast-forward isn't enough. After a rollback `main` is an ancestor of
    /// the branch again, and publishing would bring back what was rolled back.
    pub fn check_publish(&self, branch: &str, target: Option<NodeId>) -> Verdict {
        let fork = self.forks.get(branch).zip(self.branches.current(branch));
        let (Some((&(forked_at, base), head)), Some(&(moved_at, main))) =
            (fork, self.branches.log(MAIN).last())
        else {
            return Err(format!("{branch:?} is no branch that can be published"));
        };
        require(target == Some(head), || format!("that isn't the head of the branch {branch:?}"))?;
        require(moved_at <= forked_at, || {
            format!(
                "{MAIN} moved at event {moved_at}, after {branch:?} forked at event {forked_at}; \
                 redo the work on a new branch"
            )
        })?;
        require(main == Some(base) && self.tree.descends(head, base), || {
            let advice = if self.is_append_only() { "" } else { "; roll back to it instead" };
            format!("the branch {branch:?} doesn't continue from where {MAIN} is{advice}")
        })
    }

    fn check_new_tag(&self, name: &str, target: Option<NodeId>) -> Verdict {
        require(self.tags.current(name).is_none(), || format!("the tag {name:?} already exists"))?;
        match self.tags.log(name).first() {
            Some(&(event, once)) if once != target => Err(format!(
                "event {event} gave the tag {name:?} to another snapshot, and a tag's name is never reused"
            )),
            _ => Ok(()),
        }
    }
}
