//! What a writer asks of the state to make the next event.

use std::sync::Arc;

use super::{SnapshotNode, StoredSnapshot, TableState};
use crate::checkpoint::{LiveSegment, Unloaded};
use crate::event::{Action, Body, Rewrite};

impl TableState {
    /// Whether it knows too little of the past to check this event, whose segments' ids are new.
    pub fn lacks_lineage_for(&self, body: &Body) -> bool {
        let has_rolled_back =
            |name| self.branches.get(name).and_then(|it| it.fork).is_some_and(|it| it.rolled_back);
        self.lineage().is_none()
            && body.actions.iter().any(|action| match action {
                Action::Reclaim { .. }
                | Action::Erase(_)
                | Action::Replace(Rewrite::Revert { .. }, _) => true,
                Action::Publish { name, .. } => has_rolled_back(name),
                _ => false,
            })
    }

    /// Asks for the parts that it takes to place and check this event.
    pub fn load_for(&self, body: &Body) -> Result<(), Unloaded> {
        let mut unloaded = Unloaded::default();
        body.info.idempotency.iter().for_each(|it| _ = unloaded.note(self.event_with_key(&it.key)));
        body.name().iter().for_each(|name| _ = unloaded.note(self.tags.get(name)));
        if self.is_checkpoint_due() {
            unloaded.note(self.checkpoint());
        }
        unloaded.or(())
    }

    /// The old segments whose salts mask the next event's digests, before those that it adds.
    pub fn masking(&self, next: &Body) -> Vec<LiveSegment> {
        let Some(head) = self.branch(&next.branch).filter(|_| next.info.has_digests()) else {
            return Vec::new();
        };
        let changed = next.changed().filter_map(|id| self.segment(&next.branch, id).cloned());
        let old = if next.info.compared { head.segments() } else { changed.collect() };
        old.iter().map(|live| live.stored(self.stand_ins())).collect()
    }

    /// Fills in what the next event must say of those before it. `source` is as for
    /// [`apply`](Self::apply).
    pub fn place(&self, body: &mut Body, source: Option<&Arc<SnapshotNode>>) {
        body.event = self.next_event();
        body.prev = self.newest().map(|newest| newest.hash);
        body.tree = self.events().root();
        body.snapshot =
            source.filter(|_| body.reaches_back()).map(|node| StoredSnapshot::of(node).0);
        let checkpoint = self.is_checkpoint_due().then(|| self.checkpoint().ok()).flatten();
        body.checkpoint = checkpoint.map(|checkpoint| checkpoint.digest);
        if let ([Action::Reclaim { segments, snapshots, .. }], Some(lineage)) =
            (&mut body.actions[..], self.lineage())
        {
            *snapshots = lineage.runs_lost_with(segments, self.next_event());
        }
    }
}
