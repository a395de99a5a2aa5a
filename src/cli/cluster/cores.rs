//! Keeps the scheduler's count of its executors' free cores right.
//!
//! When Ballista 55 starts a stage again, it never gives back the cores of the tasks that it
//! stops, and at last no task can be placed. So the cores in use are counted afresh each time.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use ballista_core::JobId;
use ballista_core::error::Result;
use ballista_core::serde::protobuf::ExecutorHeartbeat;
use ballista_core::serde::scheduler::{ExecutorData, ExecutorMetadata};
use ballista_scheduler::cluster::{
    BallistaCluster, BoundTask, ClusterState, ClusterStateEventStream, ExecutorSlot,
};
use ballista_scheduler::config::TaskDistributionPolicy;
use ballista_scheduler::state::task_manager::JobInfoCache;
use tokio::sync::Mutex;

struct Recounted {
    inner: Arc<dyn ClusterState>,
    /// For each executor, the cores that `inner` takes to be in use.
    taken: Mutex<HashMap<String, u32>>,
}

pub fn recounted(cluster: &BallistaCluster) -> BallistaCluster {
    let state = Recounted { inner: cluster.cluster_state(), taken: Mutex::default() };
    BallistaCluster::new(Arc::new(state), cluster.job_state())
}

async fn in_use(jobs: &HashMap<JobId, JobInfoCache>) -> HashMap<String, u32> {
    let mut cores = HashMap::new();
    for job in jobs.values() {
        let graph = job.execution_graph.read().await;
        for task in graph.running_tasks() {
            let used = graph.task_vcores(task.stage_id, task.task_id).unwrap_or(0);
            *cores.entry(task.executor_id).or_default() += used;
        }
    }
    cores
}

#[async_trait]
impl ClusterState for Recounted {
    async fn bind_schedulable_tasks(
        &self,
        policy: TaskDistributionPolicy,
        jobs: Arc<HashMap<JobId, JobInfoCache>>,
        executors: Option<HashSet<String>>,
    ) -> Result<Vec<BoundTask>> {
        let (mut taken, in_use) = (self.taken.lock().await, in_use(&jobs).await);
        let freed = taken.iter_mut().map(|(executor, cores)| {
            let freed = cores.saturating_sub(in_use.get(executor).copied().unwrap_or(0));
            *cores -= freed;
            (executor.clone(), freed)
        });
        self.inner.unbind_tasks(freed.collect()).await?;
        let tasks = self.inner.bind_schedulable_tasks(policy, jobs, executors).await?;
        for (executor, task) in &tasks {
            *taken.entry(executor.clone()).or_default() += task.vcores_consumed;
        }
        Ok(tasks)
    }

    async fn unbind_tasks(&self, _: Vec<ExecutorSlot>) -> Result<()> {
        Ok(())
    }

    async fn register_executor(&self, executor: ExecutorMetadata, has: ExecutorData) -> Result<()> {
        self.taken.lock().await.remove(&executor.id);
        self.inner.register_executor(executor, has).await
    }

    async fn remove_executor(&self, id: &str) -> Result<()> {
        self.taken.lock().await.remove(id);
        self.inner.remove_executor(id).await
    }

    async fn init(&self) -> Result<()> {
        self.inner.init().await
    }

    async fn save_executor_metadata(&self, executor: ExecutorMetadata) -> Result<()> {
        self.inner.save_executor_metadata(executor).await
    }

    async fn get_executor_metadata(&self, id: &str) -> Result<ExecutorMetadata> {
        self.inner.get_executor_metadata(id).await
    }

    async fn registered_executor_metadata(&self) -> Vec<ExecutorMetadata> {
        self.inner.registered_executor_metadata().await
    }

    async fn save_executor_heartbeat(&self, heartbeat: ExecutorHeartbeat) -> Result<()> {
        self.inner.save_executor_heartbeat(heartbeat).await
    }

    fn executor_heartbeats(&self) -> HashMap<String, ExecutorHeartbeat> {
        self.inner.executor_heartbeats()
    }

    fn get_executor_heartbeat(&self, id: &str) -> Option<ExecutorHeartbeat> {
        self.inner.get_executor_heartbeat(id)
    }

    async fn cluster_state_events(&self) -> Result<ClusterStateEventStream> {
        self.inner.cluster_state_events().await
    }
}
