//! A window that has every event.

use std::ops::Deref;
use std::sync::Arc;

use super::{LiveSegment, RefLog, Window};
use crate::checkpoint::Objects;
use crate::digest::Id;
use crate::error::Result;
use crate::event::{Event, Marks, Segment};
use crate::state::{Lineage, SnapshotNode, SnapshotTree, StoredSnapshot, TableState};

/// A checked run of events from event 0 on.
pub struct History(Window);

impl Default for History {
    fn default() -> Self {
        Self(Window::after(TableState::new()))
    }
}

impl Deref for History {
    type Target = Window;

    fn deref(&self) -> &Window {
        &self.0
    }
}

impl From<History> for Window {
    fn from(history: History) -> Self {
        history.0
    }
}

impl History {
    /// Adds the next event, if it links to the newest and keeps the rules.
    pub fn push(&mut self, event: Arc<Event>) -> Result<()> {
        self.0.push(event, None)
    }

    pub fn lineage(&self) -> &Lineage {
        self.state().lineage().expect("a state that began before event 0 has its lineage")
    }

    pub fn tree(&self) -> &SnapshotTree {
        &self.lineage().tree
    }

    pub fn tags(&self) -> &RefLog {
        self.tag_log()
    }

    /// Every segment that some snapshot has held, in the order added.
    pub fn segments(&self) -> impl Iterator<Item = &Arc<Segment>> {
        self.events().iter().flat_map(|event| event.body.added())
    }

    /// Those that aren't reclaimed, as they are stored.
    pub fn stored_segments(&self) -> impl Iterator<Item = LiveSegment> {
        let kept = self.segments().filter(|it| self.state().reclaimed_by(it.id).is_none());
        kept.filter_map(|record| self.stored_segment(record.id))
    }

    /// Without any marks.
    pub fn stored_segment(&self, id: Id) -> Option<LiveSegment> {
        Some(self.segment(id)?.stored(self.state().stand_ins()))
    }

    /// Every file of deletion marks, in the order added.
    pub fn marks(&self) -> impl Iterator<Item = &Arc<Marks>> {
        self.events().iter().flat_map(|event| event.body.marks())
    }

    /// The snapshots after `ancestor` that `head` grew through, ending with itself.
    pub fn line(&self, ancestor: u64, head: u64) -> impl Iterator<Item = &Arc<SnapshotNode>> {
        self.path(Some(ancestor), Some(head)).into_iter().flatten().map(|(node, _)| node)
    }

    /// What the checkpoints and the snapshots that its events name are stored as, in order.
    pub fn stored_objects(&self, mut take: impl FnMut(&Objects)) -> Result<()> {
        let mut state = TableState::new();
        self.events().iter().try_for_each(|event| {
            let body = &event.body;
            let source = body.source().and_then(|source| self.made_by(source));
            body.checkpoint
                .and_then(|_| state.checkpoint().ok())
                .into_iter()
                .for_each(|it| take(&it.objects));
            body.snapshot
                .and(source)
                .into_iter()
                .for_each(|node| take(&StoredSnapshot::of(node).1));
            state.apply(event, source.cloned())
        })
    }
}
