//! Starts a Ballista scheduler and two executors on loopback, runs a query as of an event on
//! them, tampers with a segment, and sees the query refused.
//!
//! Run it with `cargo run --features cluster --example cluster`.

use std::error::Error;
use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;

use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::{create_scheduler, start_grpc_service_with_listener};
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use ledgerlake::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use ledgerlake::arrow::util::pretty::print_batches;
use ledgerlake::datafusion::prelude::SessionContext;
use ledgerlake::{
    AppendableTable, ClusterLogicalCodec, ClusterPhysicalCodec, ErrorKind, SqlSession,
};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Gives its port.
async fn start_scheduler() -> Result<u16> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let port = listener.local_addr()?.port();
    let config = SchedulerConfig {
        external_host: "127.0.0.1".into(),
        bind_port: port,
        override_logical_codec: Some(Arc::new(ClusterLogicalCodec::default())),
        override_physical_codec: Some(Arc::new(ClusterPhysicalCodec::default())),
        ..SchedulerConfig::default()
    };
    let cluster = BallistaCluster::new_from_config(&config).await?;
    let scheduler = create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, config.into());
    tokio::spawn(start_grpc_service_with_listener(listener, scheduler.await?));
    Ok(port)
}

fn start_executor(scheduler_port: u16, work_dir: &Path) -> Result<()> {
    let (rows, tasks) = (TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?);
    let config = ExecutorProcessConfig {
        external_host: Some("127.0.0.1".into()),
        port: rows.local_addr()?.port(),
        grpc_port: tasks.local_addr()?.port(),
        scheduler_host: "127.0.0.1".into(),
        scheduler_port,
        vcores: 1,
        work_dir: Some(work_dir.display().to_string()),
        override_physical_codec: Some(Arc::new(ClusterPhysicalCodec::default())),
        ..ExecutorProcessConfig::default()
    };
    drop((rows, tasks));
    tokio::spawn(start_executor_process(config.into()));
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let (folder, port) = (tempfile::tempdir()?, start_scheduler().await?);
    for name in ["first", "second"] {
        start_executor(port, &folder.path().join(name))?;
    }

    let session = SqlSession::new(SessionContext::new())
        .with_cluster(format!("df://127.0.0.1:{port}").parse()?);
    let trades = folder.path().join("trades");
    let table = AppendableTable::builder(&trades).open_or_new().await?;
    for (sym, qty) in [("AAPL", 150), ("MSFT", 80), ("AAPL", 20), ("NVDA", 120)] {
        let sym: ArrayRef = Arc::new(StringArray::from(vec![sym]));
        let qty: ArrayRef = Arc::new(Int64Array::from(vec![qty]));
        table.append(RecordBatch::try_from_iter([("sym", sym), ("qty", qty)])?).await?;
    }
    session.context().register_table("trades", table.provider()?)?;

    let sql = "SELECT sym, sum(qty) AS qty FROM trades AS OF EVENT 2 GROUP BY sym ORDER BY sym";
    let query = session.sql(sql).await?;
    println!("{sql}");
    print_batches(&query.collect().await?)?;
    println!("the executors verified {} bytes", query.stats()[0].bytes_verified);

    // The query is planned and its segments are hashed. An executor still notices.
    let segment = table.segments_as_of(2).await?.remove(1).path;
    let mut bytes = std::fs::read(&segment)?;
    bytes[10] ^= 1;
    std::fs::write(&segment, bytes)?;
    let refusal = query.collect().await.expect_err("a segment has changed");
    assert_eq!(refusal.kind(), ErrorKind::Integrity);
    println!("after one bit was flipped, the query was refused: {refusal}");
    Ok(())
}
