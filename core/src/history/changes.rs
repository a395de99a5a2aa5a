//! Which rows of which files came to `main`, and went from it, at each event.
//!
//! A rollback or a publish is told as the events between its two snapshots, undone up to
//! where their lines part and then done. So a compaction on the way costs nothing.

use std::sync::Arc;

use super::{History, LiveSegment, SegmentEdit};
use crate::digest::{Digest, Id};
use crate::error::{Error, Result};
use crate::event::MAIN;
use crate::schema::TableSchema;
use crate::state::SnapshotIndex;

#[derive(Clone, Debug)]
pub enum Source {
    Whole(LiveSegment),
    /// The rows that an edit affected, as they were.
    Before(Arc<SegmentEdit>),
    /// The same, as an update left them.
    After(Arc<SegmentEdit>),
}

#[derive(Clone, Debug)]
pub struct Part {
    pub comes: bool,
    /// The schema that the rows had. A file may hold columns that were dropped by then.
    pub schema: Arc<TableSchema>,
    pub source: Source,
}

#[derive(Debug)]
pub struct Change {
    pub event: u64,
    pub hash: Digest,
    pub parts: Vec<Part>,
    /// Whether a row that both goes and comes is left out.
    pub is_net: bool,
}

impl Part {
    /// Those that must be read.
    pub fn segments(&self) -> impl Iterator<Item = &LiveSegment> {
        let (old, new) = match &self.source {
            Source::Whole(live) => (Some(live), &[][..]),
            Source::Before(edit) | Source::After(edit) if edit.listed.is_empty() => {
                (Some(&edit.old), &edit.new[..])
            }
            Source::Before(edit) => (Some(&edit.old), &[][..]),
            Source::After(edit) => (None, &edit.new[..]),
        };
        old.into_iter().chain(new)
    }

    /// About how many rows must be read.
    pub fn rows(&self) -> u64 {
        match &self.source {
            Source::Before(edit) | Source::After(edit) if !edit.listed.is_empty() => {
                edit.listed.count()
            }
            _ => self.segments().map(|live| live.record.rows).fold(0, u64::saturating_add),
        }
    }
}

impl History {
    /// The changes from event `first` through `last`, and columns that hold all their rows.
    pub fn changes(&self, first: u64, last: u64) -> Result<(TableSchema, Vec<Change>)> {
        let log = self.branches().log(MAIN);
        let place = |event: u64| log.partition_point(|&(since, _)| since < event);
        let (start, end) = (place(first), place(last + 1));
        let Some(&(_, Some(newest))) = log[..end].last() else {
            return Err(Error::no_such_point(format!("event {last} doesn't exist")));
        };
        let schema = self.schema(newest);
        let mut changes: Vec<Change> = Vec::new();
        for (at, &(event, to)) in log.iter().enumerate().take(end).skip(start) {
            let from = at.checked_sub(1).and_then(|before| log[before].1);
            self.check_no_conversion(event, from, to)?;
            let change = self.change(event, (from, to), schema);
            self.check_change(&change)?;
            changes.extend((!change.parts.is_empty()).then_some(change));
        }
        let parts = changes.iter().flat_map(|change| &change.parts);
        let mut others: Vec<_> = parts.map(|part| &*part.schema).collect();
        others.dedup_by(|a, b| std::ptr::eq(*a, *b));
        Ok((schema.supertype(&others)?, changes))
    }

    /// A column that was converted has its old values under another id, so the rows that go
    /// would have null for it, and no follower could tell which they are.
    fn check_no_conversion(
        &self,
        event: u64,
        from: Option<SnapshotIndex>,
        to: Option<SnapshotIndex>,
    ) -> Result<()> {
        let converted = |(node, _): (SnapshotIndex, bool)| {
            let body = self.body_of(node);
            let (new, old) =
                (body.rewrite().and(body.schema())?, self.schema(self.tree()[node].parent?));
            old.columns().iter().find(|column| new.column(column.id).is_none())
        };
        self.tree().path(from, to).into_iter().find_map(converted).map_or(Ok(()), |column| {
            Err(Error::bad_input(format!(
                "event {event} gave the column {:?} another type and other values, which can't be told as changes; read the table as of that event, and the changes after it",
                column.name
            )))
        })
    }

    /// Refuses a change whose files are reclaimed.
    pub fn check_change(&self, change: &Change) -> Result<()> {
        let files = change.parts.iter().flat_map(Part::segments).map(|live| live.record.id);
        self.check_files(format_args!("the change of event {}", change.event), change.event, files)
    }

    fn change(
        &self,
        event: u64,
        (from, to): (Option<SnapshotIndex>, Option<SnapshotIndex>),
        schema: &TableSchema,
    ) -> Change {
        let (path, hash) = (self.tree().path(from, to), self.events()[event as usize].hash);
        let whole = |comes: bool, live: LiveSegment| {
            let state = if comes { to } else { from }?;
            Some(Part { comes, schema: self.schema(state).clone(), source: Source::Whole(live) })
        };
        // Such a column is back by the end, so all its values go, or come, here.
        if path.iter().any(|&(node, _)| self.drops_any_of(node, schema)) {
            let side = |comes: bool, state: Option<SnapshotIndex>| {
                let segments = state.into_iter().flat_map(|node| self.snapshot(node).segments);
                segments.filter_map(move |live| whole(comes, live))
            };
            return Change {
                event,
                hash,
                parts: side(false, from).chain(side(true, to)).collect(),
                is_net: true,
            };
        }
        let turned = |&(node, is_done): &(SnapshotIndex, bool)| {
            self.parts_of(node)
                .into_iter()
                .map(move |part| Part { comes: part.comes == is_done, ..part })
        };
        let mut parts: Vec<_> = path.iter().flat_map(turned).collect();
        let is_net =
            to.is_none_or(|to| self.tree()[to].event != event) || self.body(event).is_salvage();
        if is_net {
            // The files on the way may be more, or be reclaimed, where those at the ends aren't.
            let ends = self.difference(from, to).into_iter();
            let ends = ends
                .filter_map(|(id, comes)| whole(comes, LiveSegment::of(self.state(), id)?))
                .collect();
            parts = std::cmp::min_by_key(parts, ends, |parts| self.cost(parts));
        }
        Change { event, hash, parts, is_net }
    }

    fn cost(&self, parts: &[Part]) -> (bool, u64) {
        let mut files = parts.iter().flat_map(Part::segments);
        let is_lost = files.any(|live| self.state().reclaimed_by(live.record.id).is_some());
        (is_lost, parts.iter().map(Part::rows).fold(0, u64::saturating_add))
    }

    fn drops_any_of(&self, node: SnapshotIndex, wanted: &TableSchema) -> bool {
        let (old, new) =
            (self.tree()[node].parent.map(|parent| self.schema(parent)), self.schema(node));
        old.filter(|old| !Arc::ptr_eq(old, new)).is_some_and(|old| {
            wanted
                .walk()
                .any(|column| old.column(column.id).is_some() && new.column(column.id).is_none())
        })
    }

    /// What the event that made `node` did to the rows.
    fn parts_of(&self, node: SnapshotIndex) -> Vec<Part> {
        let (body, schema) = (self.body_of(node), self.schema(node));
        let before = self.tree()[node].parent.map_or(schema, |parent| self.schema(parent));
        let part = |comes, source| Part {
            comes,
            schema: if comes { schema } else { before }.clone(),
            source,
        };
        let whole =
            |comes, id: Id| Some(part(comes, Source::Whole(LiveSegment::of(self.state(), id)?)));
        let mut parts = Vec::new();
        for replacement in body.replacements().iter().filter(|_| !body.is_compaction()) {
            if let Some(edit) = self.segment_edit(node, replacement).map(Arc::new) {
                parts.push(part(false, Source::Before(edit.clone())));
                parts.extend(edit.is_update.then(|| part(true, Source::After(edit))));
            } else if !self.keeps_count(replacement) {
                parts.extend(replacement.remove.iter().filter_map(|&id| whole(false, id)));
                parts.extend(replacement.add.iter().filter_map(|new| whole(true, new.id)));
            }
        }
        parts.extend(body.appended().iter().filter_map(|new| whole(true, new.id)));
        parts
    }
}
