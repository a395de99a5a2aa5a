//! The events since some state, and where the branches and tags stood after each.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use super::{LiveSegment, RefLog};
use crate::checkpoint::{INTERVAL, Index, IndexValue, Unloaded};
use crate::digest::Id;
use crate::error::Result;
use crate::event::{Action, Body, Event, MAIN, Marks, PublicKey, Replacement, RowCounts};
use crate::proof::CompactRange;
use crate::state::{SnapshotNode, TableState, Tag};

/// A checked run of events. It only ever grows, so it can answer for any of them.
pub struct Window {
    first: u64,
    events: Vec<Arc<Event>>,
    state: TableState,
    /// The snapshots that a branch has pointed to, by the event that made them.
    nodes: HashMap<u64, Arc<SnapshotNode>>,
    /// Those that its events add, mark or remove, as they were written.
    segments: HashMap<Id, LiveSegment>,
    /// The marks that each event ended, by their segment.
    superseded: HashMap<(u64, Id), Arc<Marks>>,
    branches: RefLog,
    /// What its events did to the tags that stood before it.
    tags: RefLog,
    tags_before: Index<Tag>,
    /// From which event on each list of keys holds, and each minimum retention.
    pub(super) keys: Vec<(u64, Vec<PublicKey>)>,
    retentions: Vec<(u64, u64)>,
    /// The Merkle tree before its first event, and before every [`INTERVAL`]th after that.
    trees: Vec<CompactRange>,
}

/// The last entry from `event` or earlier.
pub(super) fn in_force<T>(log: &[(u64, T)], event: u64) -> Option<&(u64, T)> {
    log[..log.partition_point(|&(since, _)| since <= event)].last()
}

impl Window {
    /// One that has no events yet.
    pub fn after(state: TableState) -> Self {
        let (mut branches, before) = (RefLog::default(), state.next_event().saturating_sub(1));
        state.branches().for_each(|(name, head)| branches.point(name, before, Some(head.event)));
        Self {
            first: state.next_event(),
            events: Vec::new(),
            nodes: state.branches().map(|(_, head)| (head.event, head.clone())).collect(),
            segments: HashMap::new(),
            superseded: HashMap::new(),
            branches,
            tags: RefLog::default(),
            tags_before: state.tags().clone(),
            keys: vec![(state.keys_set_by().unwrap_or(0), state.keys().to_vec())],
            retentions: vec![(before, state.retention_seconds())],
            trees: vec![state.events().clone()],
            state,
        }
    }

    /// Adds the next event, if it links to the newest and keeps the rules. `source` is the snapshot
    /// that it draws on, if the window [lacks](Self::lacks_source) that.
    pub fn push(&mut self, event: Arc<Event>, source: Option<Arc<SnapshotNode>>) -> Result<()> {
        let (body, number) = (&event.body, event.body.event);
        let source = source.or_else(|| self.nodes.get(&body.source()?).cloned());
        let changed = body.changed().filter_map(|id| self.state.segment(&body.branch, id).cloned());
        let mut changed = Vec::from_iter(changed);
        self.state.apply(&event, source)?;
        let ended = changed.iter_mut().filter_map(|live| live.marks.take());
        self.superseded.extend(ended.map(|marks| ((number, marks.segment), marks)));
        let head = self.state.branch(&body.branch);
        self.branches.point(&body.branch, number, head.map(|head| head.event));
        if let Some(head) = head {
            self.nodes.entry(head.event).or_insert_with(|| head.clone());
            let touched = changed.into_iter().chain(body.added().map(|record| head.own(record)));
            touched.for_each(|live| _ = self.segments.entry(live.record.id).or_insert(live));
        }
        for action in &body.actions {
            match action {
                Action::CreateTag { name, .. } | Action::DeleteTag { name } => {
                    self.tags.point(name, number, body.target())
                }
                Action::SetKeys(keys) => self.keys.push((number, keys.clone())),
                Action::Create(_) | Action::SetRetention { .. } => {
                    self.retentions.push((number, self.state.retention_seconds()))
                }
                _ => {}
            }
        }
        self.trees.extend(self.state.is_checkpoint_due().then(|| self.state.events().clone()));
        self.events.push(event);
        Ok(())
    }

    /// The earlier event whose snapshot this one draws on, if another window must supply that.
    pub fn lacks_source(&self, body: &Body) -> Option<u64> {
        body.source().filter(|event| *event < self.first && !self.nodes.contains_key(event))
    }

    /// The numbers of its events.
    pub fn range(&self) -> Range<u64> {
        self.first..self.next_event()
    }

    pub fn events(&self) -> &[Arc<Event>] {
        &self.events
    }

    /// One of its events, as is any `event` below.
    pub fn event(&self, number: u64) -> &Arc<Event> {
        &self.events[(number - self.first) as usize]
    }

    pub fn body(&self, event: u64) -> &Body {
        &self.event(event).body
    }

    /// The state after the newest event.
    pub fn state(&self) -> &TableState {
        &self.state
    }

    /// For changes that are no event.
    pub fn state_mut(&mut self) -> &mut TableState {
        &mut self.state
    }

    /// How many events the ledger has so far, which is the number of the next one.
    pub fn next_event(&self) -> u64 {
        self.state.next_event()
    }

    /// The Merkle tree through `event`.
    pub fn tree_through(&self, event: u64) -> CompactRange {
        if event + 1 == self.next_event() {
            return self.state.events().clone();
        }
        let mut tree = self.trees[((event - self.first) / INTERVAL) as usize].clone();
        (tree.leaves().end..=event).for_each(|number| tree.push(self.event(number).hash));
        tree
    }

    pub fn branches(&self) -> &RefLog {
        &self.branches
    }

    /// The head of the branch just after `event`.
    pub fn branch_at(&self, name: &str, event: u64) -> Option<&Arc<SnapshotNode>> {
        self.nodes.get(&self.branches.at(name, event)?)
    }

    pub fn branches_at(&self, event: u64) -> impl Iterator<Item = (&str, &Arc<SnapshotNode>)> {
        self.branches.all_at(event).filter_map(|(name, head)| Some((name, self.nodes.get(&head)?)))
    }

    /// The snapshot that this event made, if a branch has pointed to it meanwhile. One from before
    /// the window is its checkpoint's claim.
    pub fn node(&self, event: u64) -> Option<&Arc<SnapshotNode>> {
        self.nodes.get(&event)
    }

    /// The snapshot that this event made, if it is one of its events and made one.
    pub fn made_by(&self, event: u64) -> Option<&Arc<SnapshotNode>> {
        self.nodes.get(&event).filter(|_| event >= self.first)
    }

    /// The snapshots that its events made, in order.
    pub fn snapshots(&self) -> impl Iterator<Item = &Arc<SnapshotNode>> {
        self.range().filter_map(|event| self.made_by(event))
    }

    /// A segment that one of its events adds, marks or removes, as it was written.
    pub fn segment(&self, id: Id) -> Option<&LiveSegment> {
        self.segments.get(&id)
    }

    /// One that `event` marks or removes, with the marks that it had until then.
    pub fn segment_before(&self, event: u64, id: Id) -> Option<LiveSegment> {
        Some(self.segment(id)?.with_marks(self.superseded.get(&(event, id)).cloned()))
    }

    /// How many rows some replacements of `event` take out, and how many they put in.
    pub fn row_counts(&self, event: u64, replacements: &[Replacement]) -> (u64, u64) {
        Replacement::row_counts(replacements, |id| Some(self.segment_before(event, id)?.rows()))
    }

    pub fn counts(&self, event: u64) -> RowCounts {
        let (body, node) = (self.body(event), self.made_by(event));
        let appended: u64 = body.appended().iter().map(|segment| segment.rows).sum();
        let taken_out = node.and_then(|node| Some(node.parent()?.rows + appended - node.rows));
        body.counts(taken_out.unwrap_or(0))
    }

    pub(super) fn tag_log(&self) -> &RefLog {
        &self.tags
    }

    fn tag_after(&self, before: Option<Tag>, name: &str, event: u64) -> Option<Tag> {
        let changes = self.tags.log(name).iter().take_while(|&&(since, _)| since <= event);
        let changes = changes.map(|&(since, target)| Tag::change(since, target));
        before.into_iter().chain(changes).reduce(Tag::merge)
    }

    /// What is known of the tag just after `event`.
    pub fn tag_at(&self, name: &str, event: u64) -> Result<Option<Tag>, Unloaded> {
        Ok(self.tag_after(self.tags_before.get(name)?, name, event))
    }

    /// The tags that exist just after `event`, each with the event that made its snapshot.
    pub fn tags_at(&self, event: u64) -> Result<BTreeMap<String, u64>, Unloaded> {
        let before = self.tags_before.all()?;
        let names = before.keys().map(|name| &name[..]).chain(self.tags.names());
        let target = |name| self.tag_after(before.get(name).copied(), name, event)?.target();
        Ok(names.filter_map(|name| Some((name.to_owned(), target(name)?))).collect())
    }

    /// In seconds, just after `event`.
    pub fn retention_after(&self, event: u64) -> u64 {
        in_force(&self.retentions, event).map_or(0, |&(_, seconds)| seconds)
    }

    /// The segments whose salts mask the event's digests, in order.
    pub fn masking(&self, event: u64) -> Vec<LiveSegment> {
        let body = self.body(event);
        let Some(node) = self.made_by(event).filter(|_| body.info.has_digests()) else {
            return Vec::new();
        };
        let changed = body.changed().filter_map(|id| self.segment(id).cloned());
        let compared = node.parent().filter(|_| body.info.compared).map(|it| it.segments());
        let mut all = compared.unwrap_or_else(|| changed.collect());
        all.extend(body.added().map(|record| node.own(record)));
        all
    }

    /// The way between two snapshots: those to undo, newest first, and then those to do, each
    /// marked `true`. A side that is `None` lies before the first snapshot. There is no answer if
    /// the way leads through an earlier window.
    pub(super) fn path(
        &self,
        mut from: Option<u64>,
        mut to: Option<u64>,
    ) -> Option<Vec<(&Arc<SnapshotNode>, bool)>> {
        let (mut undone, mut done) = (Vec::new(), Vec::new());
        // A parent is older than its children, so the younger steps back until they meet.
        while from != to {
            let is_done = to > from;
            let (side, steps) =
                if is_done { (&mut to, &mut done) } else { (&mut from, &mut undone) };
            let node = self.made_by((*side)?)?;
            steps.push((node, is_done));
            *side = node.parent().map(|parent| parent.event);
        }
        Some(undone.into_iter().chain(done.into_iter().rev()).collect())
    }

    /// The files that only one end of a path holds, each with whether that is where it leads.
    pub(super) fn difference(&self, path: &[(&Arc<SnapshotNode>, bool)]) -> Vec<(Id, bool)> {
        let (mut counts, mut touched) = (HashMap::<Id, i64>::new(), Vec::new());
        for &(node, is_done) in path {
            let (body, sign) = (self.body(node.event), if is_done { 1 } else { -1 });
            let ended = body.changed().filter_map(|id| self.superseded.get(&(node.event, id)));
            let gone = body.removed().chain(ended.map(|marks| marks.id)).map(|id| (id, -sign));
            for (id, change) in gone.chain(body.added_files().map(|id| (id, sign))) {
                *counts.entry(id).or_default() += change;
                touched.push(id);
            }
        }
        let net = touched.into_iter().filter_map(|id| Some((id, counts.remove(&id)?)));
        net.filter(|&(_, count)| count != 0).map(|(id, count)| (id, count > 0)).collect()
    }

    /// Its events, newest first, as of which `main` can be read in the state `now`.
    pub fn readable_events(&self, now: &TableState) -> impl Iterator<Item = u64> {
        let reads =
            |&event: &u64| self.branches.at(MAIN, event).is_some_and(|it| now.is_readable(it));
        self.range().rev().filter(reads)
    }
}
