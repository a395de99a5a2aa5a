//! Segments that an event wrote again.

use std::sync::Arc;

use super::{History, LiveSegment, Window};
use crate::digest::Id;
use crate::event::{Replacement, Rewrite, RowSet};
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
        let as_written = |id| self.segment(id).cloned();
        Some(SegmentEdit {
            event: body.event,
            is_update: matches!(rewrite, Rewrite::Update { .. }),
            schema,
            old: as_written(*old)?,
            new: replacement.add.iter().filter_map(|added| as_written(added.id)).collect(),
            listed: replacement.affected.clone(),
        })
    }

    pub fn keeps_count(&self, replacement: &Replacement) -> bool {
        let (removed, added) = self.row_counts(std::slice::from_ref(replacement));
        removed == added
    }
}

impl History {
    /// The replacement that made this segment, if it kept all its rows as they were.
    pub fn compacted_into(&self, id: Id) -> Option<&Replacement> {
        let body = self.body(self.tree().added_by(id)?);
        let mut all =
            body.replacements().iter().filter(|_| body.is_compaction() || body.is_salvage());
        all.find(|replacement| replacement.add.iter().any(|segment| segment.id == id))
    }
}
