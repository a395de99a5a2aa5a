//! Making a state into a checkpoint, and a checkpoint into a state.
//!
//! The bytes follow from the events alone. So whoever replays those can tell a false checkpoint
//! without reading it, and can make a lost one again.

use std::sync::Arc;

use super::refs::KeyedEvent;
use super::rules::MAX_TABLE_ROWS;
use super::table_state::{Checkpoint, TableState};
use crate::checkpoint::{INTERVAL, IndexValue, Objects, SegmentList, Timeline, Unloaded};
use crate::digest::Digest;
use crate::error::{Damage, Error, ErrorKind, Result};
use crate::event::{Body, MAIN};
use crate::proof::CompactRange;

/// The root of a checkpoint, whose manifests may be still to load.
pub struct Restoring(TableState);

impl TableState {
    /// Whether the next event names a checkpoint, if it is of format 2.
    pub fn is_checkpoint_due(&self) -> bool {
        self.next_event() > 0 && self.next_event().is_multiple_of(INTERVAL)
    }

    /// For a state of which one is due.
    pub fn checkpoint(&self) -> Result<&Arc<Checkpoint>, Unloaded> {
        if let Some(known) = self.checkpoint.get() {
            return Ok(known);
        }
        let (mut state, mut objects) = (self.without_past(), Objects::default());
        state.tags = self.tags.flushed(&mut objects)?;
        state.idempotency_keys = self.idempotency_keys.flushed(&mut objects)?;
        state.published = self.published.flushed(&mut objects)?;
        Ok(self.complete_checkpoint(state, objects))
    }

    /// Takes the indexes of its next checkpoint on trust, which spares loading their old parts.
    pub fn take_indexes(&self, Restoring(stored): Restoring) {
        let Self { tags, idempotency_keys, published, .. } = stored;
        let state = Self { tags, idempotency_keys, published, ..self.without_past() };
        self.complete_checkpoint(state, Objects::default());
    }

    /// `state` is a copy whose indexes are flushed.
    fn complete_checkpoint(&self, mut state: Self, mut objects: Objects) -> &Arc<Checkpoint> {
        state
            .branches
            .values_mut()
            .for_each(|branch| branch.head = branch.head.listed(&mut objects));
        let time = self.newest().map(|newest| newest.time).unwrap_or_default();
        state.timeline = self.timeline.extended(self.recent.clone(), time, &mut objects);
        // It has nothing that JSON can't hold.
        let root = serde_json::to_vec(&state).unwrap_or_default();
        let made = Checkpoint { digest: Digest::of(&root), root, objects, state: Some(state) };
        self.checkpoint.get_or_init(|| made.into())
    }

    /// Refuses an event that names a false checkpoint, and goes on from a true one.
    pub(super) fn pass_checkpoint(&mut self, body: &Body) -> Result<()> {
        let Some(named) = body.checkpoint else {
            return Ok(());
        };
        let unloaded = |_| Error::new(ErrorKind::Other, "a part of a checkpoint isn't loaded");
        let own = self.checkpoint().map_err(unloaded)?.clone();
        // A newer release may put more into one.
        if own.digest != named && self.check_writable().is_ok() {
            let damage =
                Damage::event(body.event, "names a checkpoint that isn't the table's state");
            return Err(damage.digests(own.digest, named).into());
        }
        if let Some(stored) = &own.state {
            let heads = self.branches.values_mut().zip(stored.branches.values());
            heads.for_each(|(branch, stored)| branch.head = stored.head.clone());
            (self.tags, self.published) = (stored.tags.clone(), stored.published.clone());
            self.idempotency_keys = stored.idempotency_keys.clone();
            self.timeline = stored.timeline.clone();
        }
        self.recent = CompactRange::empty_at(body.event);
        self.table.first_checkpoint.get_or_insert(body.event);
        self.checkpoint.take();
        Ok(())
    }

    /// A copy that knows only what a checkpoint would tell.
    fn without_past(&self) -> Self {
        Self {
            table: self.table.clone(),
            branches: self.branches.clone(),
            tags: self.tags.clone(),
            idempotency_keys: self.idempotency_keys.clone(),
            published: self.published.clone(),
            timeline: self.timeline.clone(),
            recent: self.recent.clone(),
            ..Self::default()
        }
    }

    /// Hands the state on, and leaves what questions about its own time need.
    pub fn hand_on(&mut self) -> Self {
        let left = Self { idempotency_keys: Default::default(), ..self.without_past() };
        std::mem::replace(self, left)
    }

    pub fn forget_lineage(&mut self) {
        self.lineage = None;
    }

    /// The first event that names one.
    pub fn first_checkpoint(&self) -> Option<u64> {
        self.table.first_checkpoint
    }

    /// The windows before the newest checkpoint.
    pub fn timeline(&self) -> &Timeline {
        &self.timeline
    }

    /// Whether `earlier` and then the ranges that follow it in the timeline make up its events.
    pub fn continues(&self, earlier: &CompactRange, later: &[CompactRange]) -> bool {
        earlier.joined(later.iter().chain([&self.recent])).as_ref() == Some(self.events())
    }

    /// The paths of the parts that hold its idempotency keys.
    pub fn key_paths(&self) -> Result<Vec<String>, Unloaded> {
        self.idempotency_keys.paths()
    }

    pub fn is_key_path(path: &str) -> bool {
        path.split('/').nth(1) == Some(KeyedEvent::FOLDER)
    }

    fn segment_lists(&self) -> impl Iterator<Item = &SegmentList> + Clone {
        self.branches().filter_map(|(_, head)| head.stored_segments())
    }
}

impl Restoring {
    /// `None` unless `root` is what the event names, and is the root of a checkpoint.
    pub fn parse(body: &Body, root: &[u8]) -> Option<Self> {
        let digest = body.checkpoint.filter(|&named| named == Digest::of(root))?;
        let mut state: TableState = serde_json::from_slice(root).ok()?;
        let read =
            Checkpoint { digest, root: Vec::new(), objects: Objects::default(), state: None };
        state.checkpoint = Arc::new(read).into();
        state.recent = CompactRange::empty_at(body.event);
        let is_in_place = state.events().leaves() == (0..body.event)
            && state.newest().map(|newest| newest.event) == body.event.checked_sub(1)
            && state.keys_set_by() < Some(body.event);
        (is_in_place && state.branch(MAIN).is_some()).then_some(Self(state))
    }

    /// Takes the manifests that `known` has, and asks for the others.
    pub fn load(&self, known: &TableState) -> Result<(), Unloaded> {
        SegmentList::share_manifests(self.0.segment_lists(), known.segment_lists())
    }

    /// Once it is loaded. `None` if its numbers don't fit together.
    pub fn finish(self) -> Option<TableState> {
        let next = self.0.next_event();
        let is_sound = self.0.branches().all(|(_, head)| {
            let mut segments = head.stored_segments().into_iter().flat_map(SegmentList::iter);
            let rows = segments.try_fold(0_u64, |rows, live| {
                rows.checked_add(live.record.rows).filter(|_| live.added_by <= head.event)
            });
            rows == Some(head.rows) && head.rows <= MAX_TABLE_ROWS && head.event < next
        });
        is_sound.then_some(self.0)
    }
}
