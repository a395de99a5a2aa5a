//! The rows that an edit chooses from: segments of a snapshot, with each row's position as one more
//! column.
//!
//! DataFusion runs an ordinary query over it, so SQL's rules for nulls, subqueries and
//! constants hold.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, TableProviderFilterPushDown, TableType,
};
use datafusion::physical_plan::ExecutionPlan;
use ledgerlake_core::event::Operation;
use ledgerlake_core::history::LiveSegment;
use ledgerlake_core::schema::{SchemaChange, TableSchema};

use crate::context::{Predicate, TableContext};
use crate::engine::forward_async;
use crate::error::Result;
use crate::read::{PinnedSnapshot, may_pass};
use crate::scan::{NumberedRows, Numbering, Scan, prune};
use crate::segment::{Positions, positions_in};
use crate::transaction::{as_conflict, check_may_do};

#[derive(Clone)]
pub struct Target {
    pub pinned: Arc<PinnedSnapshot>,
    pub operation: Operation,
    /// What new segments are written under. It may have columns that are about to be added or typed.
    pub written: Arc<TableSchema>,
    /// The same, unencoded: rows from many places meet in one batch, which a dictionary's keys
    /// might not cover.
    pub schema: Arc<TableSchema>,
    /// Those that it offers.
    pub segments: Vec<LiveSegment>,
    pub numbering: Numbering,
    /// The filters of each scan. A row that passes none of them has no part in the result.
    scans: Arc<Mutex<Vec<Vec<Expr>>>>,
}

impl Target {
    /// The head of the handle's branch. `position` names the last column.
    pub fn new(table: &TableContext, operation: Operation, position: String) -> Result<Self> {
        let base = PinnedSnapshot::latest(table).map_err(|error| as_conflict(table, error))?;
        let schema = base.snapshot.schema.clone();
        Self::of(base.into(), operation, position, schema)
    }

    /// Refuses here what the commit would refuse whatever the rows are.
    pub fn of(
        pinned: Arc<PinnedSnapshot>,
        operation: Operation,
        position: String,
        written: Arc<TableSchema>,
    ) -> Result<Self> {
        check_may_do(&pinned.table, operation)?;
        let (schema, segments) = (Arc::new(written.unencoded()?), pinned.snapshot.segments.clone());
        let (numbering, scans) = (Numbering::of(position, &segments), Arc::default());
        Ok(Self { pinned, operation, written, schema, segments, numbering, scans })
    }

    /// For writing the rows that are chosen from this target, after changes to its columns' types.
    pub fn retyped(&self, changes: &[SchemaChange]) -> Result<Self> {
        let written =
            Arc::new(self.written.changed(changes, self.pinned.table.last_column_id())?.0);
        Ok(Self { schema: written.unencoded()?.into(), written, ..self.clone() })
    }

    /// The same for some segments of a later snapshot.
    pub fn offering(
        &self,
        pinned: Arc<PinnedSnapshot>,
        segments: Vec<LiveSegment>,
        numbering: Numbering,
    ) -> Self {
        let (written, schema, scans) =
            (self.written.clone(), self.schema.clone(), self.scans.clone());
        Self { pinned, operation: self.operation, written, schema, segments, numbering, scans }
    }

    pub fn position(&self) -> &str {
        &self.numbering.name
    }

    fn scans(&self) -> MutexGuard<'_, Vec<Vec<Expr>>> {
        self.scans.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Those of all the rows that it offers, which then count as read.
    pub fn all_positions(&self) -> Positions {
        self.scans().push(Vec::new());
        let first = |live: &LiveSegment| self.numbering.firsts[&live.record.id];
        positions_in(self.segments.iter().map(|live| first(live)..first(live) + live.record.rows))
    }

    /// Whether its scans might, by their bounds, have chosen rows of other segments.
    pub(super) fn reads(&self) -> Vec<Predicate> {
        self.scans().iter().map(|filters| may_pass(&self.schema, filters)).collect()
    }

    pub fn scan_of(&self, segments: Vec<LiveSegment>) -> Scan {
        let skipped = self.pinned.snapshot.segments.len() - segments.len();
        Scan { schema: self.schema.clone(), skipped, ..self.pinned.scan(segments) }
    }

    /// A plan that starts from it.
    pub fn rows(self: &Arc<Self>) -> Result<LogicalPlan> {
        Ok(LogicalPlanBuilder::scan("target", provider_as_source(self.clone()), None)?.build()?)
    }

    async fn plan_scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        if !filters.is_empty() {
            self.pinned.load_bounds(&self.segments).await;
        }
        if !self.scans().iter().any(|known| known == filters) {
            self.scans().push(filters.to_vec());
        }
        let mut scan = Scan {
            projection: projection.cloned(),
            parquet: session.config_options().execution.parquet.clone(),
            ..self.scan_of(prune(session, &self.schema, &self.segments, filters))
        };
        self.pinned.look_up(&mut scan, filters).await?;
        NumberedRows::new(scan, self.numbering.clone())
            .plan_scan(session, projection, &[], limit)
            .await
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Target").field("operation", &self.operation).finish_non_exhaustive()
    }
}

impl TableProvider for Target {
    fn schema(&self) -> SchemaRef {
        self.numbering.schema(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> EngineResult<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    forward_async!(Target, scan => plan_scan);
}
