//! Random histories of a table with a primary key and a `CHECK`, against a map from keys to values.
//! Each write is taken or refused as the model says. At the end, each point, difference and version
//! of a row is the model's.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use futures::TryStreamExt;
use ledgerlake::arrow::array::{Int64Array, RecordBatch};
use ledgerlake::datafusion::prelude::SessionConfig;
use ledgerlake::{AppendableTable, CompactOptions, ErrorKind, Operation, Result, UpsertOptions};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::place::anywhere;
use crate::support::{batch, lines, query, scan, seeds, session, session_with, sized};

type Row = (i64, Option<i64>);
type Rows = BTreeMap<i64, Option<i64>>;

const KEYS: i64 = 16;
/// The `CHECK` refuses any value from here on.
const TOO_MUCH: i64 = 6;

fn spelled(value: Option<impl ToString>) -> String {
    value.map_or("NULL".to_owned(), |value| value.to_string())
}

fn line((id, value): Row) -> String {
    format!("{id} {}", spelled(value))
}

fn rows_of(rows: &Rows) -> impl Iterator<Item = Row> {
    rows.iter().map(|(&id, &value)| (id, value))
}

fn as_batch(rows: &[Row]) -> RecordBatch {
    batch([
        ("id", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.0)))),
        ("v", Arc::new(Int64Array::from_iter(rows.iter().map(|row| row.1)))),
    ])
}

fn random_rows(rng: &mut StdRng, count: usize) -> Vec<Row> {
    let ids = rand::seq::index::sample(rng, KEYS as usize, count).into_iter();
    let mut rows: Vec<Row> =
        ids.map(|id| (id as i64, rng.random_bool(0.8).then(|| rng.random_range(0..3)))).collect();
    match rng.random_range(0..16) {
        0 => rows.push(rows[0]),
        1 => rows[0].1 = Some(TOO_MUCH),
        _ => {}
    }
    rows
}

/// `None` if they break a constraint.
fn lawful(rows: impl IntoIterator<Item = Row>) -> Option<Rows> {
    let mut all = Rows::new();
    let mut take = |(id, value): Row| value < Some(TOO_MUCH) && all.insert(id, value).is_none();
    rows.into_iter().all(&mut take).then_some(all)
}

fn merged(before: &Rows, source: &[Row], deletes_from: i64) -> Option<Rows> {
    let matches = |id| Vec::from_iter(source.iter().filter(|row| row.0 == id).map(|row| row.1));
    let mut after =
        Vec::from_iter(source.iter().copied().filter(|row| !before.contains_key(&row.0)));
    for (id, value) in rows_of(before) {
        match matches(id)[..] {
            [] if id >= deletes_from => {}
            [] => after.push((id, value)),
            [None] => {}
            [Some(more)] => after.push((id, Some(value.unwrap_or(0) + more))),
            _ => return None,
        }
    }
    lawful(after)
}

/// One write that a transaction can hold too. It gives the rows afterwards.
async fn write(rng: &mut StdRng, table: &AppendableTable, before: &Rows) -> Rows {
    let config = SessionConfig::new().with_target_partitions(rng.random_range(1..4));
    let run = async |sql: String| query(&session_with(table, config.clone()), &sql).await.map(drop);
    let (count, limit) = (rng.random_range(1..5), rng.random_range(0..KEYS));
    let (new, old) = (random_rows(rng, count), rows_of(before));
    let (expected, outcome): (_, Result<()>) = match rng.random_range(0..9) {
        0 => (lawful(old.chain(new.clone())), table.append(as_batch(&new)).await.map(drop)),
        1 | 2 => (
            lawful(old.filter(|row| new.iter().all(|it| it.0 != row.0)).chain(new.clone())),
            table.upsert(as_batch(&new), UpsertOptions::new()).await.map(drop),
        ),
        3 => {
            let (all, whole) = (random_rows(rng, 12), UpsertOptions::new().delete_missing(true));
            (lawful(all.clone()), table.upsert(as_batch(&all), whole).await.map(drop))
        }
        4 => (
            lawful(old.filter(|row| row.0 % 5 != limit % 5)),
            table.delete(format!("id % 5 = {limit} % 5")).await.map(drop),
        ),
        5 => (
            lawful(old.map(|(id, value)| (id, value.map(|it| it + i64::from(id < limit))))),
            run(format!("UPDATE t SET v = v + 1 WHERE id < {limit}")).await,
        ),
        6 => (
            lawful(old.map(|(id, value)| (id + i64::from(value == Some(1)), value))),
            run("UPDATE t SET id = id + 1 WHERE v = 1".to_owned()).await,
        ),
        _ => {
            let values = new.iter().map(|&(id, v)| format!("({id}, {}::BIGINT)", spelled(v)));
            let sql = format!(
                "MERGE INTO t USING (VALUES {}) s (id, v) ON t.id = s.id
                 WHEN MATCHED AND s.v IS NULL THEN DELETE
                 WHEN MATCHED THEN UPDATE SET v = coalesce(t.v, 0) + s.v
                 WHEN NOT MATCHED THEN INSERT *
                 WHEN NOT MATCHED BY SOURCE AND t.id >= {limit} + 8 THEN DELETE",
                Vec::from_iter(values).join(", ")
            );
            (merged(before, &new, limit + 8), run(sql).await)
        }
    };
    assert_eq!(
        outcome.as_ref().err().map(|it| it.kind()),
        expected.is_none().then_some(ErrorKind::BadInput),
        "{outcome:?}"
    );
    let after = expected.unwrap_or_else(|| before.clone());
    let found = query(&session(table), "SELECT * FROM t ORDER BY id").await.unwrap();
    assert_eq!(found, Vec::from_iter(rows_of(&after).map(line)));
    after
}

/// `states` has the rows after each event. It gives those after any next one.
async fn step(rng: &mut StdRng, table: &AppendableTable, states: &[Rows]) -> Rows {
    let (newest, mut rows) = (states.len() - 1, states.last().unwrap().clone());
    let event = newest.saturating_sub(rng.random_range(0..3)).max(1).min(newest);
    match rng.random_range(0..16) {
        0 | 1 => {
            let (transaction, mut staged) = (table.transaction().unwrap(), rows.clone());
            for _ in 0..rng.random_range(1..4) {
                staged = write(rng, &transaction, &staged).await;
            }
            assert_eq!(table.head(), Some(newest as u64));
            if rng.random_bool(0.8) {
                transaction.commit().await.unwrap();
                rows = staged;
            }
        }
        2 => _ = table.compact(CompactOptions::new()).await.unwrap(),
        3 => {
            table.rollback(event as u64).await.unwrap();
            rows = states[event].clone();
        }
        4..=6 if newest > 0 => {
            let (old, new) = (&states[event - 1], &states[event]);
            let changed = Vec::from_iter((0..2 * KEYS).filter(|id| old.get(id) != new.get(id)));
            let preview = table.preview_revert(event as u64).await;
            let outcome = table.revert(event as u64).await;
            assert_eq!(preview.is_ok(), outcome.is_ok(), "{preview:?} {outcome:?}");
            if let Err(error) = outcome {
                let is_jump = table.log().await.unwrap()[event].operation == Operation::Rollback;
                assert!(event < newest || changed.is_empty() || is_jump, "{error}");
                assert_eq!(error.kind(), ErrorKind::BadInput);
                return rows;
            }
            // Rows that an append added may have been deleted since.
            let only_added = changed.iter().all(|id| !old.contains_key(id));
            for id in changed {
                if only_added && !rows.contains_key(&id) {
                    continue;
                }
                assert_eq!(rows.remove(&id), new.get(&id).copied(), "a later change was undone");
                rows.extend(old.get(&id).map(|&value| (id, value)));
            }
        }
        _ => rows = write(rng, table, &rows).await,
    }
    rows
}

fn difference(from: &Rows, to: &Rows) -> Vec<String> {
    let changes = (0..2 * KEYS).flat_map(|id| {
        let rows = match (from.get(&id), to.get(&id)) {
            (Some(old), Some(new)) if old != new => {
                vec![(old, "update_before"), (new, "update_after")]
            }
            (Some(old), None) => vec![(old, "delete")],
            (None, Some(new)) => vec![(new, "insert")],
            _ => Vec::new(),
        };
        rows.into_iter().map(move |(&value, change)| format!("{} {change}", line((id, value))))
    });
    changes.collect()
}

fn versions(states: &[Rows], id: i64) -> Vec<String> {
    let values = Vec::from_iter(states.iter().map(|rows| rows.get(&id).copied()).enumerate());
    let version = |run: &[(usize, Option<Option<i64>>)]| {
        let to = Some(run[run.len() - 1].0 + 1).filter(|&to| to < states.len());
        Some(format!("{} {} {}", line((id, run[0].1?)), run[0].0, spelled(to)))
    };
    values.chunk_by(|a, b| a.1 == b.1).filter_map(version).collect()
}

async fn check_past(rng: &mut StdRng, table: &AppendableTable, states: &[Rows]) {
    let (session, mut replayed) = (session(table), Vec::new());
    for (event, rows) in (0..).zip(states) {
        let mut found = lines(&scan(table, event).await.unwrap());
        if event > 0 {
            let feed = table.changes(event - 1, Some(event)).await.unwrap();
            for change in lines(&feed.try_collect::<Vec<_>>().await.unwrap()) {
                match change.split_once(" insert").ok_or(change.split_once(" delete")) {
                    Ok((row, _)) => replayed.push(row.to_owned()),
                    Err(gone) => {
                        let at = replayed.iter().position(|row| row == gone.unwrap().0);
                        replayed.remove(at.unwrap());
                    }
                }
            }
        }
        let mut expected = Vec::from_iter(rows_of(rows).map(line));
        [&mut found, &mut expected, &mut replayed].into_iter().for_each(|rows| rows.sort());
        assert_eq!((&found, &replayed), (&expected, &expected), "event {event}");
        let other = rng.random_range(0..states.len());
        let diff: Vec<_> =
            table.diff(other as u64, event).await.unwrap().try_collect().await.unwrap();
        assert_eq!(lines(&diff), difference(&states[other], rows), "from {other} to {event}");
    }
    let all = "SELECT id, v, _from_event, _to_event FROM t FOR SYSTEM_TIME ALL";
    let found = query(&session, &format!("{all} ORDER BY 1, 3")).await.unwrap();
    assert_eq!(found, Vec::from_iter((0..2 * KEYS).flat_map(|id| versions(states, id))));
    for id in [0, 7, KEYS - 1] {
        let found = query(&session, &format!("{all} WHERE id = {id} ORDER BY 3")).await.unwrap();
        assert_eq!(found, versions(states, id));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_table_with_a_key_follows_its_model() {
    let mut operations = HashSet::new();
    for seed in seeds(0..sized(4, 40)) {
        println!("seed {seed}");
        let (rng, location) = (&mut StdRng::seed_from_u64(seed), anywhere());
        let table = AppendableTable::builder(&location)
            .primary_key(["id"])
            .property("constraint.small", format!("v < {TOO_MUCH}"))
            .property("edits", ["mark", "rewrite"][seed as usize % 2]);
        let order = ["v", "id"].choose(rng).filter(|_| seed % 4 > 1);
        let table = order.into_iter().fold(table, |it, &order| it.property("cluster_by", order));
        let table = table.create(&as_batch(&[]).schema()).await.unwrap();
        let mut states = vec![Rows::new()];
        for _ in 0..60 {
            let rows = step(rng, &table, &states).await;
            match table.head().unwrap() as usize + 1 - states.len() {
                0 => assert_eq!(Some(&rows), states.last()),
                events => {
                    assert_eq!(events, 1);
                    states.push(rows);
                }
            }
        }
        check_past(rng, &AppendableTable::open(&location).await.unwrap(), &states).await;
        table.verify_deep().await.unwrap();
        operations.extend(table.log().await.unwrap().iter().map(|event| event.operation));
    }
    assert!(operations.len() >= 10, "the seeds reach only {operations:?}");
}
