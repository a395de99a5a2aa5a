//! A long-running query service with a catalog of its own.
//!
//! A client sends one statement on a line. It gets one line for each row, and then `ok` or
//! `error: …`. The catalog is a folder in which each file names a table's place, and stands in
//! for your metastore. Tables are opened when they are first asked for, and follow their writers.
//!
//! `cargo run --example service` plays a client and a writer, and ends.
//! `cargo run --example service -- CATALOG` serves that folder on loopback.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use futures::TryStreamExt;
use ledgerlake::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use ledgerlake::arrow::util::display::array_value_to_string;
use ledgerlake::datafusion::catalog::{SchemaProvider, TableProvider};
use ledgerlake::datafusion::error::DataFusionError;
use ledgerlake::datafusion::execution::context::SQLOptions;
use ledgerlake::datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use ledgerlake::datafusion::prelude::{SessionConfig, SessionContext};
use ledgerlake::{AppendableTable, Result, SqlSession, Verify};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufStream};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;

#[derive(Debug)]
struct Catalog {
    entries: PathBuf,
    runtime: Arc<RuntimeEnv>,
    /// Opening checks the whole chain, so handles are kept.
    open: Mutex<HashMap<String, Arc<dyn TableProvider>>>,
}

impl Catalog {
    async fn open_table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        // The name is a client's, and mustn't lead out of the folder.
        if !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Ok(None);
        }
        let place = match tokio::fs::read_to_string(self.entries.join(name)).await {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            found => found?,
        };
        let options = AppendableTable::builder(place.trim()).verification(Verify::OnRead);
        options.runtime_env(self.runtime.clone()).open().await?.reloading_provider().map(Some)
    }
}

#[async_trait]
impl SchemaProvider for Catalog {
    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>, DataFusionError> {
        if let Some(table) = self.open.lock().await.get(name) {
            return Ok(Some(table.clone()));
        }
        let Some(table) = self.open_table(name).await? else {
            return Ok(None);
        };
        Ok(Some(self.open.lock().await.entry(name.to_owned()).or_insert(table).clone()))
    }

    // These two can't wait for the metastore, and a query needs neither.
    fn table_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn table_exist(&self, _: &str) -> bool {
        false
    }
}

/// One session, whose memory all clients share. They may only read.
fn session(entries: &Path) -> Result<SqlSession> {
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(1 << 30, 1.0).build_arc()?;
    let context = SessionContext::new_with_config_rt(SessionConfig::new(), runtime.clone());
    ledgerlake::protect(&context);
    let schema = Catalog { entries: entries.to_owned(), runtime, open: Mutex::default() };
    let catalog = context.catalog("datafusion").expect("a new context has this catalog");
    catalog.register_schema("public", Arc::new(schema))?;
    let only_queries =
        SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
    Ok(SqlSession::new(context).with_options(only_queries))
}

async fn serve(listener: TcpListener, session: SqlSession) -> Result<()> {
    loop {
        let (client, _) = listener.accept().await?;
        tokio::spawn(converse(BufStream::new(client), session.clone()));
    }
}

async fn converse(mut client: BufStream<TcpStream>, session: SqlSession) -> Result<()> {
    let mut statement = String::new();
    while client.read_line(&mut statement).await? > 0 {
        // At `on-read` a refusal can follow some rows, so only the last line says that all is well.
        let end = match answer(&mut client, &session, &std::mem::take(&mut statement)).await {
            Ok(()) => "ok\n".to_owned(),
            Err(error) => format!("error: {:?}: {:?}\n", error.kind(), error.to_string()),
        };
        client.write_all(end.as_bytes()).await?;
        client.flush().await?;
    }
    Ok(())
}

async fn answer(client: &mut BufStream<TcpStream>, session: &SqlSession, sql: &str) -> Result<()> {
    let mut batches = session.sql(sql).await?.stream().await?;
    while let Some(batch) = batches.try_next().await? {
        for row in 0..batch.num_rows() {
            let cells = batch.columns().iter().map(|column| array_value_to_string(column, row));
            let cells = cells.collect::<Result<Vec<_>, _>>()?;
            client.write_all(format!("{cells:?}\n").as_bytes()).await?;
        }
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    println!("listening on {address}");
    if let Some(entries) = std::env::args_os().nth(1) {
        return serve(listener, session(entries.as_ref())?).await;
    }
    let (entries, place) = (tempfile::tempdir()?, tempfile::tempdir()?);
    tokio::spawn(serve(listener, session(entries.path())?));
    play(BufStream::new(TcpStream::connect(address).await?), entries.path(), place.path()).await
}

/// A table appears, grows and is damaged, all while the service runs.
async fn play(mut service: BufStream<TcpStream>, entries: &Path, place: &Path) -> Result<()> {
    let mut ask = async |sql: &str| -> Result<String> {
        service.write_all(format!("{sql}\n").as_bytes()).await?;
        service.flush().await?;
        let mut answer = String::new();
        while !answer.ends_with("ok\n") && !answer.contains("error: ") {
            assert!(service.read_line(&mut answer).await? > 0, "the service hung up");
        }
        print!("> {sql}\n{answer}");
        Ok(answer)
    };
    let rows = |qty| {
        RecordBatch::try_from_iter([("qty", Arc::new(Int64Array::from(vec![qty])) as ArrayRef)])
    };
    assert!(ask("SELECT sum(qty) FROM trades").await?.contains("not found"));

    let writer = AppendableTable::builder(place).open_or_new().await?;
    writer.append(rows(100)?).await?;
    tokio::fs::write(entries.join("trades"), writer.location()).await?;
    assert_eq!(ask("SELECT sum(qty) FROM trades").await?, "[\"100\"]\nok\n");

    writer.append(rows(50)?).await?;
    assert_eq!(ask("SELECT sum(qty) FROM trades").await?, "[\"150\"]\nok\n");
    assert_eq!(ask("SELECT sum(qty) FROM trades AS OF EVENT 0").await?, "[\"100\"]\nok\n");
    assert!(ask("DELETE FROM trades").await?.starts_with("error: BadInput"));

    writer.append(rows(7)?).await?;
    tokio::fs::write(&writer.segments_as_of(2).await?[2].path, "altered").await?;
    assert!(ask("SELECT sum(qty) FROM trades").await?.starts_with("error: Integrity"));
    Ok(())
}
