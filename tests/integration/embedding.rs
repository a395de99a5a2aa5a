//! Working within an embedder's stores, memory pool, metrics and `tracing`.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use ledgerlake::arrow::array::{Int64Array, RecordBatch};
use ledgerlake::datafusion::error::Result as EngineResult;
use ledgerlake::datafusion::execution::memory_pool::{
    GreedyMemoryPool, MemoryLimit, MemoryPool, MemoryReservation,
};
use ledgerlake::datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use ledgerlake::datafusion::parquet::file::reader::{FileReader, SerializedFileReader};
use ledgerlake::datafusion::prelude::{SessionConfig, SessionContext};
use ledgerlake::{AppendableTable, CompactOptions, ErrorKind, Location, Point, SqlSession};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tracing::instrument::WithSubscriber;
use tracing::span::{Attributes, Id, Record};

use crate::support::place::anywhere;
use crate::support::spy::Spy;
use crate::support::{batch, ids, noisy_trades, query, refused, session, table_of};

fn session_in(runtime: &Arc<RuntimeEnv>) -> SqlSession {
    SqlSession::new(SessionContext::new_with_config_rt(SessionConfig::new(), runtime.clone()))
}

#[tokio::test]
async fn tables_at_one_path_of_two_registered_stores_join() {
    let runtime = RuntimeEnvBuilder::new().build_arc().unwrap();
    let session = session_in(&runtime);
    for (name, appends) in [("a", 1), ("b", 3)] {
        let store = Spy::new();
        table_of(Location::in_store(store.clone(), "lake/t"), appends).await;
        runtime.register_object_store(&format!("mem://{name}").parse().unwrap(), store);
        let sql = format!(
            "CREATE EXTERNAL TABLE {name} STORED AS LEDGERLAKE LOCATION 'mem://{name}/lake/t'"
        );
        query(&session, &sql).await.unwrap();
    }
    let sql = "SELECT count(a.id), count(*), (SELECT max(id) FROM a), (SELECT max(id) FROM b) \
               FROM a AS OF EVENT 0 RIGHT JOIN b AS OF EVENT 1 USING (id)";
    assert_eq!(query(&session, sql).await.unwrap(), ["3 6 2 8"]);
    let open = |url| AppendableTable::builder(url).runtime_env(runtime.clone()).open();
    assert_eq!(open("mem://b/lake/t/").await.unwrap().location(), "mem://b/lake/t");
    refused(open("mem://c/lake/t").await, ErrorKind::BadInput, "mem:// URLs aren't supported");
    refused(open("mem://me:secret@a/lake/t").await, ErrorKind::BadInput, "a password");
}

/// Each server has its own table at the same URL, and answers only to its own key.
#[cfg(all(feature = "s3", feature = "gcs", feature = "azure"))]
#[tokio::test]
async fn tables_at_one_url_with_different_credentials_join() {
    let runtime = RuntimeEnvBuilder::new().build_arc().unwrap();
    // Options win over a store that is registered for the URL.
    runtime.register_object_store(&"s3://lake".parse().unwrap(), Spy::new());
    let session = session_in(&runtime);
    for (name, appends) in [("a", 1), ("b", 2)] {
        let store = Spy::new();
        table_of(Location::in_store(store.clone(), "t"), appends).await;
        let server = crate::support::server::serve_bucket(&store, format!("key-{name}")).await;
        let sql = format!(
            "CREATE EXTERNAL TABLE {name} STORED AS LEDGERLAKE LOCATION 's3://lake/t' OPTIONS (\
             endpoint '{server}', region 'us-east-1', access_key_id 'key-{name}', secret_access_key 'loopback-only')"
        );
        query(&session, &sql).await.unwrap();
    }
    let sql = "SELECT sum(a.qty), sum(b.qty) FROM a RIGHT JOIN b USING (id)";
    assert_eq!(query(&session, sql).await.unwrap(), ["30 150"]);
}

/// Remembers the most that each kind of consumer made it hold.
#[derive(Debug)]
struct Watched {
    pool: GreedyMemoryPool,
    writers: AtomicUsize,
    others: AtomicUsize,
}

impl Watched {
    fn runtime(bytes: usize) -> (Arc<Self>, Arc<RuntimeEnv>) {
        let pool = GreedyMemoryPool::new(bytes);
        let pool = Arc::new(Self { pool, writers: 0.into(), others: 0.into() });
        (pool.clone(), RuntimeEnvBuilder::new().with_memory_pool(pool).build_arc().unwrap())
    }

    /// Of writers and of others, since the last call. All must have been given back.
    fn take_peaks(&self) -> (usize, usize) {
        assert_eq!(self.reserved(), 0);
        (self.writers.swap(0, Ordering::Relaxed), self.others.swap(0, Ordering::Relaxed))
    }
}

impl fmt::Display for Watched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pool.fmt(f)
    }
}

impl MemoryPool for Watched {
    fn name(&self) -> &str {
        "watched"
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.pool.grow(reservation, bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.pool.shrink(reservation, bytes);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> EngineResult<()> {
        self.pool.try_grow(reservation, bytes)?;
        let is_writer = reservation.consumer().name() == "ledgerlake writer";
        let peak = if is_writer { &self.writers } else { &self.others };
        peak.fetch_max(reservation.size() + bytes, Ordering::Relaxed);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.pool.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.pool.memory_limit()
    }
}

/// 8 MB that don't compress, in one row group unless memory is short.
fn noise() -> Vec<RecordBatch> {
    let rng = &mut StdRng::seed_from_u64(0);
    let mut column =
        || Arc::new(Int64Array::from_iter_values((0..10_000).map(|_| rng.random()))) as _;
    (0..25).map(|_| batch(["a", "b", "c", "d"].map(|name| (name, column())))).collect()
}

async fn row_groups(table: &AppendableTable) -> usize {
    let path = table.segments_as_of(Point::Latest).await.unwrap().pop().unwrap().path;
    SerializedFileReader::new(std::fs::File::open(path).unwrap()).unwrap().num_row_groups()
}

#[tokio::test]
async fn writers_reserve_from_the_pool_and_make_do_with_a_small_one() {
    let mut expected = None;
    for (bytes, is_short) in [(1 << 30, false), (3 << 20, true), (0, true)] {
        let (folder, (pool, runtime)) = (tempfile::tempdir().unwrap(), Watched::runtime(bytes));
        let table = AppendableTable::builder(folder.path()).runtime_env(runtime);
        let table = table.open_or_new().await.unwrap();
        table.append(noise()).await.unwrap();
        assert!(pool.take_peaks().0 >= (bytes / 4).min(4 << 20), "{bytes}");
        let groups = row_groups(&table).await;
        assert!((groups > 1) == is_short && groups <= 4, "{groups} in {bytes}");
        let rows = ids(&table, 0).await.unwrap();
        assert!(*expected.get_or_insert_with(|| rows.clone()) == rows);
    }
}

#[tokio::test]
async fn statements_use_their_sessions_pool_and_a_sort_spills_within_the_handles() {
    let (place, (pool, runtime)) = (anywhere(), Watched::runtime(12 << 20));
    let table = AppendableTable::builder(&place).open_or_new().await.unwrap();
    table.append(noise()).await.unwrap();
    let session = session_in(&runtime);
    session.context().register_table("t", table.provider().unwrap()).unwrap();
    for sql in ["UPDATE t SET b = 0 WHERE a > 9e18", "INSERT INTO t SELECT * FROM t"] {
        query(&session, sql).await.unwrap();
        assert!(pool.take_peaks().0 > 1 << 20, "{sql}");
    }
    let table = AppendableTable::builder(place).runtime_env(runtime).open().await.unwrap();
    table.compact(CompactOptions::new().sort_by("a")).await.unwrap();
    assert!((1 << 20..=6 << 20).contains(&pool.take_peaks().1));
    let sorted = ids(&table, Point::Latest).await.unwrap();
    assert!(sorted.len() == 500_000 && sorted.is_sorted());
}

#[tokio::test]
async fn the_plans_metrics_count_segments_bytes_and_written_rows() {
    let table = table_of(anywhere(), 3).await;
    table.append(noisy_trades()).await.unwrap();
    let session = session(&table);
    let analysed =
        async |sql| query(&session, &format!("EXPLAIN ANALYZE {sql}")).await.unwrap().concat();
    let read = analysed("SELECT qty FROM t WHERE id > 100").await;
    assert!(read.contains("segments_pruned=4 total → 1 matched"), "{read}");
    for name in ["bytes_scanned=", "bytes_verified="] {
        assert!(!read.split_once(name).expect(name).1.starts_with('0'), "{read}");
    }
    let written = analysed("DELETE FROM t WHERE id = 1").await;
    assert!(
        written.contains("deleted_records=1") && written.contains("added_segments=1"),
        "{written}"
    );
}

/// The test's runtime has this one thread, and Linux counts what each thread reads and writes.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn no_segment_is_read_or_written_on_the_runtimes_thread() {
    let moved = || -> u64 {
        let counts = std::fs::read_to_string("/proc/thread-self/io").unwrap();
        counts.lines().take(2).map(|line| line[7..].parse::<u64>().unwrap()).sum()
    };
    let folder = tempfile::tempdir().unwrap();
    let (place, before) = (folder.path().join("t"), moved());
    let table = AppendableTable::builder(&place).pin(folder.path().join("pin"));
    let table = table.open_or_new().await.unwrap();
    for _ in 0..2 {
        table.append(noisy_trades()).await.unwrap();
    }
    let lake = ledgerlake::TableDirectory::open(folder.path()).await.unwrap();
    lake.relist().await.unwrap();
    query(&session(&table), "DELETE FROM t WHERE id = 7").await.unwrap();
    table.compact(CompactOptions::new().reclaim(true)).await.unwrap();
    ids(&AppendableTable::open(&place).await.unwrap(), Point::Latest).await.unwrap();
    table.verify_deep().await.unwrap();
    table.export(Point::Latest, &table.anchor().unwrap(), folder.path().join("out")).await.unwrap();
    // Each segment has over 200 kB. Waking a thread moves a few bytes.
    assert!(moved() - before < 50_000, "{}", moved() - before);
}

#[derive(Clone, Default)]
struct Lines(Arc<Mutex<Vec<String>>>);

impl tracing::Subscriber for Lines {
    fn enabled(&self, metadata: &tracing::Metadata<'_>) -> bool {
        ["ledgerlake::open", "ledgerlake::scan", "ledgerlake::commit"].contains(&metadata.target())
    }

    fn event(&self, event: &tracing::Event<'_>) {
        let mut line = event.metadata().target().to_owned();
        event.record(&mut |field: &tracing::field::Field, value: &dyn fmt::Debug| {
            if ["head", "as_of_event", "segments_skipped", "event"].contains(&field.name()) {
                line += &format!(" {field}={value:?}");
            }
        });
        self.0.lock().unwrap().push(line);
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}

#[tokio::test]
async fn opening_scanning_and_committing_are_traced() {
    let (place, lines) = (anywhere(), Lines::default());
    table_of(&place, 3).await;
    // With a single subscriber, `tracing` lets another test's thread switch a call site off.
    let _second = tracing::Dispatch::new(Lines::default());
    let work = async {
        let table = AppendableTable::open(place).await.unwrap();
        query(&session(&table), "SELECT * FROM t AS OF EVENT 1 WHERE id = 0").await.unwrap();
        table.create_tag("q1", 0).await.unwrap();
    };
    work.with_subscriber(lines.clone()).await;
    assert_eq!(
        *lines.0.lock().unwrap(),
        [
            "ledgerlake::open head=2",
            "ledgerlake::scan as_of_event=1 segments_skipped=1",
            "ledgerlake::commit event=3"
        ]
    );
}
