//! What an event may do. Writers check this before each attempt to commit, and
//! readers check it again on every replay.

use std::collections::HashSet;

use super::combinations::check_actions;
use super::{SnapshotIndex, TableState};
use crate::digest::Id;
use crate::event::{Action, Body, Format, MAIN, Replacement, Rewrite, check_limits};
use crate::schema::{TableSchema, check_evolution};

/// Keeps every sum of row counts far from overflowing.
const MAX_TABLE_ROWS: u64 = 1 << 62;

/// The rule that an event breaks, in words.
type Verdict = Result<(), String>;

fn require(holds: bool, broken: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(broken()) }
}

impl TableState {
    /// Checks `body` as the next event.
    pub fn check(&self, body: &Body) -> Verdict {
        check_limits(body)?;
        check_actions(body)?;
        self.check_place(body)?;
        self.check_keys(body)?;
        if let Some(event) =
            body.info.idempotency.as_ref().and_then(|it| self.event_with_key(&it.key))
        {
            return Err(format!("event {event} has the same idempotency key"));
        }
        let (branch, head) = (&body.branch, self.branch(&body.branch));
        if body.actions.iter().any(|action| matches!(action, Action::CreateBranch { .. })) {
            require(head.is_none(), || format!("the branch {branch:?} already exists"))?;
        } else {
            require(head.is_some() || self.newest().is_none(), || {
                format!("the branch {branch:?} doesn't exist")
            })?;
        }
        let target = body.target().map(|event| self.check_target(event)).transpose()?;
        self.check_guards(body, head)?;
        self.check_segments(body, head)?;
        body.actions.iter().try_for_each(|action| match action {
            Action::SetSchema(schema) => {
                head.map_or(Ok(()), |head| self.check_schema(body, schema, head))
            }
            Action::Replace(rewrite, replacements) => {
                self.check_rewrite(rewrite, replacements, head)
            }
            Action::Reclaim { segments, .. } => self.check_reclaim(segments),
            Action::DeleteBranch {} => {
                require(branch != MAIN, || format!("the branch {MAIN} can't be deleted"))
            }
            Action::Publish { name, .. } => self.check_publish(name, target),
            Action::CreateTag { name, .. } => self.check_new_tag(name, target),
            Action::DeleteTag { name } => {
                require(self.tag(name).is_some(), || format!("the tag {name:?} doesn't exist"))
            }
            Action::Create(_)
            | Action::SetProperties(_)
            | Action::Add(_)
            | Action::Rollback { .. }
            | Action::CreateBranch { .. }
            | Action::SetKeys(_)
            | Action::SetRetention { .. } => Ok(()),
        })
    }

    fn check_place(&self, body: &Body) -> Verdict {
        let newest = self.newest().map(|newest| newest.format);
        require(newest <= Some(body.format), || {
            "it has an older format than the event before it".to_owned()
        })?;
        require(body.format == Format::One || body.tree == self.merkle_root(), || {
            "its Merkle root isn't that of the events before it".to_owned()
        })
    }

    fn check_schema(&self, body: &Body, new: &TableSchema, head: SnapshotIndex) -> Verdict {
        let (parent, is_old) = (&self.snapshots()[head], body.format == Format::One);
        if let Some(column) = new.walk().find(|column| is_old && parent.schema.loses_nulls(column))
        {
            return Err(format!("column {:?} can't become NOT NULL", new.dotted_name(column.id)));
        }
        let keeps_no_rows = !is_old && self.row_counts(body.replacements()).0 == parent.rows;
        check_evolution(&parent.schema, new, self.last_column_id(), keeps_no_rows)
    }

    fn check_target(&self, event: u64) -> Result<SnapshotIndex, String> {
        let node = self.snapshots().made_by(event);
        let node = node.ok_or_else(|| format!("event {event} made no snapshot"))?;
        require(self.is_readable(node), || {
            format!("the snapshot of event {event} has lost files to a reclaim")
        })?;
        Ok(node)
    }

    fn check_segments(&self, body: &Body, head: Option<SnapshotIndex>) -> Verdict {
        let snapshots = self.snapshots();
        let room = MAX_TABLE_ROWS - head.map_or(0, |head| snapshots[head].rows);
        let (mut added, mut seen) = (0, HashSet::new());
        for segment in body.added() {
            let id = segment.id;
            segment.check()?;
            require(segment.format() == Some(body.format), || {
                format!("segment {id} lacks a field of its event's format, or has one of another")
            })?;
            if let Some(event) = self.reclaimed_by(id) {
                return Err(format!(
                    "segment {id} can't be added, since event {event} reclaimed it"
                ));
            }
            require(snapshots.segment(id).is_none() && seen.insert(id), || {
                format!("segment {id} is added a second time")
            })?;
            added += segment.rows;
            require(added <= room, || "that is more rows than a table can hold".to_owned())?;
        }
        let is_empty = body.replacements().iter().any(|replacement| replacement.remove.is_empty());
        require(!is_empty, || "a replacement removes nothing".to_owned())?;
        body.removed().try_for_each(|id| {
            require(seen.insert(id), || format!("segment {id} is removed twice"))?;
            require(head.is_some_and(|head| snapshots.holds(head, id)), || {
                format!("segment {id} is removed, but its branch doesn't hold it")
            })
        })
    }

    /// How many rows some replacements take out, and how many they put in.
    pub fn row_counts(&self, replacements: &[Replacement]) -> (u64, u64) {
        let removed = replacements.iter().flat_map(|replacement| &replacement.remove);
        let added = replacements.iter().flat_map(|replacement| &replacement.add);
        let removed = removed.filter_map(|&id| self.snapshots().segment(id));
        (removed.map(|old| old.rows).sum(), added.map(|new| new.rows).sum())
    }

    /// For replacements whose segments have been checked.
    fn check_rewrite(
        &self,
        rewrite: &Rewrite,
        all: &[Replacement],
        head: Option<SnapshotIndex>,
    ) -> Verdict {
        let (removed, added) = self.row_counts(all);
        match rewrite {
            Rewrite::Salvage if added > removed => {
                Err(format!("it salvages {added} rows of {removed}"))
            }
            Rewrite::Compact { .. } if added != removed => {
                Err(format!("it compacts {removed} rows into {added}"))
            }
            _ => Ok(()),
        }?;
        let affected = all.iter().map(|replacement| self.check_replacement(rewrite, replacement));
        let most_affected = affected.sum::<Result<u64, _>>()?;
        match (rewrite, head) {
            (Rewrite::Update { rows }, _) => require((1..=most_affected).contains(rows), || {
                format!("it can't have updated {rows} rows")
            }),
            (&Rewrite::Revert { append }, Some(head)) => self.revertible(append, head).map(drop),
            _ => Ok(()),
        }
    }

    /// Gives how many rows it can have affected.
    fn check_replacement(
        &self,
        rewrite: &Rewrite,
        replacement: &Replacement,
    ) -> Result<u64, String> {
        let (removed, added) = self.row_counts(std::slice::from_ref(replacement));
        let (is_update, listed) =
            (matches!(rewrite, Rewrite::Update { .. }), &replacement.affected);
        let problem = if !(rewrite.is_edit() && (added > 0 || is_update)) {
            (!listed.is_empty()).then_some("lists rows, but is no edit of one segment")
        } else if replacement.remove.len() > 1 {
            Some("writes several segments again as one")
        } else if if is_update { added != removed } else { added >= removed } {
            Some("has the wrong number of rows")
        } else if !listed.fits(removed)
            || !(is_update || listed.is_empty() || listed.count() == removed - added)
        {
            Some("lists the wrong rows")
        } else {
            None
        };
        problem.map_or(Ok(()), |problem| Err(format!("a replacement {problem}")))?;
        Ok(if listed.is_empty() { removed } else { listed.count() })
    }

    /// The snapshot that the append made, if `head` grew from it.
    pub fn revertible(&self, event: u64, head: SnapshotIndex) -> Result<SnapshotIndex, String> {
        let snapshots = self.snapshots();
        match snapshots.made_by(event).filter(|&made| snapshots[made].is_append) {
            Some(made) if snapshots.descends(head, made) => Ok(made),
            Some(_) => Err(format!(
                "event {event} isn't part of this branch: it was rolled back, or is another's"
            )),
            None if event < self.next_event() => {
                Err(format!("only an append can be reverted, and event {event} is none"))
            }
            None => Err(format!("event {event} doesn't exist")),
        }
    }

    fn check_reclaim(&self, segments: &[Id]) -> Verdict {
        let mut seen = HashSet::new();
        for &id in segments {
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
    pub fn check_publish(&self, branch: &str, target: Option<SnapshotIndex>) -> Verdict {
        let fork = self.branches.get(branch).and_then(|own| Some((own.fork?, own.head)));
        let (Some(((forked_at, base), head)), Some((moved_at, main))) = (fork, self.main()) else {
            return Err(format!("{branch:?} is no branch that can be published"));
        };
        require(target == Some(head), || format!("that isn't the head of the branch {branch:?}"))?;
        require(moved_at <= forked_at, || {
            format!(
                "{MAIN} moved at event {moved_at}, after {branch:?} forked at event {forked_at}; \
                 redo the work on a new branch"
            )
        })?;
        require(main == base && self.snapshots().descends(head, base), || {
            let advice = if self.settings().append_only { "" } else { "; roll back to it instead" };
            format!("the branch {branch:?} doesn't continue from where {MAIN} is{advice}")
        })
    }

    fn check_new_tag(&self, name: &str, target: Option<SnapshotIndex>) -> Verdict {
        match self.tags.get(name) {
            Some(tag) if tag.exists => Err(format!("the tag {name:?} already exists")),
            Some(tag) if Some(tag.snapshot) != target => Err(format!(
                "event {} gave the tag {name:?} to another snapshot, and a tag's name is never reused",
                tag.first_given_at
            )),
            _ => Ok(()),
        }
    }
}
