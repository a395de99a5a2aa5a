//! One snapshot as a table.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Statistics;
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use ledgerlake_core::history::LiveSegment;
use ledgerlake_core::schema::{Column, TableSchema};

use super::SessionOptions;
use crate::engine::forward_async;
use crate::error::{Error, Result};
use crate::read::{PinnedSnapshot, schema_to_read};
use crate::scan::{Layout, Scan, prune, table_statistics};

#[derive(Clone, Debug)]
pub struct PointProvider {
    pub pinned: Arc<PinnedSnapshot>,
    /// The schema that the query was planned with. It is the snapshot's own, as queries see it,
    /// except in a view or a plan that has outlived a schema change.
    pub schema: Arc<TableSchema>,
    /// Whether the checks before the first row have been made for the one query that this serves.
    pub checked: bool,
    /// Whether to give rows in segment and row order, in one partition.
    pub ordered: bool,
    /// See [`Scan::exact_extremes`].
    pub exact_extremes: bool,
}

impl PointProvider {
    pub fn new(pinned: impl Into<Arc<PinnedSnapshot>>) -> Self {
        let pinned = pinned.into();
        Self {
            schema: schema_to_read(&pinned.table, &pinned.resolved).for_queries(),
            pinned,
            checked: false,
            ordered: false,
            exact_extremes: false,
        }
    }

    /// Columns are read by id, so an older plan may go on as long as those that
    /// it reads are still there, and hold what it expects. It relies on a NOT NULL column
    /// even without reading it: the optimiser may have folded `IS NULL` away.
    pub fn check_columns(&self, projection: Option<&[usize]>) -> Result<()> {
        let current = self.pinned.snapshot.schema.for_queries();
        // An ordered scan serves one call, under a schema that was made from the snapshot's.
        if self.ordered || self.schema == current {
            return Ok(());
        }
        let is_same = |planned: &Column| {
            current.column(planned.id).is_some_and(|now| {
                now.shape == planned.shape && (planned.nullable || !now.nullable)
            })
        };
        let relied_on = self.schema.columns().iter().enumerate().flat_map(|(position, column)| {
            let is_read = projection.is_none_or(|read| read.contains(&position));
            column.walk().filter(move |column| is_read || !column.nullable)
        });
        match relied_on.filter(|planned| !is_same(planned)).min_by_key(|planned| planned.id) {
            None => Ok(()),
            Some(changed) => Err(Error::bad_input(format!(
                "column {:?} was dropped or changed after this query or view was planned; plan it again",
                self.schema.dotted_name(changed.id)
            ))),
        }
    }

    /// A scan of only the segments that the filters and the limit leave.
    pub fn narrowed(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Scan> {
        self.check_columns(projection.map(Vec::as_slice))?;
        self.pinned.note_read(&self.schema, filters)?;
        let mut segments = prune(session, &self.schema, &self.pinned.snapshot.segments, filters);
        // The limit counts rows that pass the filters, and those are applied above this scan.
        let limit = limit.filter(|_| filters.is_empty());
        if let Some(rows) = limit {
            segments = enough_for(segments, rows);
        }
        let (total, kept) = (self.pinned.snapshot.segments.len(), segments.len());
        tracing::debug!(
            target: "ledgerlake::scan",
            table = %self.pinned.table.store(), as_of_event = self.pinned.resolved.as_of_event,
            snapshot_id = %self.pinned.snapshot.id, segments_total = total, segments_skipped = total - kept
        );
        let mut scan = Scan {
            schema: self.schema.clone(),
            projection: projection.cloned(),
            exact_extremes: self.exact_extremes,
            limit,
            parquet: session.config_options().execution.parquet.clone(),
            ..self.pinned.scan(segments)
        };
        if !self.ordered {
            scan.layout = Layout::Parallel(session.config().target_partitions());
        }
        scan.skipped = total - kept;
        Ok(scan)
    }

    async fn plan_scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        self.check_columns(projection.map(Vec::as_slice))?;
        if !self.checked {
            self.pinned.check().await?;
        }
        let this = Self { pinned: self.pinned.as_stored_now(), ..self.clone() };
        let pinned = &this.pinned;
        if !filters.is_empty() {
            pinned.load_bounds(&pinned.snapshot.segments).await;
        }
        let mut scan = this.narrowed(session, projection, filters, limit)?;
        if !pinned.is_settled() {
            // Bounds don't cover what is erased.
            let all = if filters.is_empty() { &scan.segments } else { &pinned.snapshot.segments };
            let all = Scan { segments: all.clone(), ..scan.clone() };
            let without_erased = SessionOptions::is_without_erased(session.config_options());
            scan.left_out =
                pinned.check_erased(&all, Some((session, filters)), without_erased).await?;
        }
        pinned.look_up(&mut scan, filters).await?;
        if projection.is_none_or(|columns| !columns.is_empty()) {
            pinned.load_bounds_to_scan(&scan.segments).await;
        }
        Ok(scan.into_plan().await?)
    }

    async fn refuse_insert(
        &self,
        _: &dyn Session,
        _: Arc<dyn ExecutionPlan>,
        _: InsertOp,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        Err(Error::bad_input(
            "this table is fixed at one point of its history, so it can't be written to",
        )
        .into())
    }
}

/// The first segments that together have `rows` rows.
fn enough_for(mut segments: Vec<LiveSegment>, rows: usize) -> Vec<LiveSegment> {
    let mut wanted = rows as u64;
    segments.retain(|live| {
        let (needed, blank) =
            (wanted > 0, live.stand_in.as_ref().map_or(0, |it| it.blank_rows().count()));
        wanted = wanted.saturating_sub(live.rows().saturating_sub(blank));
        needed
    });
    segments
}

/// Bounds and row groups narrow a scan, and DataFusion then filters the rows.
pub fn all_inexact(filters: &[&Expr]) -> EngineResult<Vec<TableProviderFilterPushDown>> {
    Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
}

impl TableProvider for PointProvider {
    fn schema(&self) -> SchemaRef {
        self.schema.declared().clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> EngineResult<Vec<TableProviderFilterPushDown>> {
        all_inexact(filters)
    }

    fn statistics(&self) -> Option<Statistics> {
        let pinned = Some(self.pinned.as_stored_now()).filter(|pinned| pinned.is_settled())?;
        self.check_columns(None)
            .and_then(|()| table_statistics(&self.schema, &pinned.snapshot.segments))
            .ok()
    }

    forward_async!(PointProvider, scan => plan_scan);

    forward_async!(PointProvider, insert_into => refuse_insert<'a>(
        session: &'a dyn Session, input: Arc<dyn ExecutionPlan>, operation: InsertOp
    ) -> Arc<dyn ExecutionPlan>);
}
