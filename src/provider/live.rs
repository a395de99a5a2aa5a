//! The table as it moves with its handle.
//!
//! DataFusion asks for a provider's schema while it plans, and later scans it by
//! column position. If the schema changed in between, it would get other columns.
//! So the registered [`LiveProvider`], whose schema moves, is never scanned by a
//! plan. It hands the planner a [`LiveSource`], whose schema stays.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use arrow::datatypes::SchemaRef;
use chrono::{DateTime, Utc};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Statistics, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, TableProviderFilterPushDown, TableType,
};
use datafusion::physical_plan::ExecutionPlan;
use ledgerlake_core::schema::TableSchema;

use super::TableSink;
use super::point::{PointProvider, all_inexact};
use crate::engine::forward_async;
use crate::error::{Error, Result};
use crate::read::{PinnedSnapshot, schema_to_read};
use crate::table::AppendableTable;

#[derive(Debug)]
pub struct LiveTable {
    pub table: AppendableTable,
    pub reloads: bool,
    /// Unlike that of any other table, since DataFusion takes scans with equal names for equal.
    pub scan_name: String,
    /// The state given to each query whose plan is alive, by the query's start time.
    queries: Mutex<Vec<(DateTime<Utc>, Weak<PinnedSnapshot>)>>,
}

impl LiveTable {
    pub async fn reload_if_asked(&self) -> Result<()> {
        if self.reloads { self.table.reload().await } else { Ok(()) }
    }

    /// A query that names the table twice gets the same state both times, even
    /// if a commit comes in between.
    async fn reading_for(&self, session: &dyn Session) -> Result<Arc<PinnedSnapshot>> {
        let started = session.execution_props().query_execution_start_time;
        if let Some(pinned) = self.pinned(started) {
            return Ok(pinned);
        }
        self.reload_if_asked().await?;
        // Both sides of a join may be planned at once, so the first to get here decides.
        let fresh = Arc::new(PinnedSnapshot::latest(&self.table.context)?);
        self.queries().extend(started.map(|time| (time, Arc::downgrade(&fresh))));
        Ok(self.pinned(started).unwrap_or(fresh))
    }

    fn pinned(&self, started: Option<DateTime<Utc>>) -> Option<Arc<PinnedSnapshot>> {
        let mut queries = self.queries();
        queries.retain(|(_, pinned)| pinned.strong_count() > 0);
        queries
            .iter()
            .filter(|(time, _)| Some(*time) == started)
            .find_map(|(_, pinned)| pinned.upgrade())
    }

    fn queries(&self) -> MutexGuard<'_, Vec<(DateTime<Utc>, Weak<PinnedSnapshot>)>> {
        self.queries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Debug)]
pub struct LiveProvider(LiveSource);

/// The newest state, under the schema that the table had when a plan was made.
#[derive(Debug)]
pub struct LiveSource {
    pub live_table: Arc<LiveTable>,
    pub schema: Arc<TableSchema>,
}

impl LiveProvider {
    pub fn new(table: AppendableTable, reloads: bool) -> Result<Self> {
        let location = table.location();
        let folder = location.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        // In a plan that is sent elsewhere, a dot would make it a name of two parts.
        let scan_name =
            format!("{}#{:012x}", folder.replace('.', "_"), rand::random::<u64>() >> 16);
        let schema = schema_to_read(&table.context, &table.context.latest()?).for_queries();
        Ok(Self(LiveSource {
            live_table: Arc::new(LiveTable {
                table,
                reloads,
                scan_name,
                queries: Mutex::default(),
            }),
            schema,
        }))
    }

    pub fn live_table(&self) -> &Arc<LiveTable> {
        &self.0.live_table
    }

    /// If the branch has been deleted, the scan is what says so.
    fn live_source(&self) -> LiveSource {
        let table = &self.live_table().table.context;
        let schema = table.latest().map(|head| schema_to_read(table, &head).for_queries());
        let schema = schema.unwrap_or_else(|_| self.0.schema.clone());
        LiveSource { live_table: self.live_table().clone(), schema }
    }

    async fn plan_scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        self.live_source().scan(session, projection, filters, limit).await
    }

    async fn plan_insert(
        &self,
        session: &dyn Session,
        input: Arc<dyn ExecutionPlan>,
        operation: InsertOp,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        // The input is planned first, so any scan of this table in it has been given its state.
        let read = self.live_table().pinned(session.execution_props().query_execution_start_time);
        self.live_table().reload_if_asked().await?;
        let writer = TableSink::new(
            self.live_table().table.context.clone(),
            operation.into(),
            input.schema(),
        );
        let read_at = read.map(|pinned| pinned.resolved.ledger_head);
        Ok(TableSink { read_at, ..writer }.plan(input))
    }

    async fn plan_delete(
        &self,
        _: &dyn Session,
        _: Vec<Expr>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        Err(needs_our_session().into())
    }

    async fn plan_update(
        &self,
        _: &dyn Session,
        _: Vec<(String, Expr)>,
        _: Vec<Expr>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        Err(needs_our_session().into())
    }
}

impl TableProvider for LiveProvider {
    fn schema(&self) -> SchemaRef {
        self.live_source().schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn get_logical_plan(&self) -> Option<Cow<'_, LogicalPlan>> {
        let name = TableReference::bare(self.live_table().scan_name.clone());
        let scan =
            LogicalPlanBuilder::scan(name, provider_as_source(Arc::new(self.live_source())), None);
        scan.and_then(LogicalPlanBuilder::build).ok().map(Cow::Owned)
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> EngineResult<Vec<TableProviderFilterPushDown>> {
        all_inexact(filters)
    }

    fn statistics(&self) -> Option<Statistics> {
        self.live_source().statistics()
    }

    forward_async!(LiveProvider, scan => plan_scan);

    forward_async!(LiveProvider, insert_into => plan_insert<'a>(
        session: &'a dyn Session, input: Arc<dyn ExecutionPlan>, operation: InsertOp
    ) -> Arc<dyn ExecutionPlan>);

    forward_async!(LiveProvider, delete_from => plan_delete<'a>(
        session: &'a dyn Session, filters: Vec<Expr>
    ) -> Arc<dyn ExecutionPlan>);

    forward_async!(LiveProvider, update => plan_update<'a>(
        session: &'a dyn Session, assigned: Vec<(String, Expr)>, filters: Vec<Expr>
    ) -> Arc<dyn ExecutionPlan>);
}

/// The filters that DataFusion would pass on may be only part of the statement's condition.
fn needs_our_session() -> Error {
    Error::bad_input("run DELETE and UPDATE on a ledger table through SqlSession")
}

impl LiveSource {
    pub fn at(&self, pinned: impl Into<Arc<PinnedSnapshot>>) -> PointProvider {
        PointProvider { schema: self.schema.clone(), ..PointProvider::new(pinned) }
    }

    async fn plan_scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        self.at(self.live_table.reading_for(session).await?)
            .scan(session, projection, filters, limit)
            .await
    }
}

impl TableProvider for LiveSource {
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
        self.at(PinnedSnapshot::latest(&self.live_table.table.context).ok()?).statistics()
    }

    forward_async!(LiveSource, scan => plan_scan);
}
