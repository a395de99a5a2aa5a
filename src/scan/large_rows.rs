//! Keeps batches of large rows small. DataFusion counts only rows, and its filters, sorts and joins
//! gather as many as the session says.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::FilterExec;

use super::StreamExec;
use super::source::VerifiedSource;
use crate::engine::{rebuilt, wrapping_step};
use crate::row_bytes::rows_per_batch;

type Plan = Arc<dyn ExecutionPlan>;

/// How many rows with these columns make a batch, if they come from rows of this size.
pub(super) fn fitting_rows(row_bytes: u64, columns: &Schema) -> usize {
    let width = |data_type: &DataType| match data_type {
        DataType::Boolean | DataType::Null => 1,
        other => other.primitive_width().map_or(u64::MAX, |it| it as u64),
    };
    let most = columns.fields().iter().map(|it| width(it.data_type())).fold(0, u64::saturating_add);
    rows_per_batch(row_bytes.min(most), columns.fields().len())
}

/// Has the state's plans keep batches of large rows small.
pub fn with_fitted_batches(state: SessionState) -> SessionState {
    if state.physical_optimizers().iter().any(|rule| rule.name() == FitBatches.name()) {
        return state;
    }
    rebuilt(state, |it| it.with_physical_optimizer_rule(Arc::new(FitBatches)))
}

/// Lowers the batch size of the steps that large rows pass through.
#[derive(Debug)]
struct FitBatches;

fn row_bytes_of(leaf: &Plan) -> u64 {
    let scan = leaf.downcast_ref::<DataSourceExec>().and_then(|it| it.data_source().downcast_ref());
    let stream = || leaf.downcast_ref::<StreamExec>().map(|it| it.row_bytes);
    scan.map(|it: &VerifiedSource| it.row_bytes).or_else(stream).unwrap_or(0)
}

impl PhysicalOptimizerRule for FitBatches {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        if !plan.exists(|step| Ok(row_bytes_of(step) > 0))? {
            return Ok(plan);
        }
        let usual: usize = config.execution.batch_size.into();
        // For each step whose parent is yet to come, how large its rows are, and its batch size.
        let mut done = Vec::<(u64, usize)>::new();
        let under = |step: Plan, own: usize, outer: usize| match own == outer {
            true => step,
            false => Arc::new(BatchSize(step, own)) as Plan,
        };
        let fit = |step: Plan| {
            let inputs = done.split_off(done.len() - step.children().len());
            let row_bytes = inputs.iter().map(|it| it.0).fold(row_bytes_of(&step), u64::max);
            let fitting = fitting_rows(row_bytes, &step.schema()).min(usual);
            // A scan sizes the batches of each file by itself.
            let own = if inputs.is_empty() { usual } else { fitting };
            done.push((if fitting < usual { row_bytes } else { 0 }, own));
            let mut sizes = inputs.iter().map(|it| it.1);
            let step = step.map_children(|input| {
                let size = sizes.next().unwrap_or(own);
                Ok(Transformed::new_transformed(under(input, size, own), size != own))
            })?;
            match step.data.downcast_ref::<FilterExec>().filter(|_| own < usual) {
                Some(filter) => {
                    Ok(Transformed::yes(Arc::new(filter.with_batch_size(own)?) as Plan))
                }
                None => Ok(step),
            }
        };
        let plan = plan.transform_up(fit)?.data;
        Ok(under(plan, done.pop().map_or(usual, |it| it.1), usual))
    }

    fn name(&self) -> &str {
        "ledgerlake_fit_batches"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Runs its input with another batch size.
#[derive(Debug)]
struct BatchSize(Plan, usize);

wrapping_step!(BatchSize, 1 {
    fn execute(&self, at: usize, outer: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let context = TaskContext::new(
            outer.task_id(),
            outer.session_id(),
            outer.session_config().clone().with_batch_size(self.1),
            outer.scalar_functions().clone(),
            outer.higher_order_functions().clone(),
            outer.aggregate_functions().clone(),
            outer.window_functions().clone(),
            outer.runtime_env(),
        );
        self.0.execute(at, context.into())
    }
});
