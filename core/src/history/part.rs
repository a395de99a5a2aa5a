//! Some rows of some files that come to a table, or go from it.

use std::collections::HashMap;
use std::sync::Arc;

use super::{LiveSegment, SegmentEdit};
use crate::digest::Id;
use crate::event::{Marks, RowSet, StandIns};
use crate::schema::TableSchema;
use crate::state::SnapshotNode;

#[derive(Clone, Debug)]
pub enum Source {
    Whole(LiveSegment),
    /// The rows that the segment's own marks leave, and that these others hide.
    Hidden(LiveSegment, Arc<Marks>),
    /// The rows that an edit affected, as they were.
    Before(Arc<SegmentEdit>),
    /// The same, as an update left them.
    After(Arc<SegmentEdit>),
    /// What an erasure left of the rows at these positions. They neither come nor go.
    Erased(LiveSegment, RowSet),
}

#[derive(Clone, Debug)]
pub struct Part {
    pub comes: bool,
    /// The schema that the rows had. A file may hold columns that were dropped by then.
    pub schema: Arc<TableSchema>,
    pub source: Source,
}

impl Part {
    /// All the rows of a snapshot.
    pub fn all_of(node: &SnapshotNode, comes: bool) -> impl Iterator<Item = Self> + use<> {
        let schema = node.schema.clone();
        let part = move |live| Self { comes, schema: schema.clone(), source: Source::Whole(live) };
        node.segments().into_iter().map(part)
    }

    /// What one snapshot holds and the other doesn't, by files and positions. Those that go are first.
    pub fn between(from: &SnapshotNode, to: &SnapshotNode) -> Vec<Self> {
        let (old, new) = (from.segments(), to.segments());
        let only_in = |own: &[LiveSegment], others: &[LiveSegment], node: &SnapshotNode, comes| {
            let others: HashMap<_, _> = others.iter().map(|it| (it.record.id, &it.marks)).collect();
            let source = |live: &LiveSegment| match others.get(&live.record.id) {
                None => Some(Source::Whole(live.clone())),
                Some(&marks) if *marks == live.marks => None,
                Some(&marks) => Some(Source::Hidden(live.clone(), marks.clone()?)),
            };
            let part = |source| Self { comes, schema: node.schema.clone(), source };
            Vec::from_iter(own.iter().filter_map(source).map(part))
        };
        [only_in(&old, &new, from, false), only_in(&new, &old, to, true)].concat()
    }

    /// The same, with its segments as they are [stored](LiveSegment::stored).
    pub fn stored(&self, stand_ins: &StandIns) -> Self {
        let source = match &self.source {
            Source::Whole(live) => Source::Whole(live.stored(stand_ins)),
            Source::Hidden(live, marks) => Source::Hidden(live.stored(stand_ins), marks.clone()),
            Source::Before(edit) => Source::Before(edit.stored(stand_ins).into()),
            Source::After(edit) => Source::After(edit.stored(stand_ins).into()),
            Source::Erased(live, rows) => Source::Erased(live.stored(stand_ins), rows.clone()),
        };
        Self { source, schema: self.schema.clone(), ..*self }
    }

    /// Those that hold its rows.
    pub fn holders(&self) -> &[LiveSegment] {
        match &self.source {
            Source::Whole(live) | Source::Hidden(live, _) | Source::Erased(live, _) => {
                std::slice::from_ref(live)
            }
            Source::Before(edit) => std::slice::from_ref(&edit.old),
            Source::After(edit) => &edit.new,
        }
    }

    /// Those that must be read.
    pub fn segments(&self) -> impl Iterator<Item = &LiveSegment> {
        let compared = match &self.source {
            Source::Before(edit) if edit.listed.is_empty() => &edit.new[..],
            Source::After(edit) if edit.listed.is_empty() => std::slice::from_ref(&edit.old),
            _ => &[],
        };
        self.holders().iter().chain(compared)
    }

    /// Likewise.
    pub fn marks(&self) -> impl Iterator<Item = &Arc<Marks>> {
        let other = if let Source::Hidden(_, marks) = &self.source { Some(marks) } else { None };
        self.segments().filter_map(|live| live.marks.as_ref()).chain(other)
    }

    pub fn files(&self) -> impl Iterator<Item = Id> {
        self.segments().map(|live| live.record.id).chain(self.marks().map(|marks| marks.id))
    }

    /// About how many rows must be read.
    pub fn rows(&self) -> u64 {
        match &self.source {
            Source::Hidden(live, marks) => marks.rows.saturating_sub(live.hidden_rows()),
            Source::Erased(_, rows) => rows.count(),
            Source::Before(edit) | Source::After(edit) if !edit.listed.is_empty() => {
                edit.listed.count()
            }
            _ => self.segments().map(LiveSegment::rows).fold(0, u64::saturating_add),
        }
    }
}
