//! Segments that an event wrote again.

use std::sync::Arc;

use super::{History, LiveSegment, Window};
use crate::digest::Id;
use crate::event::{Body, Replacement, Rewrite, RowSet, StandIns};
use crate::schema::TableSchema;
use crate::state::SnapshotNode;

/// One segment that an edit wrote again. The rows that it kept are in their old order.
#[derive(Debug)]
pub struct SegmentEdit {
    pub event: u64,
    /// Whether the affected rows were changed in their places, and not taken out.
    pub is_update: bool,
    /// The schema at that event, loosened to hold the old rows too.
    pub schema: Arc<TableSchema>,
    pub old: LiveSegment,
    pub new: Vec<LiveSegment>,
    /// The affected rows of `old`. Empty if they were too scattered to list.
    pub listed: RowSet,
}

impl SegmentEdit {
    /// The same, with its segments as they are [stored](LiveSegment::stored).
    pub fn stored(&self, stand_ins: &StandIns) -> Self {
        Self {
            schema: self.schema.clone(),
            old: self.old.stored(stand_ins),
            new: self.new.iter().map(|live| live.stored(stand_ins)).collect(),
            listed: self.listed.clone(),
            ..*self
        }
    }
}

impl Window {
    /// `None` unless `replacement`, which the event that made `node` has, is such an edit.
    pub fn segment_edit(
        &self,
        node: &SnapshotNode,
        replacement: &Replacement,
    ) -> Option<SegmentEdit> {
        let body = self.body(node.event);
        let rewrite = body.rewrite().filter(|rewrite| rewrite.is_edit())?;
        let ([old], [_, ..]) = (&replacement.remove[..], &replacement.add[..]) else {
            return None;
        };
        let mut schema = node.schema.clone();
        if body.schema().is_some() {
            schema = schema.supertype(&[&node.parent()?.schema]).ok()?.into();
        }
        Some(SegmentEdit {
            event: body.event,
            is_update: matches!(rewrite, Rewrite::Update { .. }),
            schema,
            old: self.segment_before(body.event, *old)?,
            new: replacement
                .add
                .iter()
                .filter_map(|added| self.segment(added.id).cloned())
                .collect(),
            listed: replacement.affected.clone(),
        })
    }

    pub fn keeps_count(&self, event: u64, replacement: &Replacement) -> bool {
        let (removed, added) = self.row_counts(event, std::slice::from_ref(replacement));
        removed == added
    }
}

impl History {
    /// The event and the replacement that made this segment, if that kept all its rows as they were.
    pub fn compacted_into(&self, id: Id) -> Option<(&Body, &Replacement)> {
        let body = self.body(self.tree().added_by(id)?);
        let mut all =
            body.replacements().iter().filter(|_| body.is_compaction() || body.is_salvage());
        Some((body, all.find(|entry| entry.add.iter().any(|segment| segment.id == id))?))
    }
}
