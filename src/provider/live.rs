//! The table as it moves with its handle.
//!
//! DataFusion asks for a provider's schema while it plans, and later scans it by
//! column position. If the schema changed in between, it would get other columns.
//! So the registered [`LiveProvider`], whose schema moves, is never scanned by a
//! plan. It hands the planner a [`Follower`], whose schema stays.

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

use super::Writer;
use super::point::{PointProvider, all_inexact};
use crate::error::{Error, Result};
use crate::forward::forward_async;
use crate::history::Point;
use crate::schema::TableSchema;
use crate::table::{AppendableTable, Reading};

#[derive(Debug)]
pub struct Followed {
    pub table: AppendableTable,
    pub reloads: bool,
    /// Unlike that of any other table, since DataFusion takes scans with equal names for equal.
    pub scan_name: String,
    /// The state given to each query whose plan is alive, by the query's start time.
    queries: Mutex<Vec<(DateTime<Utc>, Weak<Reading>)>>,
}

impl Followed {
    pub async fn reload_if_asked(&self) -> Result<()> {
        if self.reloads { self.table.reload().await } else { Ok(()) }
    }

    /// A query that names the table twice gets the same state both times, even
    /// if a commit comes in between.
    async fn reading_for(&self, session: &dyn Session) -> Result<Arc<Reading>> {
        let started = session.execution_props().query_execution_start_time;
        if let Some(reading) = self.pinned(started) {
            return Ok(reading);
        }
        self.reload_if_asked().await?;
        // Both sides of a join may be planned at once, so the first to get here decides.
        let fresh = Arc::new(self.table.reading(Point::Latest)?);
        self.queries().extend(started.map(|time| (time, Arc::downgrade(&fresh))));
        Ok(self.pinned(started).unwrap_or(fresh))
    }

    fn pinned(&self, started: Option<DateTime<Utc>>) -> Option<Arc<Reading>> {
        let mut queries = self.queries();
        queries.retain(|(_, reading)| reading.strong_count() > 0);
        queries
            .iter()
            .filter(|(time, _)| Some(*time) == started)
            .find_map(|(_, reading)| reading.upgrade())
    }

    fn queries(&self) -> MutexGuard<'_, Vec<(DateTime<Utc>, Weak<Reading>)>> {
        self.queries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Debug)]
pub struct LiveProvider(Follower);

/// The newest state, under the schema that the table had when a plan was made.
#[derive(Debug)]
pub struct Follower {
    pub followed: Arc<Followed>,
    pub schema: Arc<TableSchema>,
}

impl LiveProvider {
    pub fn new(table: AppendableTable, reloads: bool) -> Result<Self> {
        let location = table.location();
        let folder = location.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        // In a plan that is sent elsewhere, a dot would make it a name of two parts.
        let scan_name =
            format!("{}#{:012x}", folder.replace('.', "_"), rand::random::<u64>() >> 16);
        let schema = table.table_schema(Point::Latest)?.for_queries();
        Ok(Self(Follower {
            followed: Arc::new(Followed { table, reloads, scan_name, queries: Mutex::default() }),
            schema,
        }))
    }

    pub fn followed(&self) -> &Arc<Followed> {
        &self.0.followed
    }

    /// If the branch has been deleted, the scan is what says so.
    fn follower(&self) -> Follower {
        let schema = self
            .followed()
            .table
            .table_schema(Point::Latest)
            .map_or_else(|_| self.0.schema.clone(), |schema| schema.for_queries());
        Follower { followed: self.followed().clone(), schema }
    }

    async fn plan_scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        self.follower().scan(session, projection, filters, limit).await
    }

    async fn plan_insert(
        &self,
        session: &dyn Session,
        input: Arc<dyn ExecutionPlan>,
        operation: InsertOp,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        // The input is planned first, so any scan of this table in it has been given its state.
        let read = self.followed().pinned(session.execution_props().query_execution_start_time);
        self.followed().reload_if_asked().await?;
        let writer =
            Writer::new(self.followed().table.clone(), operation.try_into()?, input.schema());
        let read_at = read.map(|reading| reading.resolved.ledger_head);
        Ok(Writer { read_at, ..writer }.plan(input))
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
        self.follower().schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn get_logical_plan(&self) -> Option<Cow<'_, LogicalPlan>> {
        let name = TableReference::bare(self.followed().scan_name.clone());
        let scan =
            LogicalPlanBuilder::scan(name, provider_as_source(Arc::new(self.follower())), None);
        scan.and_then(LogicalPlanBuilder::build).ok().map(Cow::Owned)
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> EngineResult<Vec<TableProviderFilterPushDown>> {
        all_inexact(filters)
    }

    fn statistics(&self) -> Option<Statistics> {
        self.follower().statistics()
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

impl Follower {
    pub fn at(&self, reading: impl Into<Arc<Reading>>) -> PointProvider {
        PointProvider { schema: self.schema.clone(), ..PointProvider::new(reading) }
    }

    async fn plan_scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        self.at(self.followed.reading_for(session).await?)
            .scan(session, projection, filters, limit)
            .await
    }
}

impl TableProvider for Follower {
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
        self.at(self.followed.table.reading(Point::Latest).ok()?).statistics()
    }

    forward_async!(Follower, scan => plan_scan);
}
