//! The plan node of a verified scan.
//!
//! It wraps DataFusion's Parquet scan instead of being one. A plain Parquet scan
//! that is serialised comes back with the stock reader, and would run unverified.

use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Statistics, internal_datafusion_err};
use datafusion::config::ConfigOptions;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::{DataSource, OpenArgs};
use datafusion::error::Result;
use datafusion::execution::object_store::DefaultObjectStoreRegistry;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{
    EquivalenceProperties, LexOrdering, PhysicalExpr, PhysicalSortExpr,
};
use datafusion::physical_plan::execution_plan::SchedulingType;
use datafusion::physical_plan::filter_pushdown::{FilterPushdownPropagation, PushedDown};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayFormatType, Partitioning, SortOrderPushdownResult};
use futures::StreamExt;

use super::early_filters::early_filters;
use super::layout::Layout;
use super::pieces::{self, Pace};
use super::reader::Reads;
use crate::engine::{may_come_from_aggregate, prunes_soundly};
use crate::error::{Error, without_panic};

#[derive(Clone, Debug)]
pub struct VerifiedSource {
    /// Always a `FileScanConfig`.
    pub parquet: Arc<dyn DataSource>,
    pub layout: Layout,
    pub description: Arc<[(&'static str, String)]>,
    /// The nested columns that some segment holds in another shape.
    pub reshaped: Arc<HashSet<String>>,
    pub reads: Arc<Reads>,
    /// How large its rows are, for the steps above it.
    pub row_bytes: u64,
    /// Whether the batches of some segment are smaller than usual.
    pub has_large_rows: bool,
    /// Whether it pays to fetch row groups ahead.
    pub hides_latency: bool,
    /// See [`Scan::filters_early`](super::Scan::filters_early).
    pub filters_early: bool,
}

impl VerifiedSource {
    fn around(&self, parquet: Arc<dyn DataSource>) -> Arc<dyn DataSource> {
        Arc::new(Self { parquet, ..self.clone() })
    }

    fn is_ordered(&self) -> bool {
        matches!(self.layout, Layout::Ordered(_))
    }

    /// `None` if DataFusion's own way of reading will do.
    fn pace(&self) -> Option<Pace> {
        let hides_latency = self.hides_latency && self.fetch().is_none();
        (self.is_ordered() || hides_latency || self.has_large_rows)
            .then(|| Pace::of(self.layout, hides_latency, self.has_large_rows))
    }

    fn config(&self) -> Result<&FileScanConfig> {
        (self.parquet.downcast_ref())
            .ok_or_else(|| internal_datafusion_err!("a verified scan lost its file list"))
    }

    fn may_prune_by(&self, filter: &Arc<dyn PhysicalExpr>, config: &ConfigOptions) -> Result<bool> {
        if may_come_from_aggregate(filter, config) {
            return Ok(false);
        }
        let source = self.config()?.file_source();
        let filter = match source.projection() {
            Some(projection) => projection.unproject_expr(filter)?,
            None => filter.clone(),
        };
        // The decoder would accept such a filter, and then find that it can't apply it.
        let is_reshaped =
            collect_columns(&filter).iter().any(|column| self.reshaped.contains(column.name()));
        Ok(!is_reshaped && prunes_soundly(&filter, source.table_schema().table_schema()))
    }
}

/// DataFusion looks up a store for every file scan, though our reader brings
/// its own. The embedder's registry need not have the one that the plan names.
fn with_stock_stores(context: &TaskContext) -> Arc<TaskContext> {
    let runtime = RuntimeEnv {
        object_store_registry: Arc::new(DefaultObjectStoreRegistry::new()),
        ..RuntimeEnv::clone(&context.runtime_env())
    };
    Arc::new(TaskContext::new(
        context.task_id(),
        context.session_id(),
        context.session_config().clone(),
        HashMap::new(),
        HashMap::new(),
        HashMap::new(),
        HashMap::new(),
        Arc::new(runtime),
    ))
}

fn undecodable(panic: &str) -> Error {
    Error::bad_input(format!(
        "the scan failed ({panic}); if a segment was written malformed, verify --deep names it"
    ))
}

impl DataSource for VerifiedSource {
    fn open(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.open_with_args(OpenArgs::new(partition, context))
    }

    fn open_with_args(&self, args: OpenArgs) -> Result<SendableRecordBatchStream> {
        let context = with_stock_stores(&args.context);
        let mut batches = match self.pace() {
            None => self.parquet.open_with_args(OpenArgs { context, ..args })?,
            Some(pace) => pieces::concatenate(self.config()?, args.partition, context, pace)?,
        };
        let (schema, reads, mut refused) = (batches.schema(), self.reads.clone(), false);
        let checked = futures::stream::poll_fn(move |waker| {
            if refused {
                return None.into();
            }
            let (polled, panic) = match without_panic(|| batches.poll_next_unpin(waker)) {
                Ok(polled) => (polled, None),
                Err(words) => (None.into(), Some(undecodable(&words))),
            };
            polled.map(|next| {
                let refusal = reads.refusal().cloned().or(panic);
                refused = refusal.is_some();
                refusal.map(|refusal| Err(refusal.into())).or(next)
            })
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, checked)))
    }

    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let end = if format == DisplayFormatType::TreeRender { "\n" } else { ", " };
        for (name, value) in &*self.description {
            write!(f, "{name}={value}{end}")?;
        }
        self.parquet.fmt_as(format, f)
    }

    fn repartitioned(
        &self,
        partitions: usize,
        min_file_bytes: usize,
        ordering: Option<LexOrdering>,
    ) -> Result<Option<Arc<dyn DataSource>>> {
        if self.is_ordered() {
            return Ok(None);
        }
        let parquet = self.parquet.repartitioned(partitions, min_file_bytes, ordering)?;
        Ok(parquet.map(|parquet| self.around(parquet)))
    }

    fn output_partitioning(&self) -> Partitioning {
        self.parquet.output_partitioning()
    }

    fn eq_properties(&self) -> EquivalenceProperties {
        self.parquet.eq_properties()
    }

    fn scheduling_type(&self) -> SchedulingType {
        self.parquet.scheduling_type()
    }

    fn partition_statistics(&self, partition: Option<usize>) -> Result<Arc<Statistics>> {
        self.parquet.partition_statistics(partition.filter(|_| !self.is_ordered()))
    }

    fn with_fetch(&self, limit: Option<usize>) -> Option<Arc<dyn DataSource>> {
        Some(self.around(self.parquet.with_fetch(limit)?))
    }

    fn fetch(&self) -> Option<usize> {
        self.parquet.fetch()
    }

    fn metrics(&self) -> ExecutionPlanMetricsSet {
        self.parquet.metrics()
    }

    fn try_swapping_with_projection(
        &self,
        projection: &ProjectionExprs,
    ) -> Result<Option<Arc<dyn DataSource>>> {
        let parquet = self.parquet.try_swapping_with_projection(projection)?;
        Ok(parquet.map(|parquet| self.around(parquet)))
    }

    /// Every filter reaches row groups and pages through here, also those that
    /// top-k sorts and joins fill in while they run.
    fn try_pushdown_filters(
        &self,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        config: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn DataSource>>> {
        let sound = filters
            .iter()
            .map(|filter| self.may_prune_by(filter, config))
            .collect::<Result<Vec<_>>>()?;
        let passed =
            filters.into_iter().zip(&sound).filter_map(|(filter, sound)| sound.then_some(filter));
        let passed =
            if self.filters_early { early_filters(passed.collect()) } else { passed.collect() };
        let pushed = self.parquet.try_pushdown_filters(passed, config)?;
        let mut answers = pushed.filters.into_iter().filter(|_| !self.filters_early);
        let answer =
            |sound: bool| sound.then(|| answers.next()).flatten().unwrap_or(PushedDown::No);
        Ok(FilterPushdownPropagation {
            filters: sound.into_iter().map(answer).collect(),
            updated_node: pushed.updated_node.map(|parquet| self.around(parquet)),
        })
    }

    fn try_pushdown_sort(
        &self,
        order: &[PhysicalSortExpr],
    ) -> Result<SortOrderPushdownResult<Arc<dyn DataSource>>> {
        if self.is_ordered() {
            return Ok(SortOrderPushdownResult::Unsupported);
        }
        // That is for a top-k sort, which reads little.
        let sorted = Self { hides_latency: false, ..self.clone() };
        self.parquet.try_pushdown_sort(order)?.try_map(|parquet| Ok(sorted.around(parquet)))
    }

    fn with_preserve_order(&self, preserve: bool) -> Option<Arc<dyn DataSource>> {
        Some(self.around(self.parquet.with_preserve_order(preserve || self.is_ordered())?))
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.parquet.apply_expressions(visit)
    }

    fn create_sibling_state(&self, config: &ConfigOptions) -> Option<Arc<dyn Any + Send + Sync>> {
        self.parquet.create_sibling_state(config).filter(|_| self.pace().is_none())
    }
}
