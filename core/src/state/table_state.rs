//! The state of a table, and what each action does to it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::losses::{Reclaims, Unreadable};
use super::refs::{Branch, FirstOnMain, Fork, KeyedEvent, Tag};
use super::{Lineage, SnapshotNode};
use crate::checkpoint::{Index, LiveSegment, Objects, Timeline, Unloaded};
use crate::digest::{Digest, Id};
use crate::error::{Damage, Error, ErrorKind, Result};
use crate::event::{Action, Body, Event, Format, Link, MAIN, Marks, PublicKey, Settings, StandIns};
use crate::proof::CompactRange;
use crate::schema::ColumnId;

/// What holds just after one event. As JSON, it is the root of a checkpoint.
#[derive(Default, Serialize, Deserialize)]
pub struct TableState {
    pub(super) table: TableFacts,
    pub(super) branches: BTreeMap<String, Branch>,
    pub(super) tags: Index<Tag>,
    pub(super) idempotency_keys: Index<KeyedEvent>,
    /// By the number of the event that made the snapshot, in decimal.
    pub(super) published: Index<FirstOnMain>,
    pub(super) timeline: Timeline,
    /// The events after the timeline.
    #[serde(skip)]
    pub(super) recent: CompactRange,
    /// The checkpoint that the next event must name, once it is known.
    #[serde(skip)]
    pub(super) checkpoint: OnceLock<Arc<Checkpoint>>,
    #[serde(skip)]
    pub(super) reclaims: Reclaims,
    #[serde(skip)]
    pub(super) lineage: Option<Lineage>,
}

/// The part of a state that is small.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct TableFacts {
    pub newest: Option<Link>,
    /// All the events so far.
    pub events: CompactRange,
    pub settings: Settings,
    pub retention_seconds: u64,
    pub last_column_id: ColumnId,
    pub keys: Vec<PublicKey>,
    pub keys_set_by: Option<u64>,
    /// The newest event that each key has signed.
    pub signers: BTreeMap<Box<str>, u64>,
    /// An event that only a newer release may write after, and the feature why.
    pub writer_feature: Option<(u64, String)>,
    pub first_checkpoint: Option<u64>,
    pub last_reclaim: Option<u64>,
    pub unreadable: Unreadable,
    pub last_erasure: Option<u64>,
    pub stand_ins: StandIns,
}

/// A state, ready to be stored.
pub struct Checkpoint {
    /// That of its root.
    pub digest: Digest,
    /// With its root. There are none if it was read from the store.
    pub objects: Objects,
    /// What the root says, unless the state was made from it.
    pub(super) state: Option<TableState>,
}

impl TableState {
    /// That before event 0.
    pub fn new() -> Self {
        Self { lineage: Some(Lineage::default()), ..Self::default() }
    }

    /// Moves on to the next event, if that links to the newest and keeps the rules. Otherwise the
    /// state stays as it is. Readers replay through this, and writers [`check`](Self::check) first.
    ///
    /// `source` is the snapshot that the event [draws on](Body::source), if there is one.
    pub fn apply(&mut self, event: &Arc<Event>, source: Option<Arc<SnapshotNode>>) -> Result<()> {
        let body = &event.body;
        Link::check(self.newest(), body)?;
        let checked = self.check(body).and_then(|()| self.check_source(body, source.as_ref()));
        checked.map_err(|broken| Damage::broken_rule(body.event, &broken))?;
        self.pass_checkpoint(body)?;
        let head = self.branch(&body.branch).map(|head| head.event);
        let superseded = Vec::from_iter(self.superseded_marks(body).map(|marks| marks.id));
        self.lineage.iter_mut().for_each(|lineage| lineage.tree.grow(head, body, &superseded));
        if body.settles() && body.branch == MAIN {
            self.keep_publishable(body.event);
        }
        if body.makes_snapshot() {
            self.grow(event);
        }
        body.actions.iter().for_each(|action| self.perform(action, body, &source));
        if let Some(idempotency) = &body.info.idempotency {
            self.idempotency_keys.insert(&idempotency.key, KeyedEvent(body.event));
        }
        let table = &mut self.table;
        table.signers.extend(body.signer.iter().map(|signer| (signer.clone(), body.event)));
        let feature = || Some((body.event, body.writer_features.first()?.clone()));
        table.writer_feature = table.writer_feature.take().or_else(feature);
        table.events.push(event.hash);
        table.newest = Some(event.link());
        self.recent.push(event.hash);
        Ok(())
    }

    /// Makes the event's snapshot.
    fn grow(&mut self, event: &Arc<Event>) {
        let body = &event.body;
        let removed =
            self.row_counts(&body.branch, body.replacements()).0 + self.newly_hidden(body);
        let Some(made) = SnapshotNode::made_by(event, self.branch(&body.branch).cloned(), removed)
        else {
            return;
        };
        let mut held = self.branches.get_mut(&*body.branch).map(|it| std::mem::take(&mut it.held));
        if let Some(held) = held.as_mut().and_then(OnceLock::get_mut) {
            body.removed().for_each(|id| _ = held.remove(&id));
            for marks in body.marks() {
                held.entry(marks.segment).and_modify(|live| live.marks = Some(marks.clone()));
            }
            held.extend(body.added().map(|record| (record.id, made.own(record))));
        }
        self.move_branch(body, Some(made.into()));
        self.branches
            .get_mut(&*body.branch)
            .zip(held)
            .into_iter()
            .for_each(|(it, held)| it.held = held);
    }

    /// For `event`, which settles `main`. Each branch has to take in the same erasures, so that is no
    /// reason not to publish one.
    fn keep_publishable(&mut self, event: u64) {
        let Some(main) = self.branches.get(MAIN).map(|it| (it.head.event, it.moved_at)) else {
            return;
        };
        let forks = self.branches.values_mut().filter_map(|branch| branch.fork.as_mut());
        for fork in forks.filter(|fork| fork.main == main.0 && main.1 <= fork.event) {
            (fork.event, fork.main) = (event, event);
        }
    }

    fn erase(&mut self, body: &Body) {
        for erasure in body.erasures() {
            let stand_in = self.stand_in_after(erasure);
            let old = self.table.stand_ins.insert(erasure.segment, stand_in);
            self.reclaims.note(body.event, old.map(|old| old.file.id).as_slice(), &[]);
            self.lineage.iter_mut().for_each(|past| _ = past.stand_ins.insert(erasure.file.id));
        }
        self.table.last_erasure = Some(body.event);
    }

    fn perform(&mut self, action: &Action, body: &Body, source: &Option<Arc<SnapshotNode>>) {
        let table = &mut self.table;
        match action {
            Action::Create(settings) => {
                (table.settings, table.retention_seconds) =
                    (settings.clone(), settings.retention_seconds)
            }
            Action::SetSchema(schema) => {
                let ids = schema.walk().map(|column| column.id);
                table.last_column_id = ids.fold(table.last_column_id, Ord::max);
            }
            // They are in the new snapshot.
            Action::SetProperties(_) | Action::Replace(..) | Action::Mark(_) | Action::Add(_) => {}
            Action::Erase(_) => self.erase(body),
            Action::Rollback { .. } | Action::DeleteBranch {} => self.jump(body, source.clone()),
            Action::CreateBranch { .. } => {
                self.move_branch(body, source.clone());
                self.fork(&body.branch, body.event);
            }
            Action::Publish { name, .. } => {
                self.jump(body, source.clone());
                self.fork(name, body.event);
            }
            Action::CreateTag { name, .. } | Action::DeleteTag { name } => {
                let old = self.tags.get(name).ok().flatten().and_then(Tag::target);
                self.lineage.iter_mut().for_each(|lineage| lineage.count_refs(old, body.target()));
                self.tags.insert(name, Tag::change(body.event, body.target()));
            }
            Action::Reclaim { segments, snapshots, .. } => {
                let unstated = self.lineage.as_ref().filter(|_| body.format == Format::One);
                let lost = unstated.map(|lineage| lineage.runs_lost_with(segments, body.event));
                let lost = lost.as_ref().unwrap_or(snapshots);
                lost.iter().for_each(|&run| table.unreadable.insert(run));
                self.reclaims.note(body.event, segments, lost);
                self.lineage.iter_mut().for_each(|lineage| lineage.reclaim(segments));
                let stand_ins = segments.iter().filter_map(|&id| table.stand_ins.remove(id));
                self.reclaims.note(
                    body.event,
                    &Vec::from_iter(stand_ins.map(|it| it.file.id)),
                    &[],
                );
                table.last_reclaim = Some(body.event);
            }
            Action::SetKeys(keys) => {
                (table.keys, table.keys_set_by) = (keys.clone(), Some(body.event))
            }
            &Action::SetRetention { seconds } => table.retention_seconds = seconds,
            Action::RecordLoss { .. } => {}
        }
    }

    /// Points the event's branch at a snapshot, or ends it.
    fn move_branch(&mut self, body: &Body, to: Option<Arc<SnapshotNode>>) {
        let (name, moved_at) = (&body.branch[..], body.event);
        let [from, target] = [self.branch(name), to.as_ref()].map(|it| it.map(|node| node.event));
        self.lineage.iter_mut().for_each(|lineage| lineage.count_refs(from, target));
        let held = OnceLock::new();
        match (self.branches.get_mut(name), to) {
            _ if from == target => {}
            (Some(branch), Some(head)) => *branch = Branch { head, moved_at, held, ..*branch },
            (None, Some(head)) => {
                _ = self
                    .branches
                    .insert(name.to_owned(), Branch { head, moved_at, fork: None, held })
            }
            (_, None) => _ = self.branches.remove(name),
        }
    }

    fn jump(&mut self, body: &Body, to: Option<Arc<SnapshotNode>>) {
        if let Some(branch) = self.branches.get_mut(&*body.branch) {
            self.lineage.iter_mut().for_each(|lineage| lineage.leave(branch.head.event, body.time));
            branch.fork.iter_mut().for_each(|fork| fork.rolled_back = true);
        }
        if let Some(node) = to.as_ref().filter(|node| body.branch == MAIN && !node.made_on_main) {
            self.published.insert(&node.event.to_string(), FirstOnMain(body.event));
        }
        self.move_branch(body, to);
    }

    fn fork(&mut self, name: &str, event: u64) {
        if let Some(branch) = self.branches.get_mut(name) {
            let snapshot = branch.head.event;
            branch.fork = Some(Fork { event, snapshot, main: snapshot, rolled_back: false });
        }
    }

    /// Takes note of what an earlier event of its ledger reclaimed.
    pub fn note_reclaim(&mut self, body: &Body) {
        if let [Action::Reclaim { segments, snapshots, .. }] = &body.actions[..] {
            self.reclaims.note(body.event, segments, snapshots);
        }
    }

    /// `None` before event 0.
    pub fn newest(&self) -> Option<Link> {
        self.table.newest
    }

    /// How many events there have been, which is the number of the next.
    pub fn next_event(&self) -> u64 {
        self.table.events.leaves().end
    }

    /// The Merkle tree of all the events so far.
    pub fn events(&self) -> &CompactRange {
        &self.table.events
    }

    pub fn settings(&self) -> &Settings {
        &self.table.settings
    }

    /// `None` for a state that comes from a checkpoint.
    pub fn lineage(&self) -> Option<&Lineage> {
        self.lineage.as_ref()
    }

    /// The head of the branch.
    pub fn branch(&self, name: &str) -> Option<&Arc<SnapshotNode>> {
        self.branches.get(name).map(|branch| &branch.head)
    }

    /// The head of each, by name.
    pub fn branches(&self) -> impl Iterator<Item = (&str, &Arc<SnapshotNode>)> + Clone {
        self.branches.iter().map(|(name, branch)| (&name[..], &branch.head))
    }

    /// A segment of the branch's head.
    pub fn segment(&self, branch: &str, id: Id) -> Option<&LiveSegment> {
        self.branches.get(branch)?.segment(id)
    }

    /// The marks that the next event ends, by removing their segment or by marking it again.
    pub fn superseded_marks(&self, next: &Body) -> impl Iterator<Item = &Arc<Marks>> {
        next.changed().filter_map(|id| self.segment(&next.branch, id)?.marks.as_ref())
    }

    /// How many more rows are hidden after the next event, whose marks have been checked.
    pub(super) fn newly_hidden(&self, next: &Body) -> u64 {
        let before = |marks: &Marks| Some(self.segment(&next.branch, marks.segment)?.hidden_rows());
        next.marks().iter().map(|marks| marks.rows - before(marks).unwrap_or(0)).sum()
    }

    pub fn tags(&self) -> &Index<Tag> {
        &self.tags
    }

    /// The first event after which `main` pointed to the snapshot.
    pub fn first_on_main(&self, node: &SnapshotNode) -> Result<Option<u64>, Unloaded> {
        match node.made_on_main {
            true => Ok(Some(node.event)),
            false => Ok(self.published.get(&node.event.to_string())?.map(|first| first.0)),
        }
    }

    /// Whether the snapshot that this event made still has all its files.
    pub fn is_readable(&self, snapshot: u64) -> bool {
        self.unreadable_around(snapshot).is_none()
    }

    /// If not, the longest run of events around it that made no readable one.
    pub fn unreadable_around(&self, snapshot: u64) -> Option<Range<u64>> {
        self.table.unreadable.around(snapshot)
    }

    /// The event that first reclaimed one of its files, if the state has seen that.
    pub fn lost_to(&self, snapshot: u64) -> Option<u64> {
        self.reclaims.of_snapshot(snapshot)
    }

    /// The newest event that reclaimed any file.
    pub fn last_reclaim(&self) -> Option<u64> {
        self.table.last_reclaim
    }

    /// The event that reclaimed the file, or replaced it if it was a stand-in. A state that comes
    /// from a checkpoint knows only those that it has seen.
    pub fn reclaimed_by(&self, segment: Id) -> Option<u64> {
        self.reclaims.of_file(segment)
    }

    /// The same, but also for the first file of a segment that has a stand-in now.
    pub fn deleted_by(&self, file: Id) -> Option<u64> {
        let erased = || Some(self.stand_ins().get(file)?.erasures.first()?.event);
        self.reclaimed_by(file).or_else(erased)
    }

    pub fn stand_ins(&self) -> &StandIns {
        &self.table.stand_ins
    }

    /// The newest event that erased anything.
    pub fn last_erasure(&self) -> Option<u64> {
        self.table.last_erasure
    }

    /// The event that has this idempotency key.
    pub fn event_with_key(&self, key: &str) -> Result<Option<u64>, Unloaded> {
        Ok(self.idempotency_keys.get(key)?.map(|keyed| keyed.0))
    }

    /// The keys that may write. None if the table isn't signed.
    pub fn keys(&self) -> &[PublicKey] {
        &self.table.keys
    }

    /// The event that listed those.
    pub fn keys_set_by(&self) -> Option<u64> {
        self.table.keys_set_by
    }

    /// The newest event that the key has signed.
    pub fn last_signed_by(&self, key: &PublicKey) -> Option<u64> {
        self.table.signers.get(key.as_str()).copied()
    }

    pub fn retention_seconds(&self) -> u64 {
        self.table.retention_seconds
    }

    /// The highest column id on any branch, so that none is used twice.
    pub fn last_column_id(&self) -> ColumnId {
        self.table.last_column_id
    }

    /// Refuses if the table asks something of writers that this release doesn't know.
    pub fn check_writable(&self) -> Result<()> {
        match &self.table.writer_feature {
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
