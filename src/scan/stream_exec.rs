//! A plan node for rows that are worked out from scans.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result as EngineResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
};
use futures::TryStreamExt;
use futures::stream::BoxStream;

use crate::error::Result;

pub type Batches = BoxStream<'static, Result<RecordBatch>>;

/// It displays as its line in a plan.
pub trait RowSource: fmt::Display + Send + Sync + 'static {
    fn open(self: Arc<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches>;

    fn metrics(&self) -> Option<MetricsSet> {
        None
    }
}

struct Described<F>(String, F);

impl<F> fmt::Display for Described<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl<F: Fn(Arc<TaskContext>) -> Result<Batches> + Send + Sync + 'static> RowSource
    for Described<F>
{
    fn open(self: Arc<Self>, _: usize, context: Arc<TaskContext>) -> Result<Batches> {
        self.1(context)
    }
}

pub struct StreamExec {
    source: Arc<dyn RowSource>,
    properties: Arc<PlanProperties>,
    rows: Precision<usize>,
    pub(super) row_bytes: u64,
}

impl StreamExec {
    /// One partition, whose rows ascend by the column `ordered_by` if they have it. An estimate
    /// of how many there are lets a join hold its smaller side in memory. Their size, if
    /// they are large, keeps the batches of later steps small.
    pub fn plan(
        description: String,
        (schema, ordered_by): (SchemaRef, Option<&str>),
        (rows, row_bytes): (u64, u64),
        open: impl Fn(Arc<TaskContext>) -> Result<Batches> + Send + Sync + 'static,
    ) -> Arc<dyn ExecutionPlan> {
        let column = ordered_by.and_then(|name| Column::new_with_schema(name, &schema).ok());
        let order = column.map(|column| [PhysicalSortExpr::new_default(Arc::new(column))]);
        let known = EquivalenceProperties::new_with_orderings(schema, order);
        let rows = Precision::Inexact(usize::try_from(rows).unwrap_or(usize::MAX));
        Arc::new(Self { rows, row_bytes, ..Self::new(Described(description, open), known, 1) })
    }

    #[cfg(feature = "cluster")]
    pub fn partitioned(
        source: impl RowSource,
        schema: SchemaRef,
        partitions: usize,
    ) -> Arc<dyn ExecutionPlan> {
        Arc::new(Self::new(source, EquivalenceProperties::new(schema), partitions))
    }

    fn new(source: impl RowSource, known: EquivalenceProperties, partitions: usize) -> Self {
        let properties = PlanProperties::new(
            known,
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self {
            source: Arc::new(source),
            properties: properties.into(),
            rows: Precision::Absent,
            row_bytes: 0,
        }
    }
}

impl fmt::Debug for StreamExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}

impl DisplayAs for StreamExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}

impl ExecutionPlan for StreamExec {
    fn name(&self) -> &str {
        "LedgerRows"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> EngineResult<TreeNodeRecursion>,
    ) -> EngineResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> EngineResult<Arc<Statistics>> {
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(self.rows)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.source.metrics()
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> EngineResult<SendableRecordBatchStream> {
        let batches = self.source.clone().open(partition, context)?.map_err(Into::into);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
