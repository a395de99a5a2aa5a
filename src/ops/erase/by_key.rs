//! Links the versions of a row by its primary key.
//!
//! A key may go to someone else after a delete. So a version comes from the one with its key that its
//! own event took out, and from none if there was none.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, lit};
use datafusion::prelude::ident;
use futures::TryStreamExt;
use ledgerlake_core::digest::Id;
use ledgerlake_core::history::{History, LiveSegment};
use ledgerlake_core::schema::{Column, TableSchema};

use super::by_position::Direction;
use super::search::{Found, reader, visit};
use crate::context::TableContext;
use crate::error::Result;
use crate::segment::runs_of;

/// So many values of a key's column are worth listing in a filter.
const LISTED_VALUES: usize = 1_000;

/// A segment, and a position in its file.
type Row = (Id, u64);

#[derive(Clone, Copy)]
struct Version {
    row: Row,
    added_by: u64,
}

/// All stored rows that have some keys, oldest first, each with the one that it came from.
pub struct KeyLinks(Vec<(Row, Option<Row>)>);

/// The segments that an event removed or marked, each as it was before, and after if it stayed.
type Changed = HashMap<Id, (LiveSegment, Option<LiveSegment>)>;

fn key_at(batch: &RecordBatch, row: usize) -> Option<Vec<ScalarValue>> {
    let value = |values| ScalarValue::try_from_array(values, row).ok().filter(|it| !it.is_null());
    batch.columns().iter().map(|values| value(values)).collect()
}

/// For each key of these `rows`, its versions.
async fn versions(
    table: &TableContext,
    key: &[Column],
    stored: &[LiveSegment],
    rows: &Found,
) -> Result<Vec<Vec<Version>>> {
    let mut schemas = Vec::from_iter(stored.iter().map(|live| &*live.schema));
    schemas.dedup_by(|a, b| std::ptr::eq(*a, *b));
    let schema = TableSchema::try_from(key.to_vec())?.supertype(&schemas)?;
    let (schema, mut by_key) = (Arc::new(schema).with_nulls_in(|_| true), HashMap::new());
    for (live, rows) in stored.iter().filter_map(|live| Some((live, rows.get(&live.record.id)?))) {
        let (own, rows) = (std::slice::from_ref(live), runs_of(rows).collect());
        let mut batches = reader(table).read(schema.clone(), own, Some(&rows));
        while let Some(batch) = batches.try_next().await? {
            let keys = (0..batch.num_rows()).filter_map(|row| key_at(&batch, row));
            by_key.extend(keys.map(|key| (key, Vec::new())));
        }
    }
    let listed = schema.columns().iter().enumerate().filter_map(|(at, column)| {
        let values: HashSet<_> = by_key.keys().map(|key| key[at].clone()).collect();
        (values.len() <= LISTED_VALUES)
            .then(|| ident(&column.name).in_list(values.into_iter().map(lit).collect(), false))
    });
    let filter = listed.reduce(Expr::and).unwrap_or(lit(true));
    let note = |live: &LiveSegment, position, batch: &RecordBatch, row| {
        let version = Version { row: (live.record.id, position), added_by: live.added_by };
        if let Some(all) = key_at(batch, row).and_then(|key| by_key.get_mut(&key)) {
            all.push(version);
        }
    };
    visit(table, (schema.clone(), stored), filter, true, note).await?;
    Ok(by_key.into_values().collect())
}

/// `None` if that can't show where the event's rows came from.
fn changed_by(history: &History, event: u64) -> Option<Changed> {
    let body = Some(history.body(event)).filter(|body| body.reverted().is_none())?;
    let marks: HashMap<_, _> = body.marks().iter().map(|it| (it.segment, it)).collect();
    let sides = |id| {
        let before = history.segment_before(event, id)?;
        let after = marks.get(&id).map(|&marks| before.with_marks(Some(marks.clone())));
        let mut files = before.files().chain(after.iter().flat_map(LiveSegment::files));
        let is_kept = files.all(|id| history.state().reclaimed_by(id).is_none());
        is_kept.then(|| (id, (before.clone(), after.clone())))
    };
    body.changed().map(sides).collect()
}

impl KeyLinks {
    /// For the keys of these `rows`.
    pub async fn of(
        table: &TableContext,
        key: &[Column],
        stored: &[LiveSegment],
        rows: &Found,
    ) -> Result<Self> {
        let (mut links, mut events, reader) = (Vec::new(), HashMap::new(), reader(table));
        for mut all in versions(table, key, stored, rows).await? {
            all.sort_by_key(|version| version.added_by);
            for (at, &Version { row, added_by }) in all.iter().enumerate() {
                let look = |history: &History| {
                    events.entry(added_by).or_insert_with(|| changed_by(history, added_by));
                    let grew_from = |it: &&Version| {
                        it.added_by < added_by && history.tree().descends(added_by, it.added_by)
                    };
                    all[..at].iter().rfind(grew_from).map(|it| it.row)
                };
                let latest = table.log().history(look).await?;
                let Some(changed) = &events[&added_by] else {
                    links.push((row, latest));
                    continue;
                };
                let mut taken_out = Vec::new();
                for &Version { row: (id, position), .. } in &all[..at] {
                    let Some((before, after)) = changed.get(&id) else {
                        continue;
                    };
                    let stays = match after {
                        Some(after) => !reader.hidden_in(after).await?.contains(position),
                        None => false,
                    };
                    let was_shown = !reader.hidden_in(before).await?.contains(position);
                    taken_out.extend((was_shown && !stays).then_some((id, position)));
                }
                // Before the table had its key, there may have been several.
                links.push((row, taken_out.pop().filter(|_| taken_out.is_empty())));
            }
        }
        Ok(Self(links))
    }

    pub fn rows(&self) -> impl Iterator<Item = Row> {
        self.0.iter().map(|&(row, _)| row)
    }

    pub fn follow(&self, rows: &mut Found, to: Direction, stop: &Found) {
        let has = |rows: &Found, (id, row): Row| rows.get(&id).is_some_and(|it| it.contains(row));
        let links = self.0.iter().filter_map(|&(new, old)| Some([old?, new]));
        for [from, next] in to.along(links.collect()).map(|link| to.turned(link)) {
            if has(rows, from) && !has(stop, next) {
                rows.entry(next.0).or_default().insert(next.1);
            }
        }
    }
}
