//! TPC-H on a scheduler and two executors, beside Ballista on the same files; and what a plan
//! and its requests cost as a table grows.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ballista_core::extension::{SessionConfigExt, SessionStateExt};
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ledgerlake::datafusion::execution::runtime_env::RuntimeEnv;
use ledgerlake::datafusion::prelude::{SessionConfig, SessionContext};
use ledgerlake::object_store::ObjectStore;
use ledgerlake::{
    AppendableTable, Cluster, ClusterPhysicalCodec, CompactOptions, Rows, SqlSession, Verify,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::data::{self, LINEITEM_APPENDS};
use crate::remote::Slow;
use crate::report::{header, row};
use crate::workload::sql;
use crate::{Bench, Result, alone, history, median, timed, tpch};

const RUNS: usize = 7;
const PARTITIONS: usize = 4;
const TARGET: f64 = 1.15;

/// The scheduler comes first. All are killed when this is dropped.
struct Servers(Vec<Child>);

impl Servers {
    fn start(executors: usize, work: &Path) -> Result<(Self, Cluster)> {
        let mut servers = Self(Vec::new());
        let url = servers.add(&["scheduler", "--port", "0"])?;
        for _ in 0..executors {
            let work = work.to_string_lossy();
            servers.add(&["executor", "--scheduler", &url, "--cores", "1", "--work-dir", &work])?;
        }
        Ok((servers, url.parse()?))
    }

    /// Waits until it is ready, and gives the scheduler's URL.
    fn add(&mut self, args: &[&str]) -> Result<String> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ledgerlake"));
        let mut server = command.arg("cluster").args(args).stdout(Stdio::piped()).spawn()?;
        let (output, mut line) = (server.stdout.take(), String::new());
        self.0.push(server);
        BufReader::new(output.ok_or("no pipe")?).read_line(&mut line)?;
        Ok(line.split_whitespace().last().ok_or("a server didn't start")?.to_owned())
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        for server in self.0.iter_mut().rev() {
            let _ = server.kill().and_then(|()| server.wait());
        }
    }
}

fn session(cluster: &Cluster) -> SqlSession {
    let config = SessionConfig::new().with_target_partitions(PARTITIONS);
    SqlSession::new(SessionContext::new_with_config(config)).with_cluster(cluster.clone())
}

pub async fn run(bench: &mut Bench) -> Result {
    let work = bench.folder.join("shuffles");
    crate::empty(&work)?;
    queries(bench, &work).await?;
    plans(bench, &work).await?;
    requests(&work).await?;
    crate::empty(&work)
}

async fn queries(bench: &mut Bench, work: &Path) -> Result {
    let (folder, (_servers, cluster)) = (tpch::tables(bench).await?, Servers::start(2, work)?);
    let config = SessionConfig::new_with_ballista().with_target_partitions(PARTITIONS);
    let config = config.with_ballista_adaptive_query_planner(false);
    let state = SessionContext::new_with_config(config).state();
    let plain = state.upgrade_for_ballista(format!("http://127.0.0.1:{}", cluster.port()))?;
    let (plain, ours) =
        (SessionContext::new_with_state(plain), [(); 2].map(|()| session(&cluster)));
    let medians = tpch::compare(&folder, ("Ballista", &plain), &ours, RUNS).await?;
    for (side, level) in (1..).zip(tpch::LEVELS) {
        let mut add = |name: &str, ms: [f64; 3]| {
            let work = format!("cluster, {name}, `{level}`");
            bench.report.add(&work, ms[side], ("Ballista", ms[0]), "ms", TARGET);
        };
        add("scan for Q1", medians[0]);
        add("scan for Q6", medians[5]);
        add("TPC-H, geometric mean", tpch::geometric_means(&medians));
    }
    let mut hashing = Vec::new();
    for _ in 0..RUNS {
        let (session, table) =
            (session(&cluster), AppendableTable::open(folder.join("lineitem")).await?);
        session.context().register_table("lineitem", table.provider()?)?;
        hashing.push(timed(async { Ok(session.sql(&sql(6)?).await?) }).await?.0);
    }
    println!("\n- A new handle at `full` has `lineitem` hashed in {:.0} ms\n", median(&hashing));
    Ok(())
}

/// Passes connections on to the scheduler, and counts the bytes that go to it.
async fn meter(scheduler: &Cluster) -> Result<(Cluster, Arc<AtomicU64>)> {
    let (listener, port) = (tokio::net::TcpListener::bind("127.0.0.1:0").await?, scheduler.port());
    let (address, sent) =
        (listener.local_addr()?.to_string().parse()?, Arc::<AtomicU64>::default());
    let count = sent.clone();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await
            && let Ok(server) = tokio::net::TcpStream::connect(("127.0.0.1", port)).await
        {
            let _ = client.set_nodelay(true).and(server.set_nodelay(true));
            let ((mut asked, mut back), (mut answered, mut on)) =
                (client.into_split(), server.into_split());
            let (count, mut bytes) = (count.clone(), vec![0; 1 << 20]);
            tokio::spawn(async move { tokio::io::copy(&mut answered, &mut back).await });
            tokio::spawn(async move {
                while let Ok(read @ 1..) = asked.read(&mut bytes).await {
                    count.fetch_add(read as u64, Ordering::Relaxed);
                    let _ = on.write_all(&bytes[..read]).await;
                }
            });
        }
    });
    Ok((address, sent))
}

async fn plans(bench: &Bench, work: &Path) -> Result {
    let table = data::writer(history::table(bench, false).await?).await?;
    header(&[
        "segments",
        "sent to the scheduler, MB",
        "query, ms",
        "scheduler's peak MB",
        "an executor's",
    ]);
    for segments in [1_000, 10_000, history::EVENTS] {
        let (servers, cluster) = Servers::start(2, work)?;
        let (cluster, sent) = meter(&cluster).await?;
        let session = session(&cluster);
        session.context().register_table("t", table.provider()?)?;
        let sql = format!("SELECT sum(qty) FROM t AS OF EVENT {}", segments - 1);
        let (ms, stats) = timed(async {
            let query = session.sql(&sql).await?;
            Ok(query.collect().await.map(|_| query.stats())?)
        })
        .await?;
        assert_eq!(stats[0].segments_scanned, segments);
        let peak = |at: usize| alone::peak_megabytes(servers.0[at].id());
        row(
            &segments.to_string(),
            [sent.load(Ordering::Relaxed) as f64 / 1e6, ms, peak(0)?, peak(1)?],
        );
    }
    Ok(())
}

fn runtime_with(store: Arc<dyn ObjectStore>) -> Result<Arc<RuntimeEnv>> {
    let runtime = RuntimeEnv::default();
    runtime.register_object_store(&"counted://lake".parse()?, store);
    Ok(runtime.into())
}

/// The executor is in this process, so that it can be given a store that counts.
async fn requests(work: &Path) -> Result {
    let (store, (_servers, cluster)) = (Slow::default(), Servers::start(0, work)?);
    let table = data::writer(store.near()).await?;
    for part in 1..=LINEITEM_APPENDS {
        table.append(Rows::from_reader(data::lineitem(part))).await?;
    }
    table.compact(CompactOptions::new()).await?;
    let ports = [TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?];
    let ([port, grpc_port], counted) =
        (ports.map(|free| free.local_addr()), runtime_with(Arc::new(store.clone()))?);
    let executor = tokio::spawn(start_executor_process(Arc::new(ExecutorProcessConfig {
        external_host: Some("127.0.0.1".into()),
        port: port?.port(),
        grpc_port: grpc_port?.port(),
        scheduler_host: "127.0.0.1".into(),
        scheduler_port: cluster.port(),
        work_dir: Some(work.display().to_string()),
        override_physical_codec: Some(Arc::new(ClusterPhysicalCodec::default())),
        override_runtime_producer: Some(Arc::new(move |_| Ok(counted.clone()))),
        ..ExecutorProcessConfig::default()
    })));
    let (session, files) =
        (session(&cluster), table.segments_as_of(ledgerlake::Point::Latest).await?);
    let client = AppendableTable::builder("counted://lake")
        .runtime_env(runtime_with(store.objects.clone())?);
    let client = client.verification(Verify::Full).open().await?;
    session.context().register_table("lineitem", client.provider()?)?;
    let megabytes = files.iter().map(|file| file.size).sum::<u64>() as f64 / 1e6;
    println!();
    header(&[&format!("{} segments, {megabytes:.0} MB", files.len()), "ms", "executors' requests"]);
    let plan = async |sql: &str| -> Result<_> { Ok(session.sql(sql).await?) };
    let q6 = store.measure("`full`, the first time", plan(&sql(6)?)).await?.1;
    let all = store.measure("`full`, again", plan("SELECT * FROM lineitem")).await?.1;
    for (name, query) in [("Q6", q6), ("every column", all)] {
        store.measure(name, async { Ok(query.collect().await?) }).await?;
    }
    executor.abort();
    Ok(())
}
