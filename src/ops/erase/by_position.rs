//! Links the versions of a row through the events that wrote it again: by its position where they kept
//! the order, and else by the values that they didn't change.

use std::collections::HashMap;
use std::sync::Arc;

use futures::TryStreamExt;
use ledgerlake_core::history::{History, LiveSegment, Part, SegmentEdit};
use ledgerlake_core::schema::{Column, TableSchema};
use ledgerlake_core::state::SnapshotNode;

use super::search::{Found, reader};
use crate::context::TableContext;
use crate::error::Result;
use crate::read::{RowHash, RowReader};
use crate::scan::Scan;
use crate::segment::{Positions, positions_in, runs_of};

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Back,
    Forward,
}

impl Direction {
    /// `items` are oldest first.
    pub fn along<T>(self, mut items: Vec<T>) -> impl Iterator<Item = T> {
        if self == Self::Back {
            items.reverse();
        }
        items.into_iter()
    }

    /// From an old side and a new one, where to come from and where to go.
    pub fn turned<T>(self, [old, new]: [T; 2]) -> [T; 2] {
        if self == Self::Back { [new, old] } else { [old, new] }
    }
}

/// Rows in order, by their positions in each file.
type Side = Vec<(LiveSegment, Positions)>;

enum Link {
    InOrder,
    /// The same, but for the rows that this took out.
    Without(SegmentEdit),
    /// They are equal in these columns.
    Sorted(Arc<TableSchema>),
    /// Some of the new rows are updates of some that went, and equal to those in the `kept` columns.
    Moved {
        went: Vec<Part>,
        kept: Vec<Column>,
    },
}

/// Segments that an event made from others.
struct Step {
    event: u64,
    /// The old, and the new.
    sides: [Vec<LiveSegment>; 2],
    link: Link,
}

pub struct Steps {
    reader: RowReader,
    steps: Vec<Step>,
    /// The events through which a row couldn't be followed back.
    pub lost_at: Vec<u64>,
}

/// Those that can still be followed, in order.
fn steps_of(history: &History, node: &SnapshotNode, is_moved: bool) -> Vec<Step> {
    let (event, body) = (node.event, history.body(node.event));
    let is_kept = |id| history.state().reclaimed_by(id).is_none();
    let before = |id| history.segment_before(event, id);
    let mut steps = Vec::new();
    for entry in body.replacements().iter().filter(|entry| !entry.add.is_empty()) {
        let old = Vec::from_iter(entry.remove.iter().copied().filter_map(before));
        let new = Vec::from_iter(entry.add.iter().map(|record| node.own(record)));
        let has_files = old.iter().chain(&new).all(|live| is_kept(live.record.id));
        let link = match history.segment_edit(node, entry) {
            _ if !old.iter().flat_map(|live| &live.marks).all(|it| is_kept(it.id)) => None,
            _ if body.sorted_by().is_empty() && history.keeps_count(event, entry) => {
                Some(Link::InOrder)
            }
            Some(edit) => (has_files || !edit.listed.is_empty()).then_some(Link::Without(edit)),
            None => has_files.then(|| Link::Sorted(node.schema.clone())),
        };
        steps.extend(link.map(|link| Step { event, sides: [old, new], link }));
    }
    if let Some(parent) = node.parent().filter(|_| is_moved && !body.appended().is_empty()) {
        let went = Vec::from_iter(history.parts_of(node).into_iter().filter(|part| !part.comes));
        let old = Vec::from_iter(went.iter().flat_map(Part::holders).cloned());
        let new = Vec::from_iter(body.appended().iter().map(|record| node.own(record)));
        let is_same = |it: &&Column| {
            !body.info.columns.contains(&it.id) && parent.schema.column(it.id).is_some()
        };
        let kept = node.schema.columns().iter().filter(is_same).cloned().collect();
        if went.iter().flat_map(Part::files).chain(new.iter().map(|it| it.record.id)).all(is_kept) {
            steps.push(Step { event, sides: [old, new], link: Link::Moved { went, kept } });
        }
    }
    steps
}

impl Steps {
    /// An update that leaves the `key` alone needn't be followed here.
    pub async fn new(table: &TableContext, key: &[Column]) -> Result<Self> {
        let all = |history: &History| {
            let updates = |node: &SnapshotNode| history.body(node.event).counts(0).updated > 0;
            let is_moved = |node: &SnapshotNode| {
                let assigned = &history.body(node.event).info.columns;
                let keeps_key = !key.is_empty() && !key.iter().any(|it| assigned.contains(&it.id));
                updates(node) && !assigned.is_empty() && !keeps_key
            };
            // Without an update, every copy of a row has the same values, and has been found.
            let has_updates = history.snapshots().any(|node| updates(node));
            let nodes = history.snapshots().filter(|_| has_updates);
            nodes.flat_map(|node| steps_of(history, node, is_moved(node))).collect()
        };
        Ok(Self {
            reader: reader(table),
            steps: table.log().history(all).await?,
            lost_at: Vec::new(),
        })
    }

    /// Adds all that leads on from `rows` in one direction, but not through the rows in `stop`. They may
    /// be in segments that are reclaimed.
    pub async fn follow(&mut self, rows: &mut Found, to: Direction, stop: &Found) -> Result<()> {
        for step in to.along(self.steps.iter().collect()) {
            let [from, _] = to.turned(step.sides.each_ref());
            if !from.iter().any(|live| rows.contains_key(&live.record.id)) {
                continue;
            }
            let [from, next] = to.turned(step.rows(&self.reader).await?);
            let ours = chosen(&from, rows);
            let linked = match &step.link {
                _ if ours.is_empty() => continue,
                Link::InOrder | Link::Without(_) => ours,
                Link::Sorted(schema) => {
                    let [from, next] =
                        hashes(&self.reader, schema.columns(), [&from, &next]).await?;
                    equal(&from, &ours, &next, false).0
                }
                Link::Moved { kept, .. } => {
                    let [from, next] = hashes(&self.reader, kept, [&from, &next]).await?;
                    let (linked, is_unclear) = equal(&from, &ours, &next, true);
                    self.lost_at
                        .extend((is_unclear && to == Direction::Back).then_some(step.event));
                    linked
                }
            };
            let mut first = 0;
            for (live, all) in &next {
                let own = positions_in(std::iter::once(first..first + all.len())) & &linked;
                let mut own =
                    Positions::from_iter(own.iter().filter_map(|it| all.select(it - first)));
                stop.get(&live.record.id).into_iter().for_each(|stop| own -= stop);
                if !own.is_empty() {
                    *rows.entry(live.record.id).or_default() |= own;
                }
                first += all.len();
            }
        }
        Ok(())
    }
}

async fn side_of(scan: Scan) -> Result<Side> {
    let mut side = Side::new();
    for live in &scan.segments {
        side.push((live.with_marks(None), scan.positions_in(live).await?));
    }
    Ok(side)
}

impl Step {
    /// The old rows and the new that may be linked.
    async fn rows(&self, reader: &RowReader) -> Result<[Side; 2]> {
        let [old, new] =
            self.sides.each_ref().map(|it| reader.scan(self.sides[1][0].schema.clone(), it));
        let old = match &self.link {
            Link::InOrder | Link::Sorted(_) => side_of(old).await?,
            Link::Without(edit) => {
                let taken = positions_in(reader.affected(edit).await?.runs());
                let kept = positions_in(std::iter::once(0..edit.old.rows())) - taken;
                side_of(old.only(&runs_of(&kept).collect())).await?
            }
            Link::Moved { went, .. } => {
                let mut side = Side::new();
                for part in went {
                    side.extend(side_of(reader.scan_of(part).await?).await?);
                }
                side
            }
        };
        Ok([old, side_of(new).await?])
    }
}

/// Where those of the side's rows that are among `rows` stand in it.
fn chosen(side: &Side, rows: &Found) -> Positions {
    let (mut places, mut first) = (Positions::new(), 0);
    for (live, all) in side {
        let own = rows.get(&live.record.id).map(|rows| rows & all).unwrap_or_default();
        places.extend(own.iter().map(|row| first + all.rank(row) - 1));
        first += all.len();
    }
    places
}

async fn hashes(
    reader: &RowReader,
    columns: &[Column],
    sides: [&Side; 2],
) -> Result<[Vec<RowHash>; 2]> {
    let mut hashes = [Vec::new(), Vec::new()];
    for (side, hashes) in sides.into_iter().zip(&mut hashes) {
        for (live, rows) in side {
            if columns.is_empty() {
                hashes.extend(rows.iter().map(|_| RowHash::default()));
                continue;
            }
            let schema = Arc::new(TableSchema::try_from(columns.to_vec())?.unencoded()?);
            let (schema, rows) = (schema.with_nulls_in(|_| true), runs_of(rows).collect());
            let own = reader.hashes(reader.read(schema, std::slice::from_ref(live), Some(&rows)));
            hashes.extend(own.try_collect::<Vec<_>>().await?);
        }
    }
    Ok(hashes)
}

/// The places in `next` of the rows that are equal to `ours` in `from`. If they must be `unique`, one is
/// left out where someone else's is equal too, and the flag is set.
fn equal(from: &[RowHash], ours: &Positions, next: &[RowHash], unique: bool) -> (Positions, bool) {
    let mut wanted = HashMap::<_, (u64, Positions)>::new();
    ours.iter()
        .filter_map(|at| from.get(at as usize))
        .for_each(|it| wanted.entry(it).or_default().0 += 1);
    for (at, row) in (0..).zip(next) {
        wanted.get_mut(row).map(|(_, places)| places.insert(at));
    }
    let (mut linked, mut is_unclear) = (Positions::new(), false);
    for (count, places) in wanted.into_values() {
        match unique && places.len() > count {
            true => is_unclear = true,
            false => linked |= places,
        }
    }
    (linked, is_unclear)
}
