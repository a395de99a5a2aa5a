//! The table as a DataFusion `TableProvider`: point → verified ledger → file
//! list → DataFusion's Parquet scan.

mod insert;
mod scan_as_of;

use std::sync::{Arc, Mutex, PoisonError, Weak};

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use chrono::{DateTime, Utc};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Statistics;
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

pub use scan_as_of::{Filter, ScanOptions, ScanStream};

use crate::error::{Error, Result};
use crate::history::{LiveSegment, Point};
use crate::scan::{Layout, Scan, prune, table_statistics};
use crate::table::{AppendableTable, Reading};

impl AppendableTable {
    /// The table for a `SessionContext`. Each query reads the newest state that
    /// this handle has seen, and `INSERT INTO` appends.
    ///
    /// ```
    /// use ledgerlake::arrow::datatypes::{DataType, Field, Schema};
    /// use ledgerlake::datafusion::prelude::SessionContext;
    /// use ledgerlake::{AppendableTable, Location};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// let schema = Schema::new(vec![Field::new("qty", DataType::Int64, false)]);
    /// let trades = AppendableTable::create(Location::memory(), &schema).await?;
    ///
    /// let context = SessionContext::new();
    /// context.register_table("trades", trades.provider()?)?;
    /// context.register_table("at_first", trades.provider_as_of(0).await?)?;
    /// context.sql("INSERT INTO trades VALUES (100)").await?.collect().await?;
    ///
    /// assert_eq!(context.table("trades").await?.count().await?, 1);
    /// assert_eq!(context.table("at_first").await?.count().await?, 0);
    /// # Ok(()) }
    /// ```
    pub fn provider(&self) -> Result<Arc<dyn TableProvider>> {
        Ok(Arc::new(LiveProvider {
            schema: self.schema(Point::Latest)?,
            table: self.clone(),
            queries: Mutex::default(),
        }))
    }

    /// One point of the table, fixed and read-only, for a `SessionContext`.
    ///
    /// A point that is reclaimed, or at [`Verify::Full`](crate::Verify::Full)
    /// damaged, is refused here already, because some queries never scan.
    pub async fn provider_as_of(&self, point: impl Into<Point>) -> Result<Arc<dyn TableProvider>> {
        let reading = self.reading(point.into())?;
        reading.check().await?;
        Ok(Arc::new(PointProvider::unchecked(reading)))
    }
}

/// One snapshot.
#[derive(Clone, Debug)]
pub(crate) struct PointProvider {
    pub reading: Arc<Reading>,
    /// Whether the checks before the first row have been made for the one query that this serves.
    checked: bool,
    ordered: bool,
    /// See [`Scan::exact_extremes`].
    pub exact_extremes: bool,
}

impl PointProvider {
    pub fn unchecked(reading: impl Into<Arc<Reading>>) -> Self {
        Self { reading: reading.into(), checked: false, ordered: false, exact_extremes: false }
    }

    pub fn checked(reading: Reading) -> Self {
        Self { checked: true, ..Self::unchecked(reading) }
    }
}

/// The first segments that together have `rows` rows.
fn enough_for(mut segments: Vec<LiveSegment>, rows: usize) -> Vec<LiveSegment> {
    let mut wanted = rows as u64;
    segments.retain(|live| {
        let needed = wanted > 0;
        wanted = wanted.saturating_sub(live.record.rows);
        needed
    });
    segments
}

/// Bounds and row groups narrow a scan, and DataFusion then filters the rows.
fn all_inexact(filters: &[&Expr]) -> EngineResult<Vec<TableProviderFilterPushDown>> {
    Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
}

#[async_trait]
impl TableProvider for PointProvider {
    fn schema(&self) -> SchemaRef {
        self.reading.snapshot.schema.declared().clone()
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
        table_statistics(&self.reading.snapshot.schema, &self.reading.snapshot.segments).ok()
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        if !self.checked {
            self.reading.check().await?;
        }
        let snapshot = &self.reading.snapshot;
        let mut segments = prune(session, &snapshot.schema, &snapshot.segments, filters);
        // The limit counts rows that pass the filters, and those are applied above this scan.
        let limit = limit.filter(|_| filters.is_empty());
        if let Some(rows) = limit {
            segments = enough_for(segments, rows);
        }
        let mut scan = Scan {
            projection: projection.cloned(),
            exact_extremes: self.exact_extremes,
            limit,
            parquet: session.config_options().execution.parquet.clone(),
            ..self.reading.scan(segments)
        };
        if !self.ordered {
            scan.layout = Layout::Parallel(session.config().target_partitions());
        }
        Ok(scan.into_plan()?)
    }

    async fn insert_into(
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

/// Whatever the handle has seen last.
#[derive(Debug)]
pub(crate) struct LiveProvider {
    pub table: AppendableTable,
    schema: SchemaRef,
    /// The state given to each query whose plan is alive, by the query's start time.
    queries: Mutex<Vec<(DateTime<Utc>, Weak<Reading>)>>,
}

impl LiveProvider {
    /// A query that names the table twice gets the same state both times, even
    /// if another task commits on this handle in between.
    fn reading_for(&self, session: &dyn Session) -> Result<Arc<Reading>> {
        let started = session.execution_props().query_execution_start_time;
        let mut queries = self.queries.lock().unwrap_or_else(PoisonError::into_inner);
        queries.retain(|(_, reading)| reading.strong_count() > 0);
        let same_query = queries.iter().find(|(time, _)| Some(*time) == started);
        if let Some(reading) = same_query.and_then(|(_, reading)| reading.upgrade()) {
            return Ok(reading);
        }
        let reading = Arc::new(self.table.reading(Point::Latest)?);
        queries.extend(started.map(|time| (time, Arc::downgrade(&reading))));
        Ok(reading)
    }
}

#[async_trait]
impl TableProvider for LiveProvider {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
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
        PointProvider::unchecked(self.table.reading(Point::Latest).ok()?).statistics()
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let point = PointProvider::unchecked(self.reading_for(session)?);
        point.scan(session, projection, filters, limit).await
    }

    async fn insert_into(
        &self,
        _: &dyn Session,
        input: Arc<dyn ExecutionPlan>,
        operation: InsertOp,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        Ok(insert::plan(self.table.clone(), input, operation)?)
    }
}
