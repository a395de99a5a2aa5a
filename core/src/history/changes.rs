//! Which rows of which files came to `main`, and went from it, at each event.
//!
//! A rollback or a publish is told as the events between its two snapshots, undone up to
//! where their lines part and then done. So a compaction on the way costs nothing.

use std::ops::Range;
use std::sync::Arc;

use super::{LiveSegment, SegmentEdit, Window};
use crate::digest::{Digest, Id};
use crate::error::{Error, Result};
use crate::event::MAIN;
use crate::schema::TableSchema;
use crate::state::{SnapshotNode, TableState};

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

impl Change {
    pub fn files(&self) -> impl Iterator<Item = Id> {
        self.parts.iter().flat_map(Part::segments).map(|live| live.record.id)
    }

    /// Columns that hold all the rows of these changes, after which the table has `schema`.
    pub fn columns(all: &[Self], schema: &TableSchema) -> Result<TableSchema> {
        let parts = all.iter().flat_map(|change| &change.parts);
        let mut others: Vec<_> = parts.map(|part| &*part.schema).collect();
        others.dedup_by(|a, b| std::ptr::eq(*a, *b));
        schema.supertype(&others)
    }
}

type Step<'a> = (&'a Arc<SnapshotNode>, bool);

impl Window {
    /// The changes of some of its events, for a feed that ends with `schema`. `now` knows the
    /// files that have been reclaimed since. `None` if they take an earlier window too.
    pub fn changes(
        &self,
        events: Range<u64>,
        schema: &TableSchema,
        now: &TableState,
    ) -> Option<Vec<Result<Change>>> {
        let log = self.branches().log(MAIN);
        let place = |event: u64| log.partition_point(|&(since, _)| since < event);
        let moves = log.iter().enumerate().take(place(events.end)).skip(place(events.start));
        let change = |(at, &(event, to)): (usize, &(u64, _))| {
            let path = self.path(at.checked_sub(1).and_then(|before| log[before].1), to)?;
            Some(
                self.check_no_conversion(event, &path)
                    .map(|()| self.change(event, &path, schema, now)),
            )
        };
        moves.map(change).collect()
    }

    /// A column that was converted has its old values under another id, so the rows that go
    /// would have null for it, and no follower could tell which they are.
    fn check_no_conversion(&self, event: u64, path: &[Step<'_>]) -> Result<()> {
        let converted = |&(node, _): &Step<'_>| {
            let body = self.body(node.event);
            let (new, old) = (body.rewrite().and(body.schema())?, &node.parent()?.schema);
            Some(old.columns().iter().find(|column| new.column(column.id).is_none())?.name.clone())
        };
        path.iter().find_map(converted).map_or(Ok(()), |column| {
            Err(Error::bad_input(format!(
                "event {event} gave the column {column:?} another type and other values, which can't be told as changes; read the table as of that event, and the changes after it"
            )))
        })
    }

    fn change(
        &self,
        event: u64,
        path: &[Step<'_>],
        schema: &TableSchema,
        now: &TableState,
    ) -> Change {
        let from = event.checked_sub(1).and_then(|before| self.branch_at(MAIN, before));
        let (to, hash) = (self.branch_at(MAIN, event), self.event(event).hash);
        let whole = |comes: bool, live: LiveSegment| {
            let state = if comes { to } else { from }?;
            Some(Part { comes, schema: state.schema.clone(), source: Source::Whole(live) })
        };
        // Such a column is back by the end, so all its values go, or come, here.
        if path.iter().any(|&(node, _)| drops_any_of(node, schema)) {
            let side = |comes: bool, state: Option<&Arc<SnapshotNode>>| {
                let segments = state.map(|node| node.segments()).unwrap_or_default();
                segments.into_iter().filter_map(move |live| whole(comes, live))
            };
            return Change {
                event,
                hash,
                parts: side(false, from).chain(side(true, to)).collect(),
                is_net: true,
            };
        }
        let turned = |&(node, is_done): &Step<'_>| {
            self.parts_of(node)
                .into_iter()
                .map(move |part| Part { comes: part.comes == is_done, ..part })
        };
        let mut parts: Vec<_> = path.iter().flat_map(turned).collect();
        let is_net = to.is_none_or(|to| to.event != event) || self.body(event).is_salvage();
        if is_net {
            // The files on the way may be more, or be reclaimed, where those at the ends aren't.
            let ends = self.difference(path).into_iter();
            let ends =
                ends.filter_map(|(id, comes)| whole(comes, self.segment(id)?.clone())).collect();
            parts = std::cmp::min_by_key(parts, ends, |parts| cost(parts, now));
        }
        Change { event, hash, parts, is_net }
    }

    /// What the event that made `node` did to the rows.
    fn parts_of(&self, node: &SnapshotNode) -> Vec<Part> {
        let (body, schema) = (self.body(node.event), &node.schema);
        let before = node.parent().map_or(schema, |parent| &parent.schema);
        let part = |comes, source| Part {
            comes,
            schema: if comes { schema } else { before }.clone(),
            source,
        };
        let whole = |comes, id: Id| Some(part(comes, Source::Whole(self.segment(id)?.clone())));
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

fn cost(parts: &[Part], now: &TableState) -> (bool, u64) {
    let mut files = parts.iter().flat_map(Part::segments);
    let is_lost = files.any(|live| now.reclaimed_by(live.record.id).is_some());
    (is_lost, parts.iter().map(Part::rows).fold(0, u64::saturating_add))
}

fn drops_any_of(node: &SnapshotNode, wanted: &TableSchema) -> bool {
    let (old, new) = (node.parent().map(|parent| &parent.schema), &node.schema);
    old.filter(|old| !Arc::ptr_eq(old, new)).is_some_and(|old| {
        wanted
            .walk()
            .any(|column| old.column(column.id).is_some() && new.column(column.id).is_none())
    })
}
