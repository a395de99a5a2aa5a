//! Ballista's scheduler and executor, with our codecs.

use std::io::{self, Write};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use ballista_core::error::BallistaError;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::{create_scheduler, start_grpc_service_with_listener};
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use ledgerlake::datafusion::prelude::SessionContext;
use ledgerlake::{Cluster, ClusterLogicalCodec, ClusterPhysicalCodec, SqlSession};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::sleep;

use super::args::{self, Executor, Network, Scheduler};
use crate::failure::{Failure, Outcome};
use crate::terminal::stderr::note;

/// Ballista's own default. The client's cores say nothing about the cluster's.
const PARTITIONS: usize = 16;
const HEARTBEAT_SECONDS: u64 = 1;
const POLL: Duration = Duration::from_millis(50);

fn scheduler_at(url: &str) -> Outcome<Cluster> {
    url.parse().map_err(|error: ledgerlake::Error| Failure::Usage(error.to_string()))
}

pub fn attach(session: SqlSession, url: &str) -> Outcome<SqlSession> {
    let state = session.context().state_ref();
    state.write().config_mut().options_mut().execution.target_partitions = PARTITIONS;
    Ok(session.with_cluster(scheduler_at(url)?))
}

pub async fn run(command: args::Cluster) -> Outcome {
    if log::set_logger(&Warnings).is_ok() {
        log::set_max_level(log::LevelFilter::Warn);
    }
    match command {
        args::Cluster::Scheduler(args) => scheduler(args).await,
        args::Cluster::Executor(args) => executor(args).await,
    }
}

async fn scheduler(args: Scheduler) -> Outcome {
    let timeout = args.executor_timeout.as_secs();
    if timeout < 3 * HEARTBEAT_SECONDS {
        return Err(Failure::Usage("--executor-timeout must be 3s or more".to_owned()));
    }
    let (host, listener) = (args.network.host()?, args.network.listen(args.port)?);
    let port = listener.local_addr()?.port();
    let config = Arc::new(SchedulerConfig {
        external_host: host.clone(),
        bind_port: port,
        override_logical_codec: Some(Arc::new(ClusterLogicalCodec::default())),
        override_physical_codec: Some(Arc::new(ClusterPhysicalCodec::default())),
        grpc_server_max_decoding_message_size: Cluster::MAX_MESSAGE_BYTES,
        grpc_server_max_encoding_message_size: Cluster::MAX_MESSAGE_BYTES,
        grpc_client_max_message_size: Cluster::MAX_MESSAGE_BYTES,
        executor_timeout_seconds: timeout,
        no_executors_grace_period_seconds: timeout,
        expire_dead_executor_interval_seconds: HEARTBEAT_SECONDS,
        // A finished job holds its list of segments until then.
        finished_job_state_clean_up_interval_seconds: 300,
        ..SchedulerConfig::default()
    });
    let cluster =
        crate::cluster::cores::recounted(&BallistaCluster::new_from_config(&config).await?);
    let scheduler = create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, config).await?;
    say(&format!("scheduler listening at df://{host}:{port}"));
    Ok(start_grpc_service_with_listener(listener, scheduler).await?)
}

async fn executor(args: Executor) -> Outcome {
    let (scheduler, host) = (scheduler_at(&args.scheduler)?, args.network.host()?);
    let mut work = tempfile::Builder::new();
    #[cfg(unix)]
    work.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let parent = args.work_dir.unwrap_or_else(std::env::temp_dir);
    let work = work.prefix("ledgerlake-").tempdir_in(&parent).map_err(|error| {
        let (parent, cause) = (parent.display(), error.kind());
        Failure::Other(format!("can't make a folder in {parent}: {cause}; give another --work-dir"))
    })?;
    tokio::select! {
        () = wait_for(&scheduler) => {}
        () = crate::terminal::interrupt::any() => return Ok(()),
    }
    // Ballista binds its ports itself, and tells the scheduler the numbers that it was given.
    let rows = args.network.listen(args.port.unwrap_or(0))?;
    let tasks = args.network.listen(args.task_port.unwrap_or(0))?;
    let (port, grpc_port) = (rows.local_addr()?.port(), tasks.local_addr()?.port());
    drop((rows, tasks));
    let options = args.storage.options.into_iter();
    let codec = options.fold(ClusterPhysicalCodec::default(), |codec, (name, value)| {
        codec.with_storage_option(name, value)
    });
    let config = Arc::new(ExecutorProcessConfig {
        bind_host: in_url(args.network.bind),
        external_host: Some(host.clone()),
        port,
        grpc_port,
        scheduler_host: scheduler.host().to_owned(),
        scheduler_port: scheduler.port(),
        vcores: args.cores.map_or(0, usize::from),
        memory_pool_size: args.memory_limit,
        work_dir: Some(work.path().display().to_string()),
        override_physical_codec: Some(Arc::new(codec)),
        // Ballista's own list lacks the functions on lists and maps.
        override_function_registry: Some(Arc::new((&SessionContext::new().state()).into())),
        grpc_max_decoding_message_size: Cluster::MAX_MESSAGE_BYTES,
        grpc_max_encoding_message_size: Cluster::MAX_MESSAGE_BYTES,
        executor_heartbeat_interval_seconds: HEARTBEAT_SECONDS,
        ..ExecutorProcessConfig::default()
    });
    let announce = async {
        while !config.health.is_ready() {
            sleep(POLL).await;
        }
        say(&format!("executor at {host}:{port} working for {scheduler}"));
        std::future::pending().await
    };
    tokio::select! {
        ended = start_executor_process(config.clone()) => Ok(ended?),
        never = announce => never,
    }
}

async fn wait_for(scheduler: &Cluster) {
    for tries in 0_u64.. {
        match TcpStream::connect(format!("{}:{}", scheduler.host(), scheduler.port())).await {
            Ok(_) => return,
            Err(error) if tries == 20 => note(&format!("waiting for {scheduler}: {error}")),
            Err(_) => {}
        }
        sleep(if tries < 20 { POLL } else { 20 * POLL }).await;
    }
}

impl Network {
    fn host(&self) -> Outcome<String> {
        if !self.bind.is_loopback() {
            note(
                "warning: Ballista neither authenticates nor encrypts; keep it to a trusted network",
            );
        }
        match &self.host {
            Some(host) => Ok(host.parse().map_or_else(|_| host.clone(), in_url)),
            None if self.bind.is_unspecified() => Err(Failure::Usage(format!(
                "with --bind {}, give the name that others reach this machine under with --host",
                self.bind
            ))),
            None => Ok(in_url(self.bind)),
        }
    }

    fn listen(&self, port: u16) -> Outcome<TcpListener> {
        let address = SocketAddr::new(self.bind, port);
        let listen = || {
            let socket =
                if address.is_ipv6() { TcpSocket::new_v6()? } else { TcpSocket::new_v4()? };
            socket.set_reuseaddr(cfg!(unix))?;
            // Connections inherit it. Ballista's scheduler doesn't set it, and its answers then
            // wait 40 ms each.
            socket.set_nodelay(true)?;
            socket.bind(address)?;
            socket.listen(1024)
        };
        listen().map_err(|error| Failure::Other(format!("can't listen on {address}: {error}")))
    }
}

fn in_url(address: IpAddr) -> String {
    if address.is_ipv6() { format!("[{address}]") } else { address.to_string() }
}

/// A server goes on when nobody reads its output.
fn say(line: &str) {
    let _ = writeln!(io::stdout(), "{line}");
}

impl From<BallistaError> for Failure {
    fn from(error: BallistaError) -> Self {
        Self::Other(error.to_string())
    }
}

struct Warnings;

impl log::Log for Warnings {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        // A shuffle warns each time that it spills, which is its ordinary work.
        metadata.target().starts_with("ballista") && !metadata.target().contains("sort_shuffle")
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata()) {
            note(&format!("warning: {}", record.args()));
        }
    }

    fn flush(&self) {}
}
