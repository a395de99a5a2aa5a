//! A batch of string views can hold on to a megabyte for each column, however few its rows. A sort
//! counts all of that, so under a small limit it would spill after each batch, or fail at the first.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::StreamExt;

use crate::engine::wrapping_step;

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

wrapping_step!(CompactViews {
    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let batches = self.0.execute(partition, context)?.map(compacted);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
});
