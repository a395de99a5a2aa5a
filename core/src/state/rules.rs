//! What an event may do. Writers check this before each attempt to commit, and
//! readers check it again on every replay.
//!
//! A state that comes from a checkpoint passes over the rules that need its lineage, or a part that
//! it hasn't loaded. So a writer first gets what its own event [needs](TableState::load_for).

use std::collections::HashSet;
use std::sync::Arc;

use super::combinations::check_actions;
use super::snapshot::MAX_TABLE_ROWS;
use super::{SnapshotNode, StoredSnapshot, TableState, Tag};
use crate::checkpoint::INTERVAL;
use crate::digest::Id;
use crate::event::{Action, Body, Format, MAIN, Replacement, Rewrite, RowCounts, check_limits};
use crate::schema::{TableSchema, check_evolution};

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
            body.info.idempotency.as_ref().and_then(|it| self.event_with_key(&it.key).ok()?)
        {
            return Err(format!("event {event} has the same idempotency key"));
        }
        let (branch, head) = (&body.branch, self.branch(&body.branch).map(|head| &**head));
        if body.actions.iter().any(|action| matches!(action, Action::CreateBranch { .. })) {
            require(head.is_none(), || format!("the branch {branch:?} already exists"))?;
        } else {
            require(head.is_some() || self.newest().is_none(), || {
                format!("the branch {branch:?} doesn't exist")
            })?;
        }
        body.target().map_or(Ok(()), |event| self.check_target(event))?;
        self.check_guards(body, head)?;
        self.check_segments(body, head)?;
        self.check_erasures(body)?;
        body.actions.iter().try_for_each(|action| match action {
            Action::SetSchema(schema) => {
                head.map_or(Ok(()), |head| self.check_schema(body, schema, head))
            }
            Action::Replace(rewrite, replacements) => {
                self.check_rewrite(rewrite, replacements, body)
            }
            Action::Reclaim { segments, snapshots, .. } => {
                self.check_reclaim(segments, (body.format > Format::One).then_some(snapshots))
            }
            Action::DeleteBranch {} => {
                require(branch != MAIN, || format!("the branch {MAIN} can't be deleted"))
            }
            Action::Publish { name, target } => self.check_publish(name, *target),
            Action::CreateTag { name, target } => self.check_new_tag(name, *target),
            Action::DeleteTag { name } => {
                let is_absent =
                    self.tags.get(name).is_ok_and(|tag| tag.and_then(Tag::target).is_none());
                require(!is_absent, || format!("the tag {name:?} doesn't exist"))
            }
            Action::RecordLoss { events, .. } => {
                require(*events > 0, || "an anchor has at least one event".to_owned())
            }
            Action::Create(_)
            | Action::SetProperties(_)
            | Action::Mark(_)
            | Action::Add(_)
            | Action::Erase(_)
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
        require(body.format == Format::One || body.tree == self.events().root(), || {
            "its Merkle root isn't that of the events before it".to_owned()
        })?;
        require(body.snapshot.is_some() == body.reaches_back(), || {
            "an event names a snapshot's digest if its target lies before its window, and only then"
                .to_owned()
        })?;
        let is_due = body.format > Format::One && self.is_checkpoint_due();
        require(body.checkpoint.is_some() == is_due, || {
            format!("every {INTERVAL}th event, and no other, names a checkpoint")
        })
    }

    fn check_schema(&self, body: &Body, new: &TableSchema, parent: &SnapshotNode) -> Verdict {
        let is_old = body.format == Format::One;
        if let Some(column) = new.walk().find(|column| is_old && parent.schema.loses_nulls(column))
        {
            return Err(format!("column {:?} can't become NOT NULL", new.dotted_name(column.id)));
        }
        let keeps_no_rows =
            !is_old && self.row_counts(&body.branch, body.replacements()).0 == parent.rows;
        check_evolution(&parent.schema, new, self.last_column_id(), keeps_no_rows)
    }

    pub(super) fn check_source(&self, body: &Body, source: Option<&Arc<SnapshotNode>>) -> Verdict {
        let Some(event) = body.source() else {
            return Ok(());
        };
        let node = source.filter(|node| node.event == event);
        let node = node.ok_or_else(|| format!("event {event} made no snapshot"))?;
        // A newer release may put more into one.
        let named = body.snapshot.filter(|_| self.check_writable().is_ok());
        require(named.is_none_or(|named| named == StoredSnapshot::of(node).0), || {
            format!("it misdescribes the snapshot of event {event}")
        })
    }

    fn check_target(&self, event: u64) -> Verdict {
        let is_known = self.lineage().map_or(event < self.next_event(), |it| it.tree.has(event));
        require(is_known, || format!("event {event} made no snapshot"))?;
        require(self.is_readable(event), || {
            format!("the snapshot of event {event} has lost files to a reclaim")
        })
    }

    fn check_segments(&self, body: &Body, head: Option<&SnapshotNode>) -> Verdict {
        let room = MAX_TABLE_ROWS - head.map_or(0, |head| head.rows);
        let (mut added, mut seen) = (0, HashSet::new());
        for segment in body.added() {
            let id = segment.id;
            segment.check()?;
            require(segment.format() == Some(body.format), || {
                format!("segment {id} lacks a field of its event's format, or has one of another")
            })?;
            added += segment.rows;
            require(added <= room, || "that is more rows than a table can hold".to_owned())?;
        }
        for id in body.new_files() {
            if let Some(event) = self.reclaimed_by(id) {
                return Err(format!(
                    "segment {id} can't be added, since event {event} reclaimed it"
                ));
            }
            let is_new = self.lineage().is_none_or(|lineage| !lineage.names(id));
            require(is_new && seen.insert(id), || format!("segment {id} is added a second time"))?;
        }
        let is_empty = body.replacements().iter().any(|replacement| replacement.remove.is_empty());
        require(!is_empty, || "a replacement removes nothing".to_owned())?;
        body.removed().try_for_each(|id| {
            require(seen.insert(id), || format!("segment {id} is removed twice"))?;
            require(self.segment(&body.branch, id).is_some(), || {
                format!("segment {id} is removed, but its branch doesn't hold it")
            })
        })?;
        body.marks().iter().try_for_each(|marks| {
            let id = marks.segment;
            require(seen.insert(id), || format!("segment {id} is marked twice, or also removed"))?;
            let live = self.segment(&body.branch, id);
            let live = live
                .ok_or_else(|| format!("segment {id} is marked, but its branch doesn't hold it"))?;
            marks.check(&live.record)?;
            require(marks.rows > live.hidden_rows(), || {
                format!("the marks of segment {id} hide no more rows than before")
            })
        })
    }

    /// How many rows some replacements take out of the branch, and how many they put in.
    pub(super) fn row_counts(&self, branch: &str, replacements: &[Replacement]) -> (u64, u64) {
        Replacement::row_counts(replacements, |id| Some(self.segment(branch, id)?.rows()))
    }

    /// For replacements whose segments have been checked.
    fn check_rewrite(&self, rewrite: &Rewrite, all: &[Replacement], body: &Body) -> Verdict {
        let branch = &body.branch[..];
        let (removed, added) = self.row_counts(branch, all);
        match rewrite {
            Rewrite::Salvage if added > removed => {
                Err(format!("it salvages {added} rows of {removed}"))
            }
            Rewrite::Compact { .. } if added != removed => {
                Err(format!("it compacts {removed} rows into {added}"))
            }
            _ => Ok(()),
        }?;
        let affected =
            all.iter().map(|replacement| self.check_replacement(rewrite, replacement, branch));
        let most_affected = affected.sum::<Result<u64, _>>()?;
        match (rewrite, self.branch(branch).zip(self.lineage())) {
            (Rewrite::Update { rows }, _) => require((1..=most_affected).contains(rows), || {
                format!("it can't have updated {rows} rows")
            }),
            (&Rewrite::Merge(RowCounts { inserted, updated, deleted }), _) => {
                let came = added + body.appended().iter().map(|new| new.rows).sum::<u64>();
                let is_possible =
                    [inserted, updated, deleted].iter().all(|&it| it <= MAX_TABLE_ROWS);
                let went = removed + self.newly_hidden(body);
                require(is_possible && inserted + went == deleted + came, || {
                    "its counts don't add up to its change in rows".to_owned()
                })
            }
            (&Rewrite::Revert { event, .. }, Some((head, lineage))) => {
                lineage.check_revertible(event, head.event)
            }
            _ => Ok(()),
        }
    }

    /// Gives how many rows it can have affected.
    fn check_replacement(
        &self,
        rewrite: &Rewrite,
        replacement: &Replacement,
        branch: &str,
    ) -> Result<u64, String> {
        let (removed, added) = self.row_counts(branch, std::slice::from_ref(replacement));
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

    /// `stated` are the snapshots that it says it makes unreadable.
    fn check_reclaim(&self, segments: &[Id], stated: Option<&Vec<[u64; 2]>>) -> Verdict {
        let Some(lineage) = self.lineage() else {
            return Ok(());
        };
        let mut seen = HashSet::new();
        for &id in segments {
            require(self.reclaimed_by(id).is_none() && seen.insert(id), || {
                format!("segment {id} is reclaimed a second time")
            })?;
            require(!lineage.is_needed(id) && !lineage.stand_ins.contains(&id), || {
                format!("segment {id} is reclaimed, but is still in use")
            })?;
        }
        require(
            stated.is_none_or(|stated| {
                *stated == lineage.runs_lost_with(segments, self.next_event())
            }),
            || "it misstates which snapshots lose files".to_owned(),
        )
    }

    /// A mere fast-forward isn't enough. After a rollback `main` is an ancestor of
    /// the branch again, and publishing would bring back what was rolled back.
    pub fn check_publish(&self, branch: &str, target: u64) -> Verdict {
        let fork = self.branches.get(branch).and_then(|own| Some((own.fork?, own.head.event)));
        let (Some((fork, head)), Some(main)) = (fork, self.branches.get(MAIN)) else {
            return Err(format!("{branch:?} is no branch that can be published"));
        };
        require(target == head, || format!("that isn't the head of the branch {branch:?}"))?;
        require(main.moved_at <= fork.event, || {
            format!(
                "{MAIN} moved at event {}, after {branch:?} forked at event {}; \
                 redo the work on a new branch",
                main.moved_at, fork.event
            )
        })?;
        let descends = self.lineage().is_none_or(|it| it.tree.descends(head, fork.snapshot));
        require(main.head.event == fork.main && descends, || {
            let advice = if self.settings().append_only { "" } else { "; roll back to it instead" };
            format!("the branch {branch:?} doesn't continue from where {MAIN} is{advice}")
        })
    }

    fn check_new_tag(&self, name: &str, target: u64) -> Verdict {
        match self.tags.get(name).ok().flatten() {
            Some(Tag { deleted: None, .. }) => Err(format!("the tag {name:?} already exists")),
            Some(Tag { given: Some((event, snapshot)), .. }) if snapshot != target => Err(format!(
                "event {event} gave the tag {name:?} to another snapshot, and a tag's name is never reused"
            )),
            _ => Ok(()),
        }
    }
}
