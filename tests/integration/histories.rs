//! Random histories against a plain model: at every event, a query gives the
//! rows that it gives over a `MemTable` of the same data.
//!
//! `LEDGERLAKE_SEEDS=100..200 cargo test histories` runs other seeds.

use std::ops::Range;
use std::sync::Arc;

use ledgerlake::arrow::array::RecordBatch;
use ledgerlake::datafusion::datasource::MemTable;
use ledgerlake::datafusion::prelude::{SessionConfig, SessionContext};
use ledgerlake::{AppendableTable, CompactOptions, ErrorKind, Location, Result};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::{LEVELS, lines, open, query, random, scan, session_with};

pub fn seeds(default: Range<u64>) -> Range<u64> {
    let chosen = std::env::var("LEDGERLAKE_SEEDS").ok();
    let range = chosen.as_ref().and_then(|range| range.split_once(".."));
    range.map_or(default, |(from, to)| from.parse().unwrap()..to.parse().unwrap())
}

/// The rows after each event.
async fn random_history(rng: &mut StdRng, location: &Location) -> Vec<Vec<RecordBatch>> {
    let segment_bytes = *[1, 2_000, 1 << 20].choose(rng).unwrap();
    let table = AppendableTable::builder(location)
        .target_segment_bytes(segment_bytes)
        .open_or_new()
        .await
        .unwrap();
    let (mut states, mut rows, mut next_id) = (Vec::new(), Vec::new(), 0);
    for step in 0..8 {
        if step == 0 || rng.random_bool(0.75) {
            let count = rng.random_range(0..if segment_bytes == 1 { 4 } else { 12 });
            rows.push(random::rows(rng, next_id, count));
            next_id += count as i64;
            table.append(rows[rows.len() - 1].clone()).await.unwrap();
        } else {
            let target = *[16_000, 1 << 20].choose(rng).unwrap();
            table.compact(CompactOptions::new().target_bytes(target)).await.unwrap();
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
    let (mut asked, mut answered) = (0, 0);
    for seed in seeds(0..8) {
        let (rng, location) = (&mut StdRng::seed_from_u64(seed), Location::memory());
        let states = random_history(rng, &location).await;
        let table = open(&location, *LEVELS.choose(rng).unwrap()).await.unwrap();
        for (event, rows) in states.iter().enumerate() {
            assert_eq!(
                lines(&scan(&table, event as u64).await.unwrap()),
                lines(rows),
                "seed {seed}, event {event}"
            );
            let session = session_with(&table, random_config(rng));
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
