//! Edits and transactions beside other writers.

use std::sync::atomic::{AtomicBool, Ordering};

use ledgerlake::{AppendableTable, CompactOptions, ErrorKind, Operation, Point};

use crate::keys::keyed;
use crate::support::place::anywhere;
use crate::support::spy::Spy;
use crate::support::{ids, query, refused, session, table_of, trades, up_to};

const ROUNDS: i64 = 8;

#[tokio::test(flavor = "multi_thread")]
async fn beside_an_appender_and_a_compactor_no_update_fails_or_is_lost() {
    for edits in ["mark", "rewrite"] {
        let (location, is_over) = (anywhere(), AtomicBool::new(false));
        let table = table_of(&location, 3).await;
        table.set_properties([("edits", edits)]).await.unwrap();
        let writer = async || AppendableTable::open(&location).await.unwrap();
        let update = async |sql: &str| {
            let session = session(&writer().await);
            for _ in 0..ROUNDS {
                query(&session, sql).await.unwrap();
            }
        };
        let updates = async {
            tokio::join!(
                update("UPDATE t SET qty = qty + 1 WHERE id < 2"),
                update("UPDATE t SET qty = qty + 100 WHERE id IN (1, 4)"),
                update(
                    "MERGE INTO t USING (VALUES (1)) s (id) ON t.id = s.id WHEN MATCHED THEN UPDATE SET qty = qty + 10000"
                ),
            );
            is_over.store(true, Ordering::Relaxed);
        };
        let appends = async {
            let (table, mut next) = (writer().await, 9);
            while !is_over.load(Ordering::Relaxed) && next < 60 {
                next = table.append(trades(next..next + 1)).await.unwrap().total_records.unwrap()
                    as i64;
            }
            next
        };
        let compactions = async {
            for _ in 0..ROUNDS {
                writer().await.compact(CompactOptions::new()).await.unwrap();
            }
        };
        let ((), rows, ()) = tokio::join!(updates, appends, compactions);
        table.reload().await.unwrap();
        let gains = "SELECT id, qty - id * 10 FROM t WHERE qty <> id * 10 ORDER BY id";
        assert_eq!(query(&session(&table), gains).await.unwrap(), ["0 8", "1 80808", "4 800"]);
        let mut all = ids(&table, Point::Latest).await.unwrap();
        all.sort_unstable();
        assert_eq!(all, up_to(rows));
        table.verify_deep().await.unwrap();
    }
}

#[tokio::test]
async fn a_delete_that_catches_up_reads_only_what_it_missed() {
    let store = Spy::new();
    let other = keyed(store.location()).await;
    let late = AppendableTable::builder(store.location()).verification(ledgerlake::Verify::OnRead);
    let (late, old) = (late.open().await.unwrap(), store.paths("data").await);
    let overtake = async {
        other.append(trades(6..9)).await.unwrap();
        store.take_segment_reads();
    };
    let (deleted, ()) = store.race("put _ledger", late.delete("sym = 'B'"), overtake).await;
    assert_eq!(deleted.unwrap().unwrap().deleted_records, 3);
    let read = store.take_segment_reads();
    assert!(read.len() == 1 && old.iter().all(|path| !read.contains_key(path)), "{read:?}");
    assert_eq!(ids(&late, Point::Latest).await.unwrap(), [0, 2, 3, 5, 6, 8]);
}

#[tokio::test]
async fn a_compaction_that_a_delete_overtakes_brings_no_row_back() {
    let location = anywhere();
    let (first, late) = (keyed(&location).await, AppendableTable::open(&location).await.unwrap());
    first.delete("id = 4").await.unwrap();
    late.compact(CompactOptions::new()).await.unwrap().event.unwrap();
    assert_eq!(ids(&late, Point::Latest).await.unwrap(), [0, 1, 2, 3, 5]);
}

#[tokio::test]
async fn a_transaction_and_other_writers_see_nothing_of_each_other() {
    let table = keyed(anywhere()).await;
    let staged = table.transaction().unwrap();
    staged.delete("id = 1").await.unwrap();
    staged.append(trades(6..7)).await.unwrap();
    table.append(trades(20..21)).await.unwrap();
    assert_eq!(ids(&staged, Point::Latest).await.unwrap(), [0, 2, 3, 4, 5, 6]);
    assert_eq!(ids(&table, Point::Latest).await.unwrap(), [0, 1, 2, 3, 4, 5, 20]);
}

#[tokio::test]
async fn a_transaction_commits_beside_rows_that_it_would_not_have_read() {
    let table = keyed(anywhere()).await;
    let staged = table.transaction().unwrap();
    staged.delete("id = 1").await.unwrap();
    staged.append(trades(6..7)).await.unwrap();
    table.append(trades(20..21)).await.unwrap();
    let event = staged.commit().await.unwrap().unwrap();
    assert_eq!(
        (event.event, event.operation, event.total_records),
        (3, Operation::Transaction, Some(7))
    );
}

#[tokio::test]
async fn a_transaction_whose_reads_are_outdated_changes_nothing() {
    for (read, change) in [
        ("SELECT sum(qty) FROM t WHERE sym = 'A'", "INSERT INTO t VALUES (9, 'A', 1)"),
        ("SELECT sum(qty) FROM t WHERE sym = 'A'", "DELETE FROM t WHERE id = 3"),
        ("SELECT sum(qty) FROM t FOR SYSTEM_TIME ALL", "INSERT INTO t VALUES (9, 'A', 1)"),
    ] {
        let store = Spy::new();
        let table = keyed(store.location()).await;
        let (ours, theirs) = (session(&table), session(&table));
        for sql in ["BEGIN", read, "INSERT INTO t VALUES (50, 'sum', 30)"] {
            query(&ours, sql).await.unwrap();
        }
        query(&theirs, change).await.unwrap();
        refused(query(&ours, "COMMIT").await, ErrorKind::Conflict, "event 2");
        assert_eq!((table.head(), ours.in_transaction()), (Some(2), false));
        assert_eq!(store.paths("data").await.len(), 3);
    }
}

#[tokio::test]
async fn a_transaction_that_is_rolled_back_leaves_no_file_and_takes_no_more_writes() {
    let store = Spy::new();
    let (table, files) = (keyed(store.location()).await, store.paths("data").await);
    let staged = table.transaction().unwrap();
    let kept = AppendableTable::clone(&staged);
    staged.delete("id = 1").await.unwrap();
    staged.append(trades(6..7)).await.unwrap();
    refused(
        staged.compact(CompactOptions::new()).await,
        ErrorKind::BadInput,
        "a transaction can't",
    );
    staged.rollback().await;
    refused(kept.append(trades(7..8)).await, ErrorKind::BadInput, "the transaction has ended");
    assert_eq!((table.head(), store.paths("data").await), (Some(1), files));
}
