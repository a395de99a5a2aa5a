//! Runs plans on all cores, within the resources of a handle or of a statement.

use std::sync::{Arc, LazyLock};

use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::{StreamExt, TryStreamExt};

use super::memory::tuned;
use super::views::BeforeSorts;
use crate::error::{Error, Result};
use crate::runtime::cores;
use crate::scan::Batches;

/// The session for work that doesn't come from a user's own. It has one partition, so that no
/// operator reorders rows. Nothing is ever registered in it.
pub fn engine() -> &'static SessionContext {
    static ENGINE: LazyLock<SessionContext> = LazyLock::new(|| {
        let context =
            SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
        crate::engine::protect(&context);
        context
    });
    &ENGINE
}

/// Where a pool has a limit, has joins sort and merge, since a hash join can't spill.
pub fn spilling(mut state: SessionState, runtime: &RuntimeEnv) -> SessionState {
    let MemoryLimit::Finite(bytes) = runtime.memory_pool.memory_limit() else {
        return state;
    };
    *state.config_mut() = tuned(state.config().clone(), bytes);
    crate::engine::rebuilt(state, |it| it.with_physical_optimizer_rule(Arc::new(BeforeSorts)))
}

/// The embedder's resources, if there are any.
#[derive(Clone, Debug, Default)]
pub struct Executor(pub Option<Arc<RuntimeEnv>>);

impl Executor {
    pub(super) fn runtime(&self) -> Result<Arc<RuntimeEnv>> {
        let own = || RuntimeEnvBuilder::new().with_max_temp_directory_size(u64::MAX).build_arc();
        Ok(self.0.clone().map_or_else(own, Ok)?)
    }

    /// The rows come in any order.
    pub async fn run(&self, plan: LogicalPlan) -> Result<Batches> {
        let (mut state, runtime) = (engine().state(), self.runtime()?);
        state.config_mut().options_mut().execution.target_partitions = cores();
        let state = spilling(state, &runtime);
        let steps = state.create_physical_plan(&plan).await?;
        let context = TaskContext::from(&state).with_runtime(runtime);
        Ok(execute_stream(steps, context.into())?.map_err(Error::from).boxed())
    }
}
