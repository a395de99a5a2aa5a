//! A snapshot, as what one event changed in its parent or as a checkpoint lists it.
//!
//! Making one thus costs nothing, and its segments are worked out when they are asked for.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::checkpoint::{LiveSegment, Objects, SegmentList};
use crate::digest::{Digest, Id};
use crate::event::{Event, MAIN, Marks, Properties, Rewrite, Segment};
use crate::schema::{Column, ColumnId, TableSchema};

/// Keeps every sum of row counts far from overflowing.
pub(super) const MAX_TABLE_ROWS: u64 = 1 << 62;

#[derive(Serialize, Deserialize)]
pub struct SnapshotNode {
    /// The hash of the event that made it, and that event's number.
    pub id: Digest,
    pub event: u64,
    pub made_on_main: bool,
    pub rows: u64,
    pub schema: Arc<TableSchema>,
    properties: Option<Arc<Properties>>,
    /// It has either this or an `origin`.
    listing: Option<Box<Listing>>,
    #[serde(skip)]
    origin: Option<Origin>,
}

#[derive(Default, Serialize, Deserialize)]
struct Listing {
    segments: SegmentList,
    /// [`SnapshotNode::input_settings`], each with how many inputs had them.
    inputs: Vec<(Vec<String>, u64)>,
}

struct Origin {
    parent: Option<Arc<SnapshotNode>>,
    event: Arc<Event>,
}

/// A snapshot spelled out: its schema and its segments in order.
#[derive(Debug)]
pub struct Snapshot {
    pub id: Digest,
    pub schema: Arc<TableSchema>,
    pub segments: Vec<LiveSegment>,
}

/// What a line of snapshots did to the list that it started from.
#[derive(Default)]
struct Edits {
    appended: Vec<LiveSegment>,
    /// What stands where each removed segment stood.
    successors: HashMap<Id, Vec<LiveSegment>>,
    /// The newest that each segment got.
    marks: HashMap<Id, Arc<Marks>>,
}

impl Edits {
    fn changed(&self) -> HashSet<Id> {
        self.successors.keys().chain(self.marks.keys()).copied().collect()
    }

    fn apply(&mut self, to: &[LiveSegment]) -> Vec<LiveSegment> {
        let (mut pending, mut done) = (Vec::from_iter(to.iter().rev().cloned()), Vec::new());
        while let Some(live) = pending.pop() {
            match self.successors.remove(&live.record.id) {
                Some(added) => pending.extend(added.into_iter().rev()),
                None => {
                    let marks = self.marks.remove(&live.record.id).or(live.marks);
                    done.push(LiveSegment { marks, ..live })
                }
            }
        }
        done
    }
}

impl SnapshotNode {
    /// For a checked event, which removes or hides so many rows. `None` if it has no schema, which
    /// the rules don't allow.
    pub fn made_by(
        event: &Arc<Event>,
        parent: Option<Arc<Self>>,
        removed_rows: u64,
    ) -> Option<Self> {
        let (body, old) = (&event.body, parent.as_deref());
        let kept = old.map_or(0, |old| old.rows).saturating_sub(removed_rows);
        Some(Self {
            id: event.hash,
            event: body.event,
            made_on_main: body.branch == MAIN,
            rows: kept + body.added().map(|segment| segment.rows).sum::<u64>(),
            schema: body.schema().or(old.map(|old| &old.schema))?.clone(),
            properties: body.properties().or_else(|| old?.properties.as_ref()).cloned(),
            listing: None,
            origin: Some(Origin { parent, event: event.clone() }),
        })
    }

    pub fn properties(&self) -> &Properties {
        static NONE: Properties = Properties::new();
        self.properties.as_deref().unwrap_or(&NONE)
    }

    /// The names of the columns that its event added, dropped or altered, or else `assigned` values.
    pub fn changed_columns(&self, assigned: &[ColumnId]) -> Vec<String> {
        let (new, old) =
            (&self.schema, self.parent().map_or(&self.schema, |parent| &parent.schema));
        if assigned.is_empty() && Arc::ptr_eq(new, old) {
            return Vec::new();
        }
        let assigned: HashSet<_> = assigned.iter().collect();
        let is_changed =
            |now: &&Column| assigned.contains(&now.id) || old.column(now.id) != Some(now);
        let is_dropped = |was: &&Column| new.column(was.id).is_none();
        let changed =
            new.columns().iter().filter(is_changed).chain(old.columns().iter().filter(is_dropped));
        let mut seen = HashSet::new();
        changed
            .filter(|column| seen.insert(&column.name))
            .map(|column| column.name.clone())
            .collect()
    }

    /// The event that made it, unless it comes from a checkpoint.
    pub fn origin(&self) -> Option<&Arc<Event>> {
        self.origin.as_ref().map(|origin| &origin.event)
    }

    /// Likewise. The first snapshot has none either.
    pub fn parent(&self) -> Option<&Arc<Self>> {
        self.origin.as_ref()?.parent.as_ref()
    }

    /// Itself, its parent, and so on to the first snapshot or to one from a checkpoint.
    pub fn ancestry(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |node| node.parent().map(Arc::as_ref))
    }

    /// One of the segments that its own event added.
    pub fn own(&self, record: &Arc<Segment>) -> LiveSegment {
        LiveSegment { added_by: self.event, ..LiveSegment::new(record, &self.schema) }
    }

    fn listing(&self) -> Option<&Listing> {
        self.ancestry().last()?.listing.as_deref()
    }

    /// That of the checkpoint that it comes or grew from.
    pub(super) fn stored_segments(&self) -> Option<&SegmentList> {
        self.listing().map(|listing| &listing.segments)
    }

    /// Whether one that was read from a checkpoint, with its manifests, agrees with itself.
    pub(super) fn adds_up(&self) -> bool {
        let mut segments = self.stored_segments().into_iter().flat_map(SegmentList::iter);
        let rows = segments.try_fold(0_u64, |rows, live| {
            rows.checked_add(live.rows()).filter(|_| live.added_by <= self.event)
        });
        rows == Some(self.rows) && self.rows <= MAX_TABLE_ROWS
    }

    fn edits(&self) -> Edits {
        let mut edits = Edits::default();
        for (node, event) in self.ancestry().filter_map(|node| Some((node, node.origin()?))) {
            edits.appended.extend(event.body.appended().iter().rev().map(|new| node.own(new)));
            for marks in event.body.marks() {
                edits.marks.entry(marks.segment).or_insert_with(|| marks.clone());
            }
            for replacement in event.body.replacements() {
                let mut added = Vec::from_iter(replacement.add.iter().map(|new| node.own(new)));
                let removed = replacement.remove.iter();
                edits.successors.extend(removed.map(|&id| (id, std::mem::take(&mut added))));
            }
        }
        edits.appended.reverse();
        edits
    }

    pub fn segments(&self) -> Vec<LiveSegment> {
        let mut edits = self.edits();
        let stored = self.stored_segments().into_iter().flat_map(SegmentList::iter);
        let all = Vec::from_iter(stored.cloned().chain(std::mem::take(&mut edits.appended)));
        if edits.successors.is_empty() && edits.marks.is_empty() { all } else { edits.apply(&all) }
    }

    pub fn spelled_out(&self) -> Snapshot {
        Snapshot { id: self.id, schema: self.schema.clone(), segments: self.segments() }
    }

    /// How the files that went into it and weren't reverted were read: each list of options and
    /// findings that any of them has, once.
    pub fn input_settings(&self) -> impl Iterator<Item = Vec<String>> + use<> {
        self.inputs().into_iter().map(|(settings, _)| settings)
    }

    fn inputs(&self) -> Vec<(Vec<String>, u64)> {
        let mut counts = BTreeMap::<_, i128>::new();
        let mut count = |inputs: Vec<(Vec<String>, u64)>, sign: i128| {
            inputs.into_iter().for_each(|(settings, it)| {
                *counts.entry(settings).or_default() += sign * i128::from(it)
            })
        };
        self.listing().into_iter().for_each(|listing| count(listing.inputs.clone(), 1));
        for event in self.ancestry().filter_map(Self::origin) {
            count(event.body.info.input_settings(), 1);
            if let Some(Rewrite::Revert { inputs, .. }) = event.body.rewrite() {
                count(inputs.clone(), -1);
            }
        }
        let left = counts.into_iter().filter(|&(_, count)| count > 0);
        left.map(|(settings, count)| (settings, count.try_into().unwrap_or(u64::MAX))).collect()
    }

    /// The same snapshot as a checkpoint lists it.
    pub(super) fn listed(self: &Arc<Self>, objects: &mut Objects) -> Arc<Self> {
        if self.origin.is_none() {
            return self.clone();
        }
        let (mut edits, empty) = (self.edits(), SegmentList::default());
        let (changed, appended) = (edits.changed(), std::mem::take(&mut edits.appended));
        let segments = self.stored_segments().unwrap_or(&empty).changed(
            (!changed.is_empty()).then_some(|id| changed.contains(&id)),
            |segments| edits.apply(segments),
            &appended,
            objects,
        );
        Arc::new(Self {
            schema: self.schema.clone(),
            properties: self.properties.clone(),
            listing: Some(Listing { segments, inputs: self.inputs() }.into()),
            origin: None,
            ..**self
        })
    }
}

/// A line of ancestors can be too long to drop by recursion.
impl Drop for SnapshotNode {
    fn drop(&mut self) {
        let parent = |node: &mut Self| node.origin.take()?.parent;
        let mut next = parent(self);
        while let Some(mut node) = next.and_then(Arc::into_inner) {
            next = parent(&mut node);
        }
    }
}

impl std::fmt::Debug for SnapshotNode {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the snapshot of event {}", self.event)
    }
}
