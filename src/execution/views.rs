//! A batch of string views can hold on to a megabyte for each column, however few its rows. A sort
//! counts all of that, so under a small limit it would spill after each batch, or fail at the first.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::StreamExt;

type Plan = Arc<dyn ExecutionPlan>;

/// Puts [`CompactViews`] below each sort.
#[derive(Debug)]
pub struct BeforeSorts;

impl PhysicalOptimizerRule for BeforeSorts {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let compacted = plan.transform_up(|step| match step.is::<SortExec>() {
            true => step.map_children(|input| Ok(Transformed::yes(Arc::new(CompactViews(input))))),
            false => Ok(Transformed::no(step)),
        });
        compacted.data()
    }

    fn name(&self) -> &str {
        "ledgerlake_compact_views"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

#[derive(Debug)]
pub struct CompactViews(pub Plan);

fn compacted(batch: Result<RecordBatch>) -> Result<RecordBatch> {
    let (schema, columns, _) = batch?.into_parts();
    let compact = |values: ArrayRef| -> ArrayRef {
        match values.data_type() {
            DataType::Utf8View => Arc::new(values.as_string_view().gc()),
            DataType::BinaryView => Arc::new(values.as_binary_view().gc()),
            _ => values,
        }
    };
    Ok(RecordBatch::try_new(schema, columns.into_iter().map(compact).collect())?)
}

impl DisplayAs for CompactViews {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for CompactViews {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.0.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.0]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(children.pop().map_or(self, |child| Arc::new(Self(child))))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let batches = self.0.execute(partition, context)?.map(compacted);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
