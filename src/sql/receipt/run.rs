//! Starts a receipt's statement.

use datafusion::common::DFSchemaRef;
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::physical_plan::execute_stream;

use super::determinism::{self, parse_query, refusal};
use super::record::Receipt;
use super::{parameters, single_partition};
use crate::error::Result;
use crate::read::PinnedSnapshot;
use crate::sql::{bind, relation};

pub type Run = (SendableRecordBatchStream, DFSchemaRef, Vec<PinnedSnapshot>);

/// `state` is sealed.
pub async fn start(state: &SessionState, receipt: &Receipt) -> Result<Run> {
    let params = parameters::values(&receipt.parameters)?;
    let mut plan =
        relation::plan(state, parse_query(state, &receipt.statement)?, Some(&params)).await?;
    determinism::check(&plan)?;
    let snapshots = bind::bind([&mut plan], state, None).await?;
    let steps = state.create_physical_plan(&plan).await?;
    if let Some(step) = single_partition::parallel_step(&steps)? {
        return Err(refusal(format_args!("its step {step} would run on several cores")));
    }
    Ok((execute_stream(steps, state.task_ctx())?, plan.schema().clone(), snapshots))
}
