//! Queries on Apache DataFusion Ballista.
//!
//! The client resolves each point and skips segments by the ledger's bounds, as it does alone.
//! `split` cuts what is `eligible` out of the plan, as `job`s. In each, a scan has become a
//! `remote_table`: the paths, sizes, digests and columns of its segments. The scheduler deals those
//! into partitions (`partitioned_scan`), and an executor's `task` reads its share through the verifying
//! reader. No plan in between holds a stock Parquet scan, so none can run unverified.

mod address;
mod codecs;
mod eligible;
mod failure;
mod full_check;
mod hash_plan;
mod job;
mod partitioned_scan;
mod remote_table;
mod scans;
mod single_attempt;
mod split;
mod stores;
mod task;
mod wire;

use std::sync::Arc;

use ballista_core::config::BALLISTA_CLIENT_GRPC_MAX_MESSAGE_SIZE;
use ballista_core::extension::SessionConfigExt;
use ballista_core::optimizer::with_ballista_optimizer_rules;
use datafusion::execution::SessionState;
use futures::future::BoxFuture;

pub use address::Cluster;
pub use codecs::{ClusterLogicalCodec, ClusterPhysicalCodec};

use crate::engine::rebuilt;
use crate::error::Result;
use crate::read::PinnedSnapshot;
use crate::sql::{Remote, SqlSession};

impl SqlSession {
    /// Runs this session's queries on a Ballista cluster, whose scheduler and executors
    /// have [`ClusterLogicalCodec`] and [`ClusterPhysicalCodec`].
    ///
    /// The context should be an ordinary one, not Ballista's. Its `target_partitions` is the
    /// cluster's parallelism. This process still reads the ledger and any table that only it
    /// can reach, does all the writing, and runs `DELETE`, `UPDATE` and receipts whole.
    ///
    /// ```
    /// use ledgerlake::SqlSession;
    /// use ledgerlake::datafusion::prelude::{SessionConfig, SessionContext};
    ///
    /// let config = SessionConfig::new().with_target_partitions(64);
    /// let session = SqlSession::new(SessionContext::new_with_config(config))
    ///     .with_cluster("df://localhost:50050".parse()?);
    /// # Ok::<_, ledgerlake::Error>(())
    /// ```
    #[must_use]
    pub fn with_cluster(self, cluster: Cluster) -> Self {
        let state = self.context().state_ref();
        let mut state = state.write();
        let config = state.config_mut();
        if !config.ballista_config().settings().contains_key(BALLISTA_CLIENT_GRPC_MAX_MESSAGE_SIZE)
        {
            let limit = Cluster::MAX_MESSAGE_BYTES as usize;
            *config = config.clone().with_ballista_grpc_client_max_message_size(limit);
        }
        drop(state);
        self.with_remote(Arc::new(cluster))
    }
}

impl Remote for Cluster {
    fn check<'a>(
        &'a self,
        state: &'a SessionState,
        pinned: &'a PinnedSnapshot,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(full_check::on_executors(self, state, pinned))
    }

    fn adopt(&self, mut state: SessionState) -> SessionState {
        let planner =
            split::Planner { cluster: self.clone(), local: state.query_planner().clone() };
        // A job's rows may be in an order that the plan around it knows nothing of.
        state.config_mut().options_mut().optimizer.enable_round_robin_repartition = false;
        let mut rules = with_ballista_optimizer_rules(state.optimizers());
        // What these write can't be read back. The scheduler applies them itself.
        let leaf_rules = ["extract_leaf_expressions", "push_down_leaf_projections"];
        rules.retain(|rule| !leaf_rules.contains(&rule.name()));
        rebuilt(state, |builder| {
            builder.with_optimizer_rules(rules).with_query_planner(Arc::new(planner))
        })
    }
}
