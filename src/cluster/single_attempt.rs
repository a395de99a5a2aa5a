//! Keeps Ballista from running a stage twice.
//!
//! When an executor is lost, Ballista 55 starts the stages that read from it again, but keeps
//! what their finished tasks had already handed on, so rows come twice. Such a task fails here
//! instead, and the client starts the whole job again.

use std::collections::HashSet;
use std::sync::Arc;

use ballista_core::config::{BALLISTA_JOB_NAME, BallistaConfig};
use ballista_core::execution_plans::ShuffleReaderExec;
use ballista_core::serde::protobuf::SuccessfulJob;
use datafusion::common::{exec_err, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionConfig;

use crate::engine::wrapping_step;

/// Starts the names of our jobs. Others on the cluster are left alone.
const OURS: &str = "ledgerlake ";

/// The name for a job, from a random marker and the name that the user chose, if any.
pub fn job_name(marker: &str, chosen: Option<&str>) -> String {
    format!("{OURS}{marker} {}", chosen.unwrap_or_default())
}

pub fn name_in(config: &SessionConfig) -> Option<&str> {
    let ballista = config.options().extensions.get::<BallistaConfig>()?;
    ballista.settings().get(BALLISTA_JOB_NAME).map(String::as_str)
}

/// The words that such a task fails with. No user's value holds the marker.
pub fn refusal(config: &SessionConfig) -> Option<String> {
    let marker = name_in(config)?.strip_prefix(OURS)?.split(' ').next()?;
    Some(format!("job {marker} lost an executor"))
}

/// The last stage's lost tasks are run again too, and both results are listed.
pub fn has_repeats(job: &SuccessfulJob) -> bool {
    let mut seen = HashSet::new();
    let partitions = job.partition_location.iter().filter_map(|rows| rows.partition_id.as_ref());
    !partitions.map(|id| id.partition_id).all(|partition| seen.insert(partition))
}

pub fn guard(node: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
    if node.is::<ShuffleReaderExec>() { Arc::new(FirstAttempt(node)) } else { node }
}

/// Ballista names a task `TID job/stage.attempt/task.attempt`.
fn stage_attempt(task: &str) -> Option<u32> {
    task.rsplit('/').nth(1)?.split_once('.')?.1.parse().ok()
}

#[derive(Debug)]
struct FirstAttempt(Arc<dyn ExecutionPlan>);

wrapping_step!(FirstAttempt {
    fn execute(&self, at: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        if let Some(refusal) = refusal(context.session_config()) {
            match context.task_id().as_deref().and_then(stage_attempt) {
                Some(0) => {}
                Some(_) => return exec_err!("{refusal}"),
                None => return internal_err!("a task doesn't say which attempt it is"),
            }
        }
        self.0.execute(at, context)
    }
});

#[cfg(test)]
mod tests {
    use ballista_core::serde::protobuf::{PartitionId, PartitionLocation};

    use super::*;

    #[test]
    fn a_second_attempt_shows_in_a_task_s_name_and_in_a_job_s_results() {
        let names = ["TID a/b/3.0/7.1", "TID a/3.12/7.0", "other"];
        assert_eq!(names.map(stage_attempt), [Some(0), Some(12), None]);
        let located = |partition_id| PartitionLocation {
            partition_id: Some(PartitionId { partition_id, ..PartitionId::default() }),
            ..PartitionLocation::default()
        };
        let job = |partitions: [u32; 3]| SuccessfulJob {
            partition_location: partitions.map(located).into(),
            ..SuccessfulJob::default()
        };
        assert_eq!([[0, 2, 1], [0, 1, 0]].map(|ids| has_repeats(&job(ids))), [false, true]);
    }
}
