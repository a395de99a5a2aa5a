//! Which rows of which files came to `main`, and went from it, at each event.
//!
//! A rollback or a publish is told as the events between its two snapshots, undone up to
//! where their lines part and then done. So a compaction on the way costs nothing.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::{LiveSegment, Part, Source, Window};
use crate::digest::{Digest, Id};
use crate::error::{Error, Result};
use crate::event::{MAIN, RowSet, Time};
use crate::schema::TableSchema;
use crate::state::{SnapshotNode, TableState};

#[derive(Debug)]
pub struct Change {
    pub event: u64,
    pub hash: Digest,
    pub time: Time,
    pub parts: Vec<Part>,
    /// Whether a row that both goes and comes is left out.
    pub is_net: bool,
    /// Whether the event is an erasure, which is told even if it left `main` as it was.
    pub erases: bool,
}

impl Change {
    pub fn files(&self) -> impl Iterator<Item = Id> {
        self.parts.iter().flat_map(Part::files)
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
    /// files that have been reclaimed since, if others may be read instead, in another order.
    /// `None` if they take an earlier window too.
    pub fn changes(
        &self,
        events: Range<u64>,
        schema: &TableSchema,
        now: Option<&TableState>,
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
            let (new, old) =
                (body.schema().filter(|_| body.updates_in_place())?, &node.parent()?.schema);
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
        now: Option<&TableState>,
    ) -> Change {
        let from = event.checked_sub(1).and_then(|before| self.branch_at(MAIN, before));
        let (to, hash) = (self.branch_at(MAIN, event), self.event(event).hash);
        let time = self.body(event).time;
        // Such a column is back by the end, so all its values go, or come, here.
        if path.iter().any(|&(node, _)| drops_any_of(node, schema)) {
            let sides = [(from, false), (to, true)].into_iter();
            let parts = sides.filter_map(|(node, comes)| Some(Part::all_of(node?, comes)));
            let parts = parts.flatten().collect();
            return Change { event, hash, time, parts, is_net: true, erases: false };
        }
        let turned = |&(node, is_done): &Step<'_>| {
            self.parts_of(node)
                .into_iter()
                .map(move |part| Part { comes: part.comes == is_done, ..part })
        };
        let mut parts: Vec<_> = path.iter().flat_map(turned).collect();
        let is_net = to.is_none_or(|to| to.event != event) || self.body(event).is_salvage();
        if let Some((from, to)) = from.zip(to).filter(|_| is_net) {
            // The files on the way may be more, or be reclaimed, where those at the ends aren't.
            parts = std::cmp::min_by_key(parts, Part::between(from, to), |parts| cost(parts, now));
        }
        // Another format writes a whole file again for one row, or to compact it.
        let is_net = is_net || self.body(event).info.source.is_some();
        let erased: HashMap<_, _> =
            self.body(event).erasures().iter().map(|it| (it.segment, &it.rows)).collect();
        if let Some(from) = from.filter(|_| !erased.is_empty()) {
            let left = |live: LiveSegment| {
                let rows = RowSet::clone(erased.get(&live.record.id)?);
                Some(Part {
                    comes: false,
                    schema: from.schema.clone(),
                    source: Source::Erased(live, rows),
                })
            };
            parts.extend(from.segments().into_iter().filter_map(left));
        }
        Change { event, hash, time, parts, is_net, erases: !erased.is_empty() }
    }

    /// What the event that made `node` did to the rows.
    pub fn parts_of(&self, node: &SnapshotNode) -> Vec<Part> {
        let (body, schema) = (self.body(node.event), &node.schema);
        let before = node.parent().map_or(schema, |parent| &parent.schema);
        let part = |comes, source| Part {
            comes,
            schema: if comes { schema } else { before }.clone(),
            source,
        };
        let was = |id| self.segment_before(node.event, id);
        let goes = |&id: &Id| Some(part(false, Source::Whole(was(id)?)));
        let comes = |new| part(true, Source::Whole(node.own(new)));
        let mut parts = Vec::new();
        for replacement in body.replacements().iter().filter(|_| !body.is_compaction()) {
            if let Some(edit) = self.segment_edit(node, replacement).map(Arc::new) {
                parts.push(part(false, Source::Before(edit.clone())));
                parts.extend(edit.is_update.then(|| part(true, Source::After(edit))));
            } else if !self.keeps_count(node.event, replacement) {
                parts.extend(replacement.remove.iter().filter_map(goes));
                parts.extend(replacement.add.iter().map(comes));
            }
        }
        for marks in body.marks() {
            parts.extend(
                was(marks.segment).map(|it| part(false, Source::Hidden(it, marks.clone()))),
            );
        }
        parts.extend(body.appended().iter().map(comes));
        parts
    }
}

fn cost(parts: &[Part], now: Option<&TableState>) -> (bool, u64) {
    let is_lost = parts
        .iter()
        .flat_map(Part::files)
        .any(|id| now.and_then(|now| now.reclaimed_by(id)).is_some());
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
