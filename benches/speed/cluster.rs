//! TPC-H on a scheduler and two executors, beside Ballista on the same files; and what a plan
//! costs as a table grows.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ballista_core::extension::{SessionConfigExt, SessionStateExt};
use ledgerlake::datafusion::prelude::{SessionConfig, SessionContext};
use ledgerlake::{Cluster, SqlSession};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::report::{header, row};
use crate::{Bench, Result, alone, data, history, timed, tpch};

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
    crate::empty(&work)
}

async fn queries(bench: &mut Bench, work: &Path) -> Result {
    let (folder, (_servers, cluster)) = (tpch::tables(bench).await?, Servers::start(2, work)?);
    let config = SessionConfig::new_with_ballista().with_target_partitions(PARTITIONS);
    let config = config.with_ballista_adaptive_query_planner(false);
    let state = SessionContext::new_with_config(config).state();
    let plain = state.upgrade_for_ballista(format!("http://127.0.0.1:{}", cluster.port()))?;
    let plain = SessionContext::new_with_state(plain);
    let medians = tpch::compare(&folder, ("Ballista", &plain), &session(&cluster)).await?;
    let [theirs, ours] = tpch::geometric_means(&medians);
    bench.report.add(
        "TPC-H on a cluster, geometric mean",
        ours,
        ("Ballista", theirs),
        "ms",
        TARGET,
    );
    println!();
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
