//! Random queries over random appends and compactions: at every event, a query
//! gives the rows that it gives over a `MemTable` of the same data.

use std::ops::Range;
use std::sync::Arc;

use ledgerlake::arrow::array::RecordBatch;
use ledgerlake::datafusion::datasource::MemTable;
use ledgerlake::datafusion::prelude::{SessionConfig, SessionContext};
use ledgerlake::{AppendableTable, CompactOptions, ErrorKind, Location, Result, SqlSession};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::place::anywhere;
use crate::support::{LEVELS, lines, open, query, random, scan, seeds, session_with, sized};

/// The rows after each event.
async fn random_history(rng: &mut StdRng, location: &Location) -> Vec<Vec<RecordBatch>> {
    let segment_bytes = *[1, 2_000, 1 << 20].choose(rng).unwrap();
    let table =
        AppendableTable::builder(location).target_size(segment_bytes).open_or_new().await.unwrap();
    let (mut states, mut rows, mut next_id) = (Vec::new(), Vec::new(), 0);
    for step in 0..8 {
        if step == 0 || rng.random_bool(0.75) {
            let count = rng.random_range(0..if segment_bytes == 1 { 4 } else { 12 });
            rows.push(random::rows(rng, next_id, count));
            next_id += count as i64;
            table.append(rows[rows.len() - 1].clone()).await.unwrap();
        } else {
            let target = *[16_000, 1 << 20].choose(rng).unwrap();
            table.compact(CompactOptions::new().target_size(target)).await.unwrap();
        }
        states.resize(table.head().unwrap() as usize + 1, rows.clone());
    }
    states
}

fn random_config(rng: &mut StdRng) -> SessionConfig {
    let mut config = SessionConfig::new()
        .with_target_partitions(rng.random_range(1..4))
        .with_batch_size(*[2, 8192].choose(rng).unwrap());
    config.options_mut().execution.parquet.pushdown_filters = rng.random();
    config
}

async fn in_memory(rows: &[RecordBatch], sql: &str) -> Result<Vec<String>> {
    let context = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
    ledgerlake::protect(&context);
    context
        .register_table("t", Arc::new(MemTable::try_new(rows[0].schema(), vec![rows.to_vec()])?))?;
    Ok(lines(&context.sql(sql).await?.collect().await?))
}

fn sorted(rows: Result<Vec<String>>) -> Result<Vec<String>, ErrorKind> {
    let mut rows = rows.map_err(|error| error.kind())?;
    rows.sort();
    Ok(rows)
}

#[tokio::test(flavor = "multi_thread")]
async fn every_event_answers_like_a_memtable() {
    compare_with_memtables(0..sized(2, 8), |session| session).await;
}

pub async fn compare_with_memtables(
    default: Range<u64>,
    placed: impl Fn(SqlSession) -> SqlSession,
) {
    let (mut asked, mut answered) = (0, 0);
    for seed in seeds(default) {
        let (rng, location) = (&mut StdRng::seed_from_u64(seed), anywhere());
        let states = random_history(rng, &location).await;
        let table = open(&location, *LEVELS.choose(rng).unwrap()).await.unwrap();
        for (event, rows) in states.iter().enumerate() {
            assert_eq!(
                lines(&scan(&table, event as u64).await.unwrap()),
                lines(rows),
                "seed {seed}, event {event}"
            );
            let session = placed(session_with(&table, random_config(rng)));
            for _ in 0..12 {
                let sql = random::query(rng);
                let expected = sorted(in_memory(rows, &sql.replace("{t}", "t")).await);
                let sql = sql.replace("{t}", &format!("t AS OF EVENT {event}"));
                let found = query(&session, &sql).await;
                asked += 1;
                // A row that makes the model fail may rightly be pruned away.
                if expected.is_ok() {
                    let error = found.as_ref().err().cloned();
                    assert_eq!(sorted(found), expected, "seed {seed}: {sql} {error:?}");
                    answered += 1;
                }
            }
        }
    }
    assert!(answered * 10 > asked * 9, "only {answered} of {asked} queries were valid");
}

/// Each stretch of rows fills a page, so that pages differ in their bounds.
#[tokio::test(flavor = "multi_thread")]
async fn pages_are_skipped_without_losing_a_row() {
    for seed in seeds(0..1) {
        let rng = &mut StdRng::seed_from_u64(seed);
        let rows: Vec<_> = (0..3).map(|page| random::rows(rng, page * 20_480, 20_480)).collect();
        let table = AppendableTable::builder(anywhere()).open_or_new().await.unwrap();
        assert_eq!(table.append(rows.clone()).await.unwrap().added_segments, 1);
        for _ in 0..40 {
            let mut config = SessionConfig::new();
            config.options_mut().execution.parquet.pushdown_filters = rng.random();
            let sql = format!("SELECT count(*), sum(id) FROM t WHERE {}", random::filter(rng, 1));
            if let Ok(expected) = in_memory(&rows, &sql).await {
                assert_eq!(
                    query(&session_with(&table, config), &sql).await.unwrap(),
                    expected,
                    "seed {seed}: {sql}"
                );
            }
        }
    }
}
