//! One plan's run on the cluster, seen from the client.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::compute::cast;
use ballista_core::execution_plans::DistributedQueryExec;
use ballista_core::extension::{
    BallistaGrpcMetadataInterceptor, SessionConfigExt, SessionConfigHelperExt,
};
use ballista_core::serde::protobuf::job_status::Status;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{CancelJobParams, GetJobMetricsParams, GetJobStatusParams};
use ballista_core::utils::{GrpcClientConfig, create_grpc_client_endpoint};
use datafusion::catalog::Session;
use datafusion::config::Extensions;
use datafusion::error::DataFusionError;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionConfig;
use datafusion_proto::protobuf::LogicalPlanNode;
use futures::{StreamExt, TryStreamExt, stream};
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Channel;

use super::scans::Scans;
use super::{Cluster, ClusterLogicalCodec, failure, single_attempt};
use crate::error::{Error, ErrorKind, Result};
use crate::scan::{Batches, RowSource};

/// How long a job may take before we ask whether anything is there to run it.
const PATIENCE: Duration = Duration::from_secs(3);
const MAX_RUNS: usize = 3;

type Submission = DistributedQueryExec<LogicalPlanNode>;
type Scheduler = SchedulerGrpcClient<InterceptedService<Channel, BallistaGrpcMetadataInterceptor>>;
type Failure = Box<dyn std::error::Error + Send + Sync>;

pub struct Job {
    cluster: Cluster,
    config: SessionConfig,
    session_id: String,
    plan: LogicalPlan,
    scans: Arc<Scans>,
    /// What `EXPLAIN` says of the plan.
    pub outline: String,
    /// For `EXPLAIN ANALYZE`: the stages as they ran, with their metrics.
    pub analysis: Option<OnceLock<String>>,
}

/// Cancels the job if nobody waits for it any more.
struct Waiting(Option<(Arc<Job>, Arc<Submission>)>);

/// DataFusion writes and reads plans by recursion, and an ordinary one can fill a thread's stack.
pub fn with_stack<T>(work: impl FnOnce() -> T) -> T {
    const BYTES: usize = 64 << 20;
    stacker::maybe_grow(BYTES, BYTES, work)
}

impl Job {
    pub fn new(
        cluster: &Cluster,
        session: &dyn Session,
        plan: LogicalPlan,
        scans: Arc<Scans>,
    ) -> Self {
        // Every setting goes with the plan, and an embedder's own may be credentials.
        let (mut config, ballista) = (session.config().clone(), session.config().ballista_config());
        config.options_mut().extensions = Extensions::new();
        let config = config.with_option_extension(ballista).ballista_restricted_configuration();
        let name = single_attempt::job_name(&scans.marker, single_attempt::name_in(&config));
        Self {
            cluster: cluster.clone(),
            // It can drop the sort above a join, and can wait for ever once an executor is lost.
            config: config
                .with_ballista_adaptive_query_planner(false)
                .with_ballista_job_name(&name),
            session_id: session.session_id().to_owned(),
            plan,
            scans,
            outline: String::new(),
            analysis: None,
        }
    }

    pub fn run(self: Arc<Self>) -> Batches {
        let job = self.clone();
        let ended = async move {
            for _ in 0..MAX_RUNS {
                match job.clone().run_once().await? {
                    Some(batches) => return Ok(batches),
                    None => tracing::warn!("{} lost an executor, and with it a job", job.cluster),
                }
            }
            let problem = format!("{} lost an executor in each of {MAX_RUNS} tries", job.cluster);
            Err(Error::new(ErrorKind::Unavailable, problem))
        };
        stream::once(ended).try_flatten().map(move |batch| self.conform(batch?)).boxed()
    }

    /// Ballista gives no row before the whole job has succeeded. `None` if it must be run again.
    async fn run_once(self: Arc<Self>) -> Result<Option<Batches>> {
        let submission = Arc::new(Submission::with_extension(
            self.cluster.endpoint(self.config.ballista_use_tls()),
            self.config.ballista_config(),
            self.plan.clone(),
            Arc::new(ClusterLogicalCodec::around(self.config.ballista_logical_extension_codec())),
            self.session_id.clone(),
        ));
        let context = TaskContext::default().with_session_config(self.config.clone());
        let mut batches = with_stack(|| submission.execute(0, context.into()))?;
        let mut waiting = Waiting(Some((self.clone(), submission.clone())));
        let first = tokio::select! {
            first = batches.next() => first,
            never = self.warn_if_idle() => never,
        };
        waiting.0 = None;
        let refusal = single_attempt::refusal(&self.config);
        let is_refusal = |text: String| refusal.is_some_and(|words| text.contains(&words));
        if let Some(Err(error)) = first {
            return if is_refusal(error.to_string()) { Ok(None) } else { self.fail(error).await };
        }
        let is_sound = self.settle(&submission).await;
        let lost = |error: Failure| failure::of_ballista(&format!("{error:?}"), &self.cluster);
        Ok(is_sound.map_err(lost)?.then(|| {
            stream::iter(first)
                .chain(batches)
                .or_else(move |error| self.clone().fail(error))
                .boxed()
        }))
    }

    async fn warn_if_idle<T>(&self) -> T {
        tokio::time::sleep(PATIENCE).await;
        if self.cluster.lacks_executors().await {
            tracing::warn!("the scheduler at {} has no executors; waiting for one", self.cluster);
        }
        std::future::pending().await
    }

    async fn fail<T>(self: Arc<Self>, error: DataFusionError) -> Result<T> {
        let text = error.find_root().message().into_owned();
        let of_scan = self.scans.failure_in(&text).await;
        Err(of_scan.unwrap_or_else(|| failure::of_ballista(&text, &self.cluster)))
    }

    /// On the way, dictionaries are spelled out and metadata may be lost.
    fn conform(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let schema = self.plan.schema().inner();
        let columns = batch.columns().iter().zip(schema.fields());
        let columns = columns.map(|(column, field)| cast(column, field.data_type()));
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        let columns = columns.collect::<Result<_, _>>()?;
        Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
    }

    /// Whether the job's rows are each there once. If so, its work is counted.
    async fn settle(&self, submission: &Submission) -> Result<bool, Failure> {
        let job_id: String = submission.job_id().ok_or("the job has no id")?.into();
        let mut scheduler = self.scheduler().await?;
        let mut beside = scheduler.clone();
        let (status, metrics) = tokio::join!(
            scheduler.get_job_status(GetJobStatusParams { job_id: job_id.clone() }),
            beside.get_job_metrics(GetJobMetricsParams { job_id }),
        );
        match status?.into_inner().status.and_then(|job| job.status) {
            Some(Status::Successful(job)) if !single_attempt::has_repeats(&job) => {}
            _ => return Ok(false),
        }
        match metrics {
            Ok(metrics) => self.scans.count(&metrics.into_inner().stages),
            Err(error) => tracing::warn!("the stats lack the cluster's work: {error}"),
        }
        if let Some(analysis) = &self.analysis {
            let _ = analysis.set(submission.explain_executed_plan(&self.config, true).await?);
        }
        Ok(true)
    }

    async fn scheduler(&self) -> Result<Scheduler, Failure> {
        let (url, ballista) =
            (self.cluster.endpoint(self.config.ballista_use_tls()), self.config.ballista_config());
        let mut endpoint =
            create_grpc_client_endpoint(url, Some(&GrpcClientConfig::from(&ballista)))?;
        if let Some(own) = self.config.ballista_override_create_grpc_client_endpoint() {
            endpoint = own.configure_endpoint(endpoint)?;
        }
        let headers = Arc::unwrap_or_clone(self.config.ballista_grpc_interceptor());
        let scheduler = SchedulerGrpcClient::with_interceptor(endpoint.connect().await?, headers);
        Ok(scheduler.max_decoding_message_size(ballista.grpc_client_max_message_size()))
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        if let Some((job, submission)) = self.0.take()
            && let (Some(id), Ok(runtime)) =
                (submission.job_id(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(async move {
                let request = CancelJobParams { job_id: id.into() };
                job.scheduler().await.ok()?.cancel_job(request).await.ok()
            });
        }
    }
}

impl RowSource for Job {
    fn open(self: Arc<Self>, _: usize, _: Arc<TaskContext>) -> Result<Batches> {
        Ok(self.run())
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ClusterJob: scheduler={}", self.cluster)?;
        let plan = self.analysis.as_ref().and_then(OnceLock::get).unwrap_or(&self.outline);
        plan.lines().try_for_each(|line| write!(f, "\n  | {line}"))
    }
}
