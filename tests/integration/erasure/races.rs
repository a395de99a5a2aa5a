//! No other writer brings back what is erased, whoever comes first.

use ledgerlake::{CompactOptions, ErrorKind, UpsertOptions};

use super::*;

/// Each copies the person's row.
const WRITES: [&str; 7] = [
    "compact",
    "upsert",
    "append",
    "UPDATE t SET spent = 0 WHERE id > 5",
    "DELETE FROM t WHERE id = 8",
    "INSERT INTO t SELECT id + 100, name, email, spent FROM t WHERE id = 7",
    "MERGE INTO t USING (VALUES (7)) s (id) ON t.id = s.id WHEN MATCHED THEN UPDATE SET spent = 1",
];

async fn write(table: &AppendableTable, write: &str) -> Result<()> {
    let mut again = people(7..8).columns().to_vec();
    again[0] = Arc::new(Int64Array::from(vec![107]));
    let again = RecordBatch::try_new(people(0..0).schema(), again)?;
    match write {
        "compact" => table.compact(CompactOptions::new()).await.map(drop),
        "upsert" => table.upsert(people(7..8), UpsertOptions::new()).await.map(drop),
        "append" => table.append(again).await.map(drop),
        statement => sql(table, statement).await.map(drop),
    }
}

async fn two_handles() -> (Arc<Spy>, AppendableTable, AppendableTable) {
    let store = Spy::new();
    let table = filled(builder(&store).primary_key(["id"]).property("edits", "rewrite")).await;
    let other = builder(&store).open().await.unwrap();
    (store, table, other)
}

#[tokio::test]
async fn a_write_that_was_under_way_fails_or_starts_again() {
    for (name, step) in WRITES.iter().flat_map(|it| [(it, "put data"), (it, "put _ledger")]) {
        let (store, table, other) = two_handles().await;
        let erase = other.erase(format!("name = '{NAME}'"), cells());
        let (written, erased) = store.race(step, write(&table, name), erase).await;
        erased.unwrap();
        if let Err(error) = written {
            assert_eq!(error.kind(), ErrorKind::Conflict, "{name}, {step}: {error}");
        }
        assert_eq!(holding(&store, &[NAME, EMAIL]).await, [""; 0], "{name}, {step}");
        assert_gone(&store).await;
    }
}

#[tokio::test]
async fn an_erasure_that_was_under_way_takes_the_new_copies_too() {
    for (name, step) in WRITES.iter().flat_map(|it| [(it, "put data"), (it, "put _ledger")]) {
        let (store, table, other) = two_handles().await;
        let erase = table.erase(format!("name = '{NAME}'"), cells());
        let (erased, written) = store.race(step, erase, write(&other, name)).await;
        written.and(erased).unwrap_or_else(|error| panic!("{name}, {step}: {error}"));
        assert_eq!(holding(&store, &[NAME, EMAIL]).await, [""; 0], "{name}, {step}");
        assert_gone(&store).await;
    }
}

#[tokio::test]
async fn two_erasures_in_one_segment_both_take_effect() {
    let (store, table, other) = two_handles().await;
    let second = other.erase("id = 8", EraseOptions::new());
    let (first, second) = store.race("put _ledger", erase_cells(&table), second).await;
    first.and(second).unwrap();
    assert_eq!(holding(&store, &[OTHER_EMAIL]).await, [""; 0]);
    assert_gone(&store).await;
}

#[tokio::test]
async fn an_open_transaction_can_not_commit_its_copy() {
    let (store, table, other) = two_handles().await;
    let transaction = table.transaction().unwrap();
    sql(&transaction, "UPDATE t SET spent = 0").await.unwrap();
    erase_cells(&other).await.unwrap();
    assert_eq!(holding(&store, &[NAME, EMAIL]).await, [""; 0]);
    assert_eq!(transaction.commit().await.unwrap_err().kind(), ErrorKind::Conflict);
    assert_gone(&store).await;
}

#[tokio::test]
async fn an_idle_handle_goes_on_writing() {
    let (store, table, other) = two_handles().await;
    erase_cells(&other).await.unwrap();
    table.append(people(20..21)).await.unwrap();
    other.erase("id = 2", EraseOptions::new()).await.unwrap();
    table.compact(CompactOptions::new()).await.unwrap();
    assert_eq!(sql(&table, "SELECT count(*), count(name) FROM t").await.unwrap(), ["10 9"]);
    assert_gone(&store).await;
}
