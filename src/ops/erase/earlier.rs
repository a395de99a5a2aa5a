//! Finds the earlier versions of the rows that an erasure's filter matches. They may have had another
//! name or address.
//!
//! A primary key tells which they are. Without one, rows are followed back by their positions through
//! the events that wrote their segments again.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, lit};
use datafusion::prelude::ident;
use futures::TryStreamExt;
use ledgerlake_core::event::RowSet;
use ledgerlake_core::history::{History, LiveSegment, SegmentEdit};
use ledgerlake_core::schema::{Column, TableSchema};
use ledgerlake_core::state::SnapshotNode;

use super::search::{Found, reader, visit};
use crate::context::TableContext;
use crate::error::Result;
use crate::read::RowReader;
use crate::segment::{Positions, positions_in, runs_of};

/// So many values of a key's column are worth listing in a filter.
const LISTED_VALUES: usize = 1_000;

fn key_at(batch: &RecordBatch, row: usize) -> Option<Vec<ScalarValue>> {
    let value = |values| ScalarValue::try_from_array(values, row).ok().filter(|it| !it.is_null());
    batch.columns().iter().map(|values| value(values)).collect()
}

/// Adds the rows with the same key from the snapshots that those found grew from. Gives how many
/// other rows have such a key.
pub async fn by_key(
    table: &TableContext,
    key: Vec<Column>,
    stored: &[LiveSegment],
    found: &mut Found,
) -> Result<u64> {
    let mut schemas = Vec::from_iter(stored.iter().map(|live| &*live.schema));
    schemas.dedup_by(|a, b| std::ptr::eq(*a, *b));
    let schema = Arc::new(TableSchema::try_from(key)?.supertype(&schemas)?).with_nulls_in(|_| true);
    let mut events_of = HashMap::<_, HashSet<u64>>::new();
    for (live, rows) in stored.iter().filter_map(|live| Some((live, found.get(&live.record.id)?))) {
        let rows = runs_of(rows).collect();
        let mut batches =
            reader(table).read(schema.clone(), std::slice::from_ref(live), Some(&rows));
        while let Some(batch) = batches.try_next().await? {
            for key in (0..batch.num_rows()).filter_map(|row| key_at(&batch, row)) {
                events_of.entry(key).or_default().insert(live.added_by);
            }
        }
    }
    let listed = schema.columns().iter().enumerate().filter_map(|(at, column)| {
        let values: HashSet<_> = events_of.keys().map(|key| key[at].clone()).collect();
        (values.len() <= LISTED_VALUES)
            .then(|| ident(&column.name).in_list(values.into_iter().map(lit).collect(), false))
    });
    let (filter, mut versions) = (listed.reduce(Expr::and).unwrap_or(lit(true)), Vec::new());
    let note = |live: &LiveSegment, position, batch: &RecordBatch, row| {
        let events = key_at(batch, row).and_then(|key| events_of.get(&key));
        versions.extend(events.map(|events| (live.record.id, live.added_by, position, events)));
    };
    visit(table, (schema.clone(), stored), filter, true, note).await?;
    let sort = |history: &History| {
        let mut others = 0;
        for (segment, added_by, position, events) in versions {
            let rows = found.entry(segment).or_default();
            if events
                .iter()
                .any(|&event| event > added_by && history.tree().descends(event, added_by))
            {
                rows.insert(position);
            }
            others += u64::from(!rows.contains(position));
        }
        others
    };
    table.log().history(sort).await
}

/// Segments that an event wrote again.
struct Step {
    old: Vec<LiveSegment>,
    new: Vec<LiveSegment>,
    edit: Option<SegmentEdit>,
    keeps_order: bool,
}

fn steps(history: &History) -> Vec<Step> {
    let updates = |node: &&Arc<SnapshotNode>| history.body(node.event).updates_in_place();
    // After the last update, every copy of a row has the same values.
    let last = history.snapshots().filter(updates).last().map(|node| node.event);
    let mut steps = Vec::new();
    for node in history.snapshots().take_while(|node| Some(node.event) <= last) {
        let body = history.body(node.event);
        for entry in body.replacements().iter().filter(|entry| !entry.add.is_empty()) {
            steps.push(Step {
                old: entry
                    .remove
                    .iter()
                    .filter_map(|&id| history.segment_before(node.event, id))
                    .collect(),
                new: entry.add.iter().map(|record| node.own(record)).collect(),
                edit: history.segment_edit(node, entry),
                keeps_order: body.sorted_by().is_empty() && history.keeps_count(node.event, entry),
            });
        }
    }
    steps
}

/// Adds the rows that those found were made from. They may be in segments that are reclaimed.
pub async fn by_position(table: &TableContext, found: &mut Found) -> Result<()> {
    let reader = reader(table);
    let is_kept = |id| table.log().state(|state| state.reclaimed_by(id).is_none());
    for step in table.log().history(steps).await?.into_iter().rev() {
        let (mut rows, mut first) = (RowSet::default(), 0);
        for live in &step.new {
            let own = found.get(&live.record.id).into_iter().flat_map(runs_of);
            own.for_each(|run| rows.push(first + run.start..first + run.end));
            first += live.record.rows;
        }
        let has_marks = step.old.iter().flat_map(|live| &live.marks).all(|marks| is_kept(marks.id));
        let has_files = step.old.iter().chain(&step.new).all(|live| is_kept(live.record.id));
        let earlier = match &step.edit {
            _ if rows.is_empty() || !has_marks => continue,
            _ if step.keeps_order => rows,
            Some(edit) if has_files || !edit.listed.is_empty() => {
                let taken = positions_in(reader.affected(edit).await?.runs());
                let kept = positions_in(std::iter::once(0..edit.old.rows())) - taken;
                runs_of(&rows.runs().flatten().filter_map(|row| kept.select(row)).collect())
                    .collect()
            }
            None if has_files => by_value(&reader, &step, &rows).await?,
            _ => continue,
        };
        let scan = reader.scan(step.new[0].schema.clone(), &step.old).only(&earlier);
        for live in &scan.segments {
            *found.entry(live.record.id).or_default() |= scan.positions_in(live).await?;
        }
    }
    Ok(())
}

/// The old rows that are equal to these of the new.
async fn by_value(reader: &RowReader, step: &Step, rows: &RowSet) -> Result<RowSet> {
    let schema = Arc::new(step.new[0].schema.unencoded()?);
    let wanted: HashSet<_> =
        reader.hashes(reader.read(schema.clone(), &step.new, Some(rows))).try_collect().await?;
    let (mut old, mut equal, mut position) =
        (reader.hashes(reader.read(schema, &step.old, None)), Positions::new(), 0);
    while let Some(row) = old.try_next().await? {
        equal.extend(wanted.contains(&row).then_some(position));
        position += 1;
    }
    Ok(runs_of(&equal).collect())
}
