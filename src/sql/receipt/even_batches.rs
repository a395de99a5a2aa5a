//! Cuts what leaves each filter into batches of one size.
//!
//! Where batches end steers a sum of floats. That would depend on which pages a scan skips, and an
//! erasure changes the pages of the columns that it writes again.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, TryStreamExt};

use crate::engine::wrapping_step;
use crate::read::evenly_cut;

type Plan = Arc<dyn ExecutionPlan>;

/// It comes after all other rules.
#[derive(Debug)]
pub struct EvenFilters;

impl PhysicalOptimizerRule for EvenFilters {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let wrap = |node: Plan| match node.is::<FilterExec>() {
            true => Ok(Transformed::yes(Arc::new(EvenBatches(node)) as Plan)),
            false => Ok(Transformed::no(node)),
        };
        plan.transform_up(wrap).data()
    }

    fn name(&self) -> &str {
        "even_filters"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

#[derive(Debug)]
struct EvenBatches(Plan);

wrapping_step!(EvenBatches {
    fn execute(&self, at: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let rows = evenly_cut(self.schema(), self.0.execute(at, context)?.err_into().boxed());
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows.err_into())))
    }
});
