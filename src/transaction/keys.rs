//! Keeps a primary key unique, also between racing writers.
//!
//! The commit loop holds the new keys against the very state that the event will follow. A segment
//! that has been cleared isn't read again, so a lost attempt costs only what the winner added.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use ledgerlake_core::digest::Id;
use ledgerlake_core::event::{Body, Replacement, Segment};
use ledgerlake_core::history::LiveSegment;
use ledgerlake_core::schema::TableSchema;
use ledgerlake_core::state::SnapshotNode;

use crate::constraints::{KeyRange, Keys};
use crate::context::TableContext;
use crate::error::Result;
use crate::properties::TableProperties;
use crate::read::whole_scan;
use crate::scan::NumberedRows;

/// What an operation knows of the keys of the rows that it wrote.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum KnownKeys {
    #[default]
    Nothing,
    /// No row that stays has one of them, and its read set sees to it that none comes.
    Disjoint,
    /// They are the keys of the rows that it took out.
    Unchanged,
}

#[derive(Clone, Default)]
pub struct NewKeys {
    pub known: KnownKeys,
    /// The segments whose rows are new or changed. Each has the number of a write whose keys
    /// ascended, if they did.
    segments: HashMap<Id, Option<usize>>,
    /// Those that have none of the new keys.
    cleared: HashSet<Id>,
    are_distinct: bool,
}

impl NewKeys {
    pub(super) fn note_written(&mut self, segments: &[Arc<Segment>], ascends: bool) {
        let write = ascends.then_some(self.segments.len());
        self.segments.extend(segments.iter().map(|segment| (segment.id, write)));
    }

    /// For segments whose keys are unique among themselves and beside those of `base`, some of
    /// which were `rewritten`.
    pub fn checked_against(
        base: &[LiveSegment],
        rewritten: &[Replacement],
        segments: &[Arc<Segment>],
    ) -> Self {
        let rewritten = rewritten.iter().flat_map(|entry| &entry.add);
        let cleared =
            base.iter().map(|live| &live.record).chain(rewritten).map(|it| it.id).collect();
        let mut keys = Self { cleared, ..Self::default() };
        keys.note_written(segments, true);
        keys
    }

    /// After a rollback, a segment may show rows that were hidden.
    pub(super) fn forget_cleared(&mut self) {
        self.cleared.clear();
    }

    /// Refuses `body` after the snapshot `head` if a key would repeat. `stored` ends when all its
    /// segments can be read.
    pub(super) async fn check(
        &mut self,
        (table, body, head): (&TableContext, &Body, Option<&Arc<SnapshotNode>>),
        stored: impl Future<Output = Result<()>> + Clone,
    ) -> Result<()> {
        let new = Vec::from_iter(body.added().filter(|new| self.segments.contains_key(&new.id)));
        let schema = body.schema().or(head.map(|head| &head.schema));
        let properties = body.properties().map(Arc::as_ref).or(head.map(|head| head.properties()));
        let Some((schema, properties)) = schema.zip(properties).filter(|_| !new.is_empty()) else {
            return Ok(());
        };
        let properties = &TableProperties::of(properties, schema)?;
        if self.known == KnownKeys::Unchanged || properties.key.is_empty() {
            return Ok(());
        }
        let keys = Keys { executor: &table.executor(), properties };
        let write = self.segments[&new[0].id];
        self.are_distinct |= write.is_some() && new.iter().all(|it| self.segments[&it.id] == write);
        let new = Vec::from_iter(new.into_iter().map(|record| LiveSegment::new(record, schema)));
        if !self.are_distinct {
            stored.clone().await?;
            keys.check_unique(keys.read(whole_scan(table.files(), schema, new.clone())?)).await?;
            self.are_distinct = true;
        }
        let Some(head) = head.filter(|_| self.known == KnownKeys::Nothing) else {
            return Ok(());
        };
        let old = self.uncleared(body, schema, &table.log().snapshot(head).segments);
        table.log().load_bounds(&old).await;
        let suspects = KeyRange::of(schema, &properties.key, &new)?.overlapping(&old)?;
        if !suspects.is_empty() {
            stored.await?;
            let scan = |segments| whole_scan(table.files(), schema, segments);
            keys.check_disjoint(NumberedRows::of(scan(new)?), scan(suspects)?).await?;
        }
        self.cleared.extend(old.iter().map(|live| live.record.id));
        Ok(())
    }

    /// The rest of the snapshot that `body` makes from these segments, as far as it is still to be read.
    fn uncleared(
        &self,
        body: &Body,
        schema: &Arc<TableSchema>,
        before: &[LiveSegment],
    ) -> Vec<LiveSegment> {
        let removed: HashSet<_> = body.removed().collect();
        let marks: HashMap<_, _> =
            body.marks().iter().map(|marks| (marks.segment, marks)).collect();
        let kept = before.iter().filter(|live| !removed.contains(&live.record.id)).map(|live| {
            marks
                .get(&live.record.id)
                .map_or_else(|| live.clone(), |&it| live.with_marks(Some(it.clone())))
        });
        let moved = body.added().filter(|record| !self.segments.contains_key(&record.id));
        let moved = moved.map(|record| LiveSegment::new(record, schema));
        kept.chain(moved).filter(|live| !self.cleared.contains(&live.record.id)).collect()
    }
}
