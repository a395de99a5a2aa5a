//! A scan on the scheduler: segments dealt into partitions, and what is pushed down to them.
//!
//! Ballista cuts a plan down to a task's partitions only where it finds a `FileScanConfig`. Any
//! other leaf would be read whole by every task. So this is a file source, though one that can't
//! open a file, and that only our codec can write.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::internal_err;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileGroup, FileOpener, FileScanConfig, FileScanConfigBuilder, FileSource,
};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::DynamicFilterPhysicalExpr;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_plan::filter_pushdown::{FilterPushdownPropagation, PushedDown};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan};
use datafusion_proto::protobuf::PhysicalExprNode;
use object_store::ObjectStore;

use super::wire;

/// A large table gets more partitions than were asked for, so that a lost task is soon redone.
const PARTITION_BYTES: u64 = 4 << 30;
/// Opening a segment takes about as long as reading this much of one.
const OPENING_BYTES: u64 = 256 << 10;
/// The end of a scan's line in a plan, before its number.
pub const NUMBERED: &str = ", ledger_scan=";

/// The segments of one partition. They go as one file, since Ballista copies the list of files
/// for each task.
struct Partition(Vec<wire::Segment>);

#[derive(Clone)]
struct PartitionedScan {
    table: Arc<wire::Table>,
    schema: TableSchema,
    projection: ProjectionExprs,
    /// They only help the executor to skip row groups and pages.
    filters: Vec<Arc<dyn PhysicalExpr>>,
    metrics: ExecutionPlanMetricsSet,
}

pub fn scan(
    sent: &wire::RemoteTable,
    schema: SchemaRef,
    partitions: usize,
) -> FileScanConfigBuilder {
    let mut partitions = deal(&sent.segments, |segment| segment.size, partitions);
    partitions.resize(partitions.len().max(1), Vec::new());
    let groups = partitions.into_iter().map(|partition| {
        let bytes = partition.iter().map(|segment| segment.size).fold(0, u64::saturating_add);
        let file = PartitionedFile::new(format!("segments={}", partition.len()), bytes);
        FileGroup::new(vec![file.with_extension(Partition(partition))])
    });
    let all: Vec<_> = (0..schema.fields().len()).collect();
    let source = PartitionedScan {
        table: sent.table.clone().into(),
        projection: ProjectionExprs::from_indices(&all, &schema),
        schema: schema.into(),
        filters: Vec::new(),
        metrics: ExecutionPlanMetricsSet::new(),
    };
    FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), Arc::new(source))
        .with_file_groups(groups.collect())
}

/// Cuts the whole into equal shares, and gives each segment to the share that its middle lies in.
/// Filling one hand after another would overfill each, and leave the last one short.
fn deal<S: Clone>(segments: &[S], size: fn(&S) -> u64, partitions: usize) -> Vec<Vec<S>> {
    let weight = |segment| u128::from(size(segment)) + u128::from(OPENING_BYTES);
    let total: u128 = segments.iter().map(weight).sum();
    let share = total.div_ceil(partitions.max(1) as u128).min(PARTITION_BYTES.into());
    let mut end = 0;
    let place = |segment| {
        end += weight(segment);
        ((end - weight(segment) / 2) / share, segment)
    };
    let placed: Vec<_> = segments.iter().map(place).collect();
    let partitions = placed.chunk_by(|a, b| a.0 == b.0);
    partitions
        .map(|partition| partition.iter().map(|&(_, segment)| segment.clone()).collect())
        .collect()
}

pub fn plan(scan: FileScanConfigBuilder) -> Arc<dyn ExecutionPlan> {
    DataSourceExec::from_data_source(scan.build())
}

/// What one task is to read, if `node` is such a scan.
pub fn task_scan_of(
    node: &dyn ExecutionPlan,
    encode: impl Fn(&Arc<dyn PhysicalExpr>) -> Result<PhysicalExprNode>,
) -> Result<Option<wire::TaskScan>> {
    let found = node.downcast_ref::<DataSourceExec>().and_then(|scan| {
        let config = scan.data_source().downcast_ref::<FileScanConfig>()?;
        Some((config, config.file_source().downcast_ref::<PartitionedScan>()?))
    });
    let Some((config, source)) = found else {
        return Ok(None);
    };
    let mut segments = Vec::new();
    for file in config.file_groups.iter().flat_map(FileGroup::iter) {
        match (file.extension::<Partition>(), &file.range) {
            (Some(partition), None) => segments.extend_from_slice(&partition.0),
            _ => return internal_err!("a ledger scan's partitions were rearranged"),
        }
    }
    Ok(Some(wire::TaskScan {
        table: wire::Table::clone(&source.table),
        segments,
        partitions: config.file_groups.len() as u32,
        limit: config.limit.map(|rows| rows as u64),
        filters: source.filters.iter().map(&encode).collect::<Result<_>>()?,
        columns: source.projection.expr_iter().map(|expr| encode(&expr)).collect::<Result<_>>()?,
        names: source.projection.iter().map(|column| column.alias.clone()).collect(),
    }))
}

impl FileSource for PartitionedScan {
    fn create_file_opener(
        &self,
        _: Arc<dyn ObjectStore>,
        _: &FileScanConfig,
        _: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        internal_err!("a ledger scan for a cluster runs only on its executors")
    }

    fn table_schema(&self) -> &TableSchema {
        &self.schema
    }

    fn with_batch_size(&self, _: usize) -> Arc<dyn FileSource> {
        Arc::new(self.clone())
    }

    fn projection(&self) -> Option<&ProjectionExprs> {
        Some(&self.projection)
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        &self.metrics
    }

    fn file_type(&self) -> &str {
        "ledgerlake"
    }

    fn fmt_extra(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.filters.iter().try_for_each(|filter| write!(f, ", predicate={filter}"))?;
        write!(f, ", {}{NUMBERED}{}", self.table.description, self.table.number)
    }

    fn supports_repartitioning(&self) -> bool {
        false
    }

    fn try_pushdown_filters(
        &self,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        _: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn FileSource>>> {
        let (answers, mut source) = (vec![PushedDown::No; filters.len()], self.clone());
        for filter in filters {
            // What would fill such a filter in may run on another machine.
            let is_dynamic = filter.exists(|part| Ok(part.is::<DynamicFilterPhysicalExpr>()))?;
            if !is_dynamic && !source.filters.contains(&filter) {
                source.filters.push(filter);
            }
        }
        Ok(FilterPushdownPropagation { filters: answers, updated_node: Some(Arc::new(source)) })
    }

    fn try_pushdown_projection(
        &self,
        projection: &ProjectionExprs,
    ) -> Result<Option<Arc<dyn FileSource>>> {
        let projection = self.projection.try_merge(projection)?;
        Ok(Some(Arc::new(Self { projection, ..self.clone() })))
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        for expr in self.filters.iter().chain(self.projection.iter().map(|column| &column.expr)) {
            if visit(expr)? == TreeNodeRecursion::Stop {
                return Ok(TreeNodeRecursion::Stop);
            }
        }
        Ok(TreeNodeRecursion::Continue)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(sizes: &[u64], partitions: usize) -> Vec<usize> {
        let partitions = deal(sizes, |&size| size, partitions);
        assert_eq!(partitions.concat(), sizes);
        partitions.iter().map(Vec::len).collect()
    }

    #[test]
    fn segments_of_nearly_one_size_are_dealt_evenly() {
        let growing: Vec<u64> = (0..20).map(|number| 8_000_000 + number * 1_000).collect();
        assert_eq!(counts(&growing, 4), [5; 4]);
        assert_eq!(counts(&growing[..3], 4), [1; 3]);
    }

    #[test]
    fn a_large_table_gets_more_hands_and_no_size_overflows() {
        assert_eq!(counts(&[(1 << 30) - OPENING_BYTES; 12], 2), [4; 3]);
        assert_eq!(counts(&[u64::MAX; 3], 1), [1; 3]);
        assert_eq!(counts(&[0, 0], 0), [2]);
        assert_eq!(counts(&[], 4), [0; 0]);
    }
}
