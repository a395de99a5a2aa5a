//! An executor's share of a scan, run as the same verified scan that one process runs.

use std::fmt;
use std::sync::Arc;

use datafusion::common::internal_datafusion_err;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result as EngineResult;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::projection::{ProjectionExpr, ProjectionExprs};
use datafusion::physical_plan::metrics::{Count, MetricValue, MetricsSet};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, Metric};
use datafusion_proto::protobuf::PhysicalExprNode;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::OnceCell;

use super::remote_table::schema_of;
use super::stores::Stores;
use super::{failure, hash_plan, wire};
use crate::error::{Error, Result};
use crate::scan::{Batches, Layout, RowSource, Scan, ScanMetrics, StreamExec};

/// The metric that counts the segments opened for decoding.
pub const SEGMENTS_SCANNED: &str = "segments_scanned";

struct Task {
    share: wire::TaskScan,
    filters: Vec<Arc<dyn PhysicalExpr>>,
    projection: ProjectionExprs,
    stores: Stores,
    work: Arc<ScanMetrics>,
    /// Made when the first partition starts, since connecting to a store has to wait.
    scan: OnceCell<Arc<dyn ExecutionPlan>>,
}

pub fn plan(
    share: wire::TaskScan,
    stores: Stores,
    decode: impl Fn(&PhysicalExprNode, &arrow::datatypes::Schema) -> EngineResult<Arc<dyn PhysicalExpr>>,
) -> EngineResult<Arc<dyn ExecutionPlan>> {
    let schema = schema_of(&share.table)?;
    let decode_all = |nodes: &[_]| {
        nodes.iter().map(|node| decode(node, &schema)).collect::<EngineResult<Vec<_>>>()
    };
    let (filters, columns) = (decode_all(&share.filters)?, decode_all(&share.columns)?);
    let named = columns.into_iter().zip(&share.names);
    let projection =
        ProjectionExprs::new(named.map(|(expr, name)| ProjectionExpr::new(expr, name)));
    let (schema, partitions) = (projection.project_schema(&schema)?, share.partitions as usize);
    let task =
        Task { share, filters, projection, stores, work: Arc::default(), scan: OnceCell::new() };
    Ok(StreamExec::partitioned(task, schema.into(), partitions))
}

impl Task {
    async fn prepare(&self, context: &TaskContext) -> Result<Arc<dyn ExecutionPlan>> {
        let wire::TaskScan { table, segments, .. } = &self.share;
        let files = self.stores.files(&table.location, &context.runtime_env()).await?;
        if table.is_only_hashed() {
            let hashes = hash_plan::plan(files, segments)?;
            return Ok(Arc::new(ProjectionExec::try_new(self.projection.iter().cloned(), hashes)?));
        }
        let (config, (schema, segments)) = (context.session_config(), table.unpack(segments)?);
        let scan = Scan {
            limit: self.share.limit.map(|rows| rows as usize),
            layout: Layout::Parallel(self.share.partitions as usize),
            parquet: config.options().execution.parquet.clone(),
            work: self.work.clone(),
            ..Scan::in_order(files, schema, segments)
        };
        let source = scan.into_source().await?;
        let filtered = source.try_pushdown_filters(self.filters.clone(), config.options())?;
        let source = filtered.updated_node.unwrap_or(source);
        let projected = source.try_swapping_with_projection(&self.projection)?;
        let refused = || internal_datafusion_err!("a verified scan refused its projection");
        Ok(Arc::new(DataSourceExec::new(projected.ok_or_else(refused)?)))
    }

    /// The scan deals the segments again, maybe into fewer partitions than the task has.
    async fn read(self: Arc<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let scan = self.scan.get_or_try_init(|| self.prepare(&context)).await?;
        if partition >= scan.output_partitioning().partition_count() {
            return Ok(stream::empty().boxed());
        }
        Ok(scan.execute(partition, context)?.map_err(Error::from).boxed())
    }
}

impl RowSource for Task {
    fn open(self: Arc<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let batches = stream::once(self.clone().read(partition, context)).try_flatten();
        Ok(batches.map_err(move |error| failure::pack(&error, &self.share.table)).boxed())
    }

    /// Added up here: the scheduler would keep some twenty for each file.
    fn metrics(&self) -> Option<MetricsSet> {
        let metrics = self.scan.get().and_then(|scan| scan.metrics()).unwrap_or_default();
        let (mut sums, count) = (metrics.aggregate_by_name().timestamps_removed(), Count::new());
        count.add(self.work.segments_opened() as usize);
        let scanned = MetricValue::Count { name: SEGMENTS_SCANNED.into(), count };
        sums.push(Arc::new(Metric::new(scanned, None)));
        Some(sums)
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let wire::TaskScan { table, segments, .. } = &self.share;
        write!(f, "LedgerTask: segments={}, {}", segments.len(), table.description)
    }
}
