//! The state of a table, and what each action does to it.

use std::collections::{BTreeMap, HashMap};

use super::spans::{SnapshotMap, SpanSet};
use super::tree::{SnapshotIndex, SnapshotTree};
use crate::digest::{Digest, Id};
use crate::error::{Damage, Error, ErrorKind, Result};
use crate::event::{Action, Body, Event, Link, MAIN, PublicKey, Settings, Time};
use crate::proof::Frontier;
use crate::schema::ColumnId;

/// What holds just after one event. It keeps no events, only what the rules need to know of them.
#[derive(Default)]
pub struct TableState {
    newest: Option<Link>,
    frontier: Frontier,
    settings: Settings,
    snapshots: SnapshotTree,
    pub(super) branches: BTreeMap<String, Branch>,
    /// The deleted ones too, since a name is never given to another snapshot.
    pub(super) tags: HashMap<String, Tag>,
    /// How many branches and tags point at each snapshot.
    pub(super) refs: SnapshotMap<u64>,
    /// When a branch last jumped away from each snapshot, as by a rollback.
    pub(super) left_at: SnapshotMap<Time>,
    /// The snapshots that hold a reclaimed segment.
    pub(super) unreadable: SpanSet,
    /// The event that reclaimed each file.
    reclaimed: HashMap<Id, u64>,
    /// The event that has each idempotency key.
    idempotency_keys: HashMap<String, u64>,
    keys: Vec<PublicKey>,
    retention_seconds: u64,
    last_column_id: ColumnId,
    /// An event that only a newer release may write after, and the feature why.
    unknown_writer_feature: Option<(u64, String)>,
}

pub(super) struct Branch {
    pub head: SnapshotIndex,
    /// The event that last pointed it elsewhere.
    pub moved_at: u64,
    /// The event that made or last published it, and its head then. `main` has none.
    pub fork: Option<(u64, SnapshotIndex)>,
}

pub(super) struct Tag {
    pub snapshot: SnapshotIndex,
    pub first_given_at: u64,
    pub exists: bool,
}

impl TableState {
    /// Moves on to the next event, if that links to the newest and keeps the rules. Otherwise the
    /// state stays as it is. Readers replay through this, and writers [`check`](Self::check) first.
    pub fn apply(&mut self, event: &Event) -> Result<()> {
        let body = &event.body;
        Link::check(self.newest, body)?;
        self.check(body).map_err(|broken| Damage::broken_rule(body.event, &broken))?;
        if body.makes_snapshot() {
            let made = self.snapshots.grow(self.branch(&body.branch), event);
            self.move_branch(body, made);
        }
        body.actions.iter().for_each(|action| self.perform(action, body));
        let key = body.info.idempotency.iter().map(|it| (it.key.clone(), body.event));
        self.idempotency_keys.extend(key);
        let feature = || Some((body.event, body.writer_features.first()?.clone()));
        self.unknown_writer_feature = self.unknown_writer_feature.take().or_else(feature);
        self.frontier.push(event.hash);
        self.newest = Some(event.link());
        Ok(())
    }

    fn perform(&mut self, action: &Action, body: &Body) {
        let target = body.target().and_then(|event| self.snapshots.made_by(event));
        match action {
            Action::Create(settings) => {
                (self.settings, self.retention_seconds) =
                    (settings.clone(), settings.retention_seconds)
            }
            Action::SetSchema(schema) => {
                let ids = schema.walk().map(|column| column.id);
                self.last_column_id = ids.fold(self.last_column_id, Ord::max);
            }
            // They are in the new snapshot.
            Action::SetProperties(_) | Action::Replace(..) | Action::Add(_) => {}
            Action::Rollback { .. } | Action::DeleteBranch {} => self.jump(body, target),
            Action::CreateBranch { .. } => {
                self.move_branch(body, target);
                self.fork(&body.branch, body.event);
            }
            Action::Publish { name, .. } => {
                self.jump(body, target);
                self.fork(name, body.event);
            }
            Action::CreateTag { name, .. } | Action::DeleteTag { name } => {
                self.count_refs(self.tag(name), target);
                if let Some(snapshot) = target {
                    let new = Tag { snapshot, first_given_at: body.event, exists: true };
                    self.tags.entry(name.clone()).or_insert(new);
                }
                self.tags.get_mut(name).into_iter().for_each(|tag| tag.exists = target.is_some());
            }
            Action::Reclaim { segments, .. } => {
                for &id in segments {
                    self.reclaimed.insert(id, body.event);
                    self.snapshots.holders(id).for_each(|span| self.unreadable.insert(span));
                }
            }
            Action::SetKeys(keys) => self.keys.clone_from(keys),
            &Action::SetRetention { seconds } => self.retention_seconds = seconds,
        }
    }

    /// Points the event's branch at a snapshot, or ends it.
    fn move_branch(&mut self, body: &Body, to: Option<SnapshotIndex>) {
        let (name, moved_at) = (&body.branch[..], body.event);
        self.count_refs(self.branch(name), to);
        match (self.branches.get_mut(name), to) {
            (Some(branch), Some(head)) if branch.head == head => {}
            (Some(branch), Some(head)) => (branch.head, branch.moved_at) = (head, moved_at),
            (None, Some(head)) => {
                _ = self.branches.insert(name.to_owned(), Branch { head, moved_at, fork: None })
            }
            (_, None) => _ = self.branches.remove(name),
        }
    }

    fn jump(&mut self, body: &Body, to: Option<SnapshotIndex>) {
        let left = self.branch(&body.branch).map(|left| self.snapshots.place(left));
        self.left_at.extend(left.map(|place| (place, body.time)));
        self.move_branch(body, to);
    }

    fn fork(&mut self, name: &str, event: u64) {
        self.branches.get_mut(name).into_iter().for_each(|it| it.fork = Some((event, it.head)));
    }

    fn count_refs(&mut self, from: Option<SnapshotIndex>, to: Option<SnapshotIndex>) {
        if let Some(to) = to {
            *self.refs.entry(self.snapshots.place(to)).or_default() += 1;
        }
        if let Some(from) = from.map(|from| self.snapshots.place(from)) {
            let others = self.refs.remove(&from).filter(|&count| count > 1);
            self.refs.extend(others.map(|count| (from, count - 1)));
        }
    }

    /// `None` before event 0.
    pub fn newest(&self) -> Option<Link> {
        self.newest
    }

    /// How many events there have been, which is the number of the next.
    pub fn next_event(&self) -> u64 {
        self.newest.map_or(0, |newest| newest.event + 1)
    }

    /// That of the tree of all the events so far, if there are any.
    pub fn merkle_root(&self) -> Option<Digest> {
        self.frontier.root()
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn snapshots(&self) -> &SnapshotTree {
        &self.snapshots
    }

    /// The head of the branch.
    pub fn branch(&self, name: &str) -> Option<SnapshotIndex> {
        self.branches.get(name).map(|branch| branch.head)
    }

    pub fn tag(&self, name: &str) -> Option<SnapshotIndex> {
        self.tags.get(name).filter(|tag| tag.exists).map(|tag| tag.snapshot)
    }

    /// The branch heads and the tagged snapshots. No reclaim may touch them.
    pub fn referenced(&self) -> impl Iterator<Item = SnapshotIndex> {
        self.refs.keys().map(|place| place.node)
    }

    /// Whether a branch head or a tagged snapshot holds the segment.
    pub fn is_needed(&self, segment: Id) -> bool {
        self.snapshots.holders(segment).any(|span| self.refs.range(span).next().is_some())
    }

    /// Whether the snapshot still has all its files.
    pub fn is_readable(&self, node: SnapshotIndex) -> bool {
        !self.unreadable.contains(self.snapshots.place(node))
    }

    /// The event that reclaimed the file.
    pub fn reclaimed_by(&self, segment: Id) -> Option<u64> {
        self.reclaimed.get(&segment).copied()
    }

    /// The event that has this idempotency key.
    pub fn event_with_key(&self, key: &str) -> Option<u64> {
        self.idempotency_keys.get(key).copied()
    }

    /// The keys that may write. None if the table isn't signed.
    pub fn keys(&self) -> &[PublicKey] {
        &self.keys
    }

    pub fn retention_seconds(&self) -> u64 {
        self.retention_seconds
    }

    /// The highest column id on any branch, so that none is used twice.
    pub fn last_column_id(&self) -> ColumnId {
        self.last_column_id
    }

    /// The event that last pointed `main` elsewhere, and its head.
    pub(super) fn main(&self) -> Option<(u64, SnapshotIndex)> {
        self.branches.get(MAIN).map(|main| (main.moved_at, main.head))
    }

    /// Refuses if the table asks something of writers that this release doesn't know.
    pub fn check_writable(&self) -> Result<()> {
        match &self.unknown_writer_feature {
            None => Ok(()),
            Some((event, feature)) => Err(Error::new(
                ErrorKind::NewerFormat,
                format!(
                    "event {event} uses the feature {feature:?}; upgrade ledgerlake to write to this table"
                ),
            )),
        }
    }
}
