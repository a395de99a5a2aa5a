//! Finds the rows that pass an erasure's filter in stored segments, hidden rows too.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use datafusion::prelude::ident;
use futures::TryStreamExt;
use ledgerlake_core::digest::Id;
use ledgerlake_core::history::LiveSegment;
use ledgerlake_core::schema::TableSchema;

use super::request::Request;
use crate::context::TableContext;
use crate::error::{ErrorKind, Result};
use crate::execution::engine;
use crate::read::{RowReader, diagnosing_reader};
use crate::scan::{NumberedRows, Numbering, prune};
use crate::segment::Positions;

/// Positions in each segment's file.
pub type Found = HashMap<Id, Positions>;

pub fn count(rows: &Found) -> u64 {
    rows.values().map(Positions::len).sum()
}

pub fn reader(table: &TableContext) -> RowReader {
    diagnosing_reader(table, |log, file| {
        log.check_files("a version that this erasure searches", 0, [file])
    })
}

/// The segments are as they are stored, and without marks.
pub async fn matching(
    table: &TableContext,
    request: &Request,
    segments: &[LiveSegment],
) -> Result<Found> {
    let (mut found, mut by_schema) = (Found::new(), HashMap::<_, Vec<_>>::new());
    for live in segments {
        by_schema.entry(Arc::as_ptr(&live.schema).addr()).or_default().push(live.clone());
    }
    for alike in by_schema.into_values() {
        let mut note = |live: &LiveSegment, position, _: &RecordBatch, _| {
            found.entry(live.record.id).or_default().insert(position);
        };
        let mut search = async |as_today| {
            let (schema, filter) = request.filter_for(&alike[0].schema, as_today)?;
            visit(table, (schema, &alike), filter, false, &mut note).await
        };
        // A filter for a column's new type may make no sense for its old one.
        match search(false).await {
            Err(error) if error.kind() == ErrorKind::BadInput => search(true).await,
            searched => searched,
        }?;
    }
    Ok(found)
}

/// Gives `take` each row that passes the filter: its segment, its position there, and its place in a
/// batch. That has the columns of `schema` only `with_values`.
pub async fn visit(
    table: &TableContext,
    (schema, segments): (Arc<TableSchema>, &[LiveSegment]),
    filter: Expr,
    with_values: bool,
    mut take: impl FnMut(&LiveSegment, u64, &RecordBatch, usize),
) -> Result<()> {
    table.log().load_bounds(segments).await;
    let segments = prune(&engine().state(), &schema, segments, std::slice::from_ref(&filter));
    let numbering = Numbering::of(Numbering::new_name(), &segments);
    let names = schema.columns().iter().filter(|_| with_values).map(|column| &column.name);
    let columns = Vec::from_iter(names.chain([&numbering.name]).map(ident));
    let rows = NumberedRows::new(reader(table).scan(schema, &segments), numbering.clone());
    let plan = LogicalPlanBuilder::scan("stored", provider_as_source(Arc::new(rows)), None)?;
    let mut batches = table.executor().run(plan.filter(filter)?.project(columns)?.build()?).await?;
    let first = |live: &LiveSegment| numbering.firsts[&live.record.id];
    while let Some(mut batch) = batches.try_next().await? {
        let positions = batch.remove_column(batch.num_columns() - 1);
        for (row, position) in positions.as_primitive::<Int64Type>().values().iter().enumerate() {
            let position = position.cast_unsigned();
            let live = &segments[segments.partition_point(|live| first(live) <= position) - 1];
            take(live, position - first(live), &batch, row);
        }
    }
    Ok(())
}
