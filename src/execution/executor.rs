//! Runs plans on all cores, within the resources of a handle or of a statement.

use std::sync::{Arc, LazyLock};

use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::{StreamExt, TryStreamExt};

use super::memory::tuned;
use super::memory_limited;
use super::views::BeforeSorts;
use crate::engine::protected;
use crate::error::{Error, Result};
use crate::runtime::cores;
use crate::scan::Batches;
use crate::scan::with_fitted_batches;

/// Makes a `SessionContext` of your own answer as a [`SqlSession`](crate::SqlSession) does: with
/// exact decimals, an error on overflow, and none of DataFusion's wrong answers that we know of.
///
/// It holds for SQL and for DataFrames, over any kind of table. Call it once the context has its
/// rules and its time zone. What only our own parser could mend is refused.
///
/// ```
/// use ledgerlake::datafusion::prelude::SessionContext;
///
/// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
/// let context = SessionContext::new();
/// ledgerlake::protect(&context);
///
/// assert_eq!(context.sql("SELECT 1 WHERE 0.1 + 0.2 = 0.3").await?.count().await?, 1);
/// assert!(context.sql("SELECT 4000000000 * 4000000000").await?.collect().await.is_err());
/// # Ok(()) }
/// ```
pub fn protect(context: &SessionContext) {
    let state = context.state_ref();
    let mut state = state.write();
    *state = with_fitted_batches(protected(state.clone()));
}

/// The session for work that doesn't come from a user's own. It has one partition, so that no
/// operator reorders rows. Nothing is ever registered in it.
pub fn engine() -> &'static SessionContext {
    static ENGINE: LazyLock<SessionContext> = LazyLock::new(|| {
        let context =
            SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
        protect(&context);
        context
    });
    &ENGINE
}

/// Where a pool has a limit, has the state's work spill.
pub fn spilling(mut state: SessionState, runtime: &RuntimeEnv) -> SessionState {
    if !matches!(runtime.memory_pool.memory_limit(), MemoryLimit::Finite(_)) {
        return state;
    }
    *state.config_mut() = tuned(state.config().clone(), &*runtime.memory_pool);
    crate::engine::rebuilt(state, |it| it.with_physical_optimizer_rule(Arc::new(BeforeSorts)))
}

/// The embedder's resources, if there are any.
#[derive(Clone, Debug, Default)]
pub struct Executor(pub Option<Arc<RuntimeEnv>>);

impl Executor {
    pub(super) fn runtime(&self) -> Result<Arc<RuntimeEnv>> {
        self.0.clone().map_or_else(|| memory_limited(SessionConfig::new(), None).map(|it| it.1), Ok)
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
