//! Making a state into a checkpoint, and a checkpoint into a state.
//!
//! The bytes follow from the events alone. So whoever replays those can tell a false checkpoint
//! without reading it, and can make a lost one again.

use std::sync::Arc;

use super::SnapshotNode;
use super::refs::KeyedEvent;
use super::table_state::{Checkpoint, TableState};
use crate::checkpoint::{
    Content, INTERVAL, Index, IndexValue, Objects, Part, SegmentList, Timeline, Unloaded, root_path,
};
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
        self.checkpoint_with(|objects| self.idempotency_keys.flushed(objects))
    }

    /// The same, but with its idempotency keys taken on trust, since their old parts may be gone.
    pub fn checkpoint_with_keys_of(
        &self,
        stored: &Restoring,
    ) -> Result<&Arc<Checkpoint>, Unloaded> {
        self.checkpoint_with(|_| Ok(stored.0.idempotency_keys.clone()))
    }

    fn checkpoint_with(
        &self,
        keys: impl FnOnce(&mut Objects) -> Result<Index<KeyedEvent>, Unloaded>,
    ) -> Result<&Arc<Checkpoint>, Unloaded> {
        if let Some(known) = self.checkpoint.get() {
            return Ok(known);
        }
        let (mut state, mut objects) = (self.without_past(), Objects::default());
        state.idempotency_keys = keys(&mut objects)?;
        state.tags = self.tags.flushed(&mut objects)?;
        state.published = self.published.flushed(&mut objects)?;
        state
            .branches
            .values_mut()
            .for_each(|branch| branch.head = branch.head.listed(&mut objects));
        let time = self.newest().map(|newest| newest.time).unwrap_or_default();
        state.timeline = self.timeline.extended(self.recent.clone(), time, &mut objects);
        // It has nothing that JSON can't hold.
        let root = serde_json::to_vec(&state).unwrap_or_default();
        let digest = Digest::of(&root);
        objects.written.insert(root_path(self.next_event()), root);
        Ok(self
            .checkpoint
            .get_or_init(|| Checkpoint { digest, objects, state: Some(state) }.into()))
    }

    /// Whether the root of a checkpoint, which is unchecked, says that this snapshot can't be read.
    pub fn root_has_lost(root: &[u8], snapshot: u64) -> bool {
        serde_json::from_slice(root).is_ok_and(|state: Self| !state.is_readable(snapshot))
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
        let read = Checkpoint { digest, objects: Objects::default(), state: None };
        state.checkpoint = Arc::new(read).into();
        state.recent = CompactRange::empty_at(body.event);
        let is_in_place = state.events().leaves() == (0..body.event)
            && state.newest().map(|newest| newest.event) == body.event.checked_sub(1)
            && state.stand_ins().iter().all(|(_, stand_in)| stand_in.check_alone().is_ok())
            && state.keys_set_by() < Some(body.event)
            && state.keys().is_empty() == state.keys_set_by().is_none();
        (is_in_place && state.branch(MAIN).is_some()).then_some(Self(state))
    }

    /// Takes the manifests that `known` has, and asks for the others.
    pub fn load(&self, known: &TableState) -> Result<(), Unloaded> {
        SegmentList::share_manifests(self.0.segment_lists(), known.segment_lists())
    }

    /// Once it is loaded. `None` if its numbers don't fit together.
    pub fn finish(self) -> Option<TableState> {
        let next = self.0.next_event();
        let is_sound = self.0.branches().all(|(_, head)| head.event < next && head.adds_up());
        is_sound.then_some(self.0)
    }
}

/// A snapshot as a part of its own, for an event whose target lies before its window. Readers
/// would otherwise need that window, and any that its events reach back to.
pub struct StoredSnapshot(Arc<Part<Arc<SnapshotNode>>>);

impl Content for Arc<SnapshotNode> {
    const FOLDER: &str = "snapshots";
}

impl StoredSnapshot {
    /// Its digest, and what there is to store.
    pub fn of(node: &Arc<SnapshotNode>) -> (Digest, Objects) {
        let mut objects = Objects::default();
        (Part::new(node.listed(&mut objects), &mut objects).digest, objects)
    }

    pub fn named(digest: Digest) -> Self {
        Self(Part::named(digest))
    }

    /// Takes the manifests that `known` has, and asks for the rest. `None` if its numbers don't fit together.
    pub fn load(&self, known: &TableState) -> Result<Option<Arc<SnapshotNode>>, Unloaded> {
        let node = self.0.get()?;
        SegmentList::share_manifests(node.stored_segments().into_iter(), known.segment_lists())?;
        Ok(node.adds_up().then(|| node.clone()))
    }
}
