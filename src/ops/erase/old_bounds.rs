//! Format 1 put each segment's least and greatest values into its event, where they stay for good.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use futures::TryStreamExt;
use ledgerlake_core::event::Erasure;
use ledgerlake_core::history::{History, LiveSegment};
use ledgerlake_core::schema::{BoundsCollector, Column, ColumnId, conform};

use super::request::Request;
use super::search::reader;
use crate::context::TableContext;
use crate::error::Result;
use crate::execution::engine;
use crate::scan::ColumnBounds;
use crate::segment::leaves_of;

/// Each event that holds such a value, with the name of its column.
pub type Held = BTreeSet<(u64, String)>;

fn leaves<'a>(
    live: &'a LiveSegment,
    request: &Request,
) -> impl Iterator<Item = &'a Column> + use<'a> {
    let erased = request.erased_in(&live.schema);
    let columns = live.schema.columns().iter();
    let columns = columns.filter(move |it| erased.as_ref().is_none_or(|ids| ids.contains(&it.id)));
    columns.flat_map(Column::walk).filter(|column| column.leaf_type().is_some())
}

/// The bounds that are values of the cells about to be erased, or that pass the filter. Those of
/// reclaimed segments count too. Of the segments that an `earlier` run has erased in, the values are
/// gone, but a bound that their stand-in doesn't share was one of them.
pub async fn held_as_bounds(
    table: &TableContext,
    request: &Request,
    due: &[(LiveSegment, Erasure)],
    earlier: &[LiveSegment],
) -> Result<Held> {
    let of_format_1 = |history: &History| {
        let old = history.segments().filter(|record| record.has_inline_bounds());
        Vec::from_iter(old.filter_map(|record| history.segment(record.id).cloned()))
    };
    let (old, mut held) = (table.log().history(of_format_1).await?, Held::new());
    if old.is_empty() {
        return Ok(held);
    }
    let mut values = HashSet::new();
    for (live, erasure) in due {
        note_values(table, live, erasure, &mut values).await?;
    }
    let mut note =
        |live: &LiveSegment, id| _ = held.insert((live.added_by, live.schema.dotted_name(id)));
    for live in &old {
        for bounds in leaves(live, request).filter_map(|leaf| live.record.bounds_of(leaf.id)) {
            let mut ends = [&bounds.min, &bounds.max].into_iter().flatten();
            ends.any(|end| values.contains(&(bounds.id, end.to_string())))
                .then(|| note(live, bounds.id));
        }
    }
    for alike in old.chunk_by(|a, b| Arc::ptr_eq(&a.schema, &b.schema)) {
        passing(request, alike)?.into_iter().for_each(|(at, id)| note(&alike[at], id));
    }
    table.log().load_bounds(earlier).await;
    for live in earlier.iter().filter(|live| live.record.has_inline_bounds()) {
        for leaf in leaves(live, request) {
            let [then, now] = [&live.record, live.file()]
                .map(|it| it.bounds_of(leaf.id).map(|it| (&it.min, &it.max)));
            (then != now).then(|| note(live, leaf.id));
        }
    }
    Ok(held)
}

/// Each as a bound would spell it.
async fn note_values(
    table: &TableContext,
    live: &LiveSegment,
    erasure: &Erasure,
    values: &mut HashSet<(ColumnId, String)>,
) -> Result<()> {
    let schema = Arc::new(live.schema.unencoded()?).with_nulls_in(|_| true);
    let is_erased = |leaf: &Column| {
        let mut around = schema.lineage(leaf.id);
        schema.can_have_bounds(leaf)
            && erasure.columns.as_ref().is_none_or(|ids| around.any(|it| ids.contains(&it.id)))
    };
    let mut batches =
        reader(table).read(schema.clone(), std::slice::from_ref(live), Some(&erasure.rows));
    while let Some(batch) = batches.try_next().await? {
        let all = schema.walk().filter(|column| column.leaf_type().is_some());
        for (leaf, array) in
            all.zip(leaves_of(&conform(&batch, &schema)?)?).filter(|it| is_erased(it.0))
        {
            for row in 0..array.len() {
                let mut collector = BoundsCollector::new(leaf.id);
                collector.update(&array.slice(row, 1))?;
                let bounds = collector.finish();
                values.extend(
                    bounds.min.into_iter().chain(bounds.max).map(|it| (leaf.id, it.into())),
                );
            }
        }
    }
    Ok(())
}

/// The segments whose least or greatest values pass the filter, each with a column that it reads and
/// that is to be erased. Their rows may be gone already.
fn passing(request: &Request, alike: &[LiveSegment]) -> Result<Vec<(usize, ColumnId)>> {
    let (schema, filter) = request
        .filter_for(&alike[0].schema, false)
        .or_else(|_| request.filter_for(&alike[0].schema, true))?;
    let bounds = schema.columns().iter().map(|column| ColumnBounds::of(column, alike));
    let Some(bounds) = bounds.collect::<Result<Option<Vec<_>>>>()? else {
        return Ok(Vec::new());
    };
    let filter =
        engine().state().create_physical_expr(filter, &schema.declared().clone().try_into()?)?;
    let erased = Vec::from_iter(
        leaves(&alike[0], request).map(|it| it.id).filter(|&id| schema.column(id).is_some()),
    );
    let mut found = Vec::new();
    for side in [|it: &ColumnBounds| it.min.clone(), |it: &ColumnBounds| it.max.clone()] {
        let ends =
            RecordBatch::try_new(schema.declared().clone(), bounds.iter().map(side).collect())?;
        let passes = filter.evaluate(&ends).and_then(|it| it.into_array(alike.len())).ok();
        let passes = passes.iter().filter_map(|it| it.as_boolean_opt()).flatten().enumerate();
        for (at, _) in passes.filter(|(_, passes)| *passes == Some(true)) {
            let has_values = |id: &&ColumnId| {
                alike[at].record.bounds_of(**id).is_some_and(|it| it.min.is_some())
            };
            found.extend(erased.iter().filter(has_values).map(|&id| (at, id)));
        }
    }
    Ok(found)
}
