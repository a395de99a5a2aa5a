//! A cluster gives the answers of one process, for the same work.

use std::sync::Arc;

use ledgerlake::arrow::array::Int64Array;
use ledgerlake::datafusion::prelude::{SessionConfig, SessionContext};
use ledgerlake::{AppendableTable, EraseOptions, Location, Rows, ScanStats, SqlSession, Verify};

use super::servers::Servers;
use super::workload::{QUERIES, TABLES, rows, sql};
use crate::faults;
use crate::support::place::{Place, anywhere};
use crate::support::{batch, ids, lines, new_table, open, query, session, sized, table_of, up_to};

async fn explain(session: &SqlSession, sql: &str) -> String {
    let plans = query(session, &format!("EXPLAIN {sql}")).await.unwrap();
    plans.last().unwrap().split_once(' ').unwrap().1.to_owned()
}

/// `None` if the cluster gets no job.
async fn steps_on_client(session: &SqlSession, sql: &str) -> Option<usize> {
    let plan = explain(session, sql).await;
    let is_step = |line: &&str| line.contains("Exec") && !line.contains("CooperativeExec");
    plan.contains("ClusterJob").then(|| plan.lines().filter(is_step).count())
}

async fn run(session: &SqlSession, sql: &str) -> (Vec<String>, Vec<ScanStats>) {
    let query = session.sql(sql).await.unwrap();
    let rows = query.collect().await.unwrap_or_else(|error| panic!("{sql}: {error}"));
    (lines(&rows), query.stats())
}

async fn bytes_at(table: &AppendableTable, event: u64) -> u64 {
    table.segments_as_of(event).await.unwrap().iter().map(|segment| segment.size).sum()
}

#[tokio::test(flavor = "multi_thread")]
async fn tpch_at_a_past_event_has_the_answers_of_one_process() {
    let (servers, config) = (Servers::start(), SessionConfig::new().with_target_partitions(6));
    let alone = SqlSession::new(SessionContext::new_with_config(config));
    for (name, parts) in TABLES {
        let table = AppendableTable::builder(anywhere()).verification(Verify::OnRead);
        let table = table.open_or_new().await.unwrap();
        for part in (1..=parts).chain([1]) {
            table.append(Rows::from_reader(rows(name, 0.01, part, parts))).await.unwrap();
        }
        alone.context().register_table(format!("all_{name}"), table.provider().unwrap()).unwrap();
        let view =
            format!("CREATE VIEW {name} AS SELECT * FROM all_{name} AS OF EVENT {}", parts - 1);
        query(&alone, &view).await.unwrap();
    }
    let cluster = servers.attach(alone.clone());
    for number in QUERIES.skip(sized(2, 0)).step_by(sized(5, 1)) {
        let sql = sql(number).unwrap();
        assert_eq!(steps_on_client(&cluster, &sql).await, Some(0), "Q{number}");
        let (expected, found) = (run(&alone, &sql).await.0, run(&cluster, &sql).await.0);
        assert!(!expected.is_empty() && found == expected, "Q{number}: {found:?} {expected:?}");
    }
}

/// The scheduler optimises each plan again, with DataFusion's own rules.
#[tokio::test(flavor = "multi_thread")]
async fn the_workarounds_hold_on_a_cluster() {
    let (servers, mut jobs) = (Servers::start(), 0);
    let cluster = servers.attach(SqlSession::new(faults::context(&faults::tables().await)));
    let mut failures = Vec::new();
    for case in faults::cases().into_iter().filter(faults::Case::only_reads) {
        failures.extend(case.check(faults::in_session(&cluster, &case).await).err());
        let plans = query(&cluster, &format!("EXPLAIN {}", case.sql)).await.unwrap_or_default();
        jobs += usize::from(plans.concat().contains("ClusterJob"));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(jobs > 80, "only {jobs} cases left the client");
}

/// A small segment is read and hashed whole each time that it is opened.
#[tokio::test(flavor = "multi_thread")]
async fn each_segment_is_scanned_once_and_the_stats_say_so() {
    let (servers, location) = (Servers::start(), anywhere());
    table_of(&location, 14).await;
    let table = open(&location, Verify::OnRead).await.unwrap();
    let (cluster, alone) = (servers.session(&table), session(&table));
    let work =
        |stats: &ScanStats| (stats.as_of_event, stats.segments_scanned, stats.bytes_verified);

    let (rows, stats) = run(&cluster, "SELECT count(*), sum(id) FROM t AS OF EVENT 12").await;
    assert_eq!(rows, ["39 741"]);
    assert_eq!(work(&stats[0]), (Some(12), 13, bytes_at(&table, 12).await));

    for join in ["JOIN", "LEFT JOIN", "FULL JOIN"] {
        let sql = format!(
            "SELECT a.id, b.qty FROM t AS OF EVENT 12 a {join} t AS OF EVENT 7 b USING (id) ORDER BY 1"
        );
        let (rows, stats) = run(&cluster, &sql).await;
        assert_eq!(rows, run(&alone, &sql).await.0);
        assert_eq!(work(&stats[0]), (Some(12), 13, bytes_at(&table, 12).await), "{join}");
        assert_eq!(work(&stats[1]), (Some(7), 8, bytes_at(&table, 7).await), "{join}");
    }
    let (rows, stats) = run(&cluster, "SELECT sum(qty) FROM t WHERE id BETWEEN 4 AND 7").await;
    assert_eq!(
        (&rows[0][..], stats[0].segments_scanned, stats[0].segments_skipped),
        ("220", 2, 12)
    );
    let (rows, stats) = run(&cluster, "SELECT count(*), max(id) FROM t").await;
    assert_eq!((&rows[0][..], stats[0].segments_scanned), ("42 41", 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn filters_and_projections_spare_the_executors_the_same_bytes() {
    let (servers, location) = (Servers::start(), anywhere());
    let scrambled = |by: i64| Int64Array::from_iter_values((0..200_000).map(|n| n * n % by));
    let noise = batch([
        ("id", Arc::new(Int64Array::from_iter_values(0..200_000))),
        ("price", Arc::new(scrambled(1_000_003))),
        ("qty", Arc::new(scrambled(999_983))),
    ]);
    new_table(&location).await.append(noise).await.unwrap();
    let mut bytes = Vec::new();
    for sql in [
        "SELECT sum(price + qty) FROM t",
        "SELECT sum(qty) FROM t",
        "SELECT qty FROM t WHERE id = 7",
    ] {
        let cold = async || open(&location, Verify::OnRead).await.unwrap();
        let found = run(&servers.session(&cold().await), sql).await;
        let expected = run(&session(&cold().await), sql).await;
        assert_eq!(found, expected, "{sql}");
        bytes.push(found.1[0].bytes_verified);
    }
    assert!(bytes.is_sorted_by(|more, less| more > less), "{bytes:?}");
    let cluster = servers.session(&open(&location, Verify::OnRead).await.unwrap());
    let analysis = explain(&cluster, "ANALYZE SELECT qty FROM t WHERE id = 7").await;
    for words in
        ["as_of_event=0", "predicate=id@0 = 7", "page_index_rows_pruned", "segments_scanned=1"]
    {
        assert!(analysis.contains(words), "{words}: {analysis}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn random_queries_answer_like_a_memtable() {
    let servers = Servers::start();
    crate::queries::compare_with_memtables(0..1, |session| servers.attach(session)).await;
}

/// They have renamed, dropped, widened and nested columns, and every kind of point.
#[tokio::test(flavor = "multi_thread")]
async fn the_sql_files_hold() {
    let servers = Servers::start();
    crate::sql::run_slt_files(|session| servers.attach(session)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn what_only_the_client_has_or_does_stays_there() {
    let (servers, table) = (Servers::start(), table_of(anywhere(), 3).await);
    let (cluster, in_memory) = (servers.session(&table), table_of(Location::memory(), 1).await);
    cluster.context().register_table("m", in_memory.provider().unwrap()).unwrap();
    for (sql, rows) in [
        ("SELECT sum(t.qty) FROM t JOIN m USING (id)", "30"),
        ("SELECT count(*) FROM t, ledger_events('t')", "27"),
        ("SELECT id FROM t WHERE qty = (SELECT qty FROM t WHERE id = 4)", "4"),
        ("INSERT INTO t SELECT id + 9, sym, qty FROM t ORDER BY id", "9"),
    ] {
        assert!(steps_on_client(&cluster, sql).await > Some(0), "{sql}");
        assert_eq!(query(&cluster, sql).await.unwrap(), [rows], "{sql}");
    }
    assert_eq!(ids(&table, 3).await.unwrap(), up_to(18));
    let many = query(&cluster, "SELECT id FROM t WHERE qty = (SELECT qty FROM t)").await;
    assert!(many.unwrap_err().to_string().contains("more than one row"));
    let delete = "DELETE FROM t WHERE id IN (SELECT id FROM t WHERE id > 5)";
    assert_eq!(steps_on_client(&cluster, delete).await, None);
    assert_eq!(query(&cluster, delete).await.unwrap(), ["12"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn ordinary_steps_leave_the_client() {
    let servers = Servers::start();
    let cluster = servers.session(&table_of(anywhere(), 3).await);
    for sql in [
        "SELECT id, lag(qty) OVER (PARTITION BY sym ORDER BY id) FROM t",
        "SELECT * FROM t a JOIN t AS OF EVENT 0 b ON a.id < b.id",
        "SELECT id FROM t WHERE id NOT IN (SELECT qty FROM t) ORDER BY id LIMIT 3 OFFSET 1",
        "SELECT s.a, count(*) FROM (SELECT DISTINCT {a: sym, b: id} s FROM t) WHERE s.b > 1 GROUP BY 1",
    ] {
        assert_eq!(steps_on_client(&cluster, sql).await, Some(0), "{sql}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_client_runs_what_is_too_deep_to_send() {
    let (servers, table) = (Servers::start(), table_of(anywhere(), 2).await);
    let cluster = servers.session(&table);
    let steps =
        (1..40).map(|n| format!(", s{n} AS (SELECT id FROM s{} ORDER BY -id LIMIT 9)", n - 1));
    let steps = format!(
        "WITH s0 AS (SELECT id FROM t){} SELECT sum(id) FROM s39",
        String::from_iter(steps)
    );
    let terms = " * 1 - 0 + 1 - 1".repeat(30);
    let terms = format!("SELECT CAST(sum(CAST(id AS DOUBLE){terms}) AS BIGINT) FROM t");
    for sql in [steps, terms] {
        assert!(steps_on_client(&cluster, &sql).await > Some(0), "{sql}");
        assert_eq!(query(&cluster, &sql).await.unwrap(), ["15"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_executor_sees_a_row_under_deletion_marks() {
    let servers = Servers::start();
    crate::marks::check_queries(|session| servers.attach(session)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn executors_read_what_an_erasure_has_left() {
    let (servers, place) = (Servers::start(), Place::new());
    let table = AppendableTable::builder(place.location()).personal(["name"]);
    let table = table.open_or_new().await.unwrap();
    table.append(crate::erasure::people(0..1_000)).await.unwrap();
    table.erase("id = 7", EraseOptions::new().columns(["name"])).await.unwrap();
    let counts = "SELECT count(name || ''), sum(id) FROM t";
    let (session, past) = (servers.session(&table), format!("{counts} AS OF EVENT 0"));
    assert!(steps_on_client(&session, counts).await.is_some());
    assert_eq!(query(&session, counts).await.unwrap(), ["999 499500"]);
    assert_eq!(query(&session, &past).await.unwrap_err().erased_by(), Some(1));
    table.erase("id = 8", EraseOptions::new()).await.unwrap();
    let session = servers.session(&table.without_erased(true));
    for sql in [counts, &past] {
        assert_eq!(query(&session, sql).await.unwrap(), ["998 499492"]);
    }
}
