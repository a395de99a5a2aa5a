//! Primary keys and upserts, between writers too. SQL's rules are in `tests/sql/constraints.slt`.

use std::sync::Arc;

use ledgerlake::arrow::array::{Int64Array, RecordBatch, StringArray};
use ledgerlake::{
    AppendableTable, ErrorKind, EventInfo, Location, MaxDeletes, Operation, Point, Rows,
    UpsertOptions, Verify,
};
use serde_json::json;

use crate::support::ledger::{action, rewrite};
use crate::support::place::anywhere;
use crate::support::spy::Spy;
use crate::support::{batch, ids, lines, open, refused, session, table_of, trades, up_to};

/// Event 0 has the ids 0 to 2, and event 1 the ids 3 to 5.
pub async fn keyed(location: impl Into<Location>) -> AppendableTable {
    let table = AppendableTable::builder(location).primary_key(["id"]).open_or_new().await.unwrap();
    table.append(trades(0..3)).await.unwrap();
    table.append(trades(3..6)).await.unwrap();
    table
}

fn extract(rows: &[(i64, Option<&str>, i64)]) -> RecordBatch {
    batch([
        ("id", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.0)))),
        ("sym", Arc::new(StringArray::from_iter(rows.iter().map(|row| row.1)))),
        ("qty", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.2)))),
    ])
}

fn counts(event: &EventInfo) -> [u64; 3] {
    [event.added_records, event.updated_records, event.deleted_records]
}

fn whole() -> UpsertOptions {
    UpsertOptions::new().delete_missing(true)
}

#[tokio::test]
async fn a_full_extract_is_recorded_as_what_differs() {
    let store = Spy::new();
    let table = keyed(store.location()).await;
    let rows = extract(&[(9, None, 1), (1, Some("B"), 10), (2, None, 20), (4, Some("B"), 40)]);
    let event = table.upsert(rows.clone(), whole()).await.unwrap();
    assert_eq!((event.operation, counts(&event)), (Operation::Upsert, [1, 1, 3]));

    let files = store.paths("data").await;
    assert_eq!(counts(&table.upsert(rows, whole()).await.unwrap()), [0; 3]);
    assert_eq!(store.paths("data").await, files);
}

#[tokio::test]
async fn a_cut_off_extract_is_refused() {
    let store = Spy::new();
    let (table, files) = (keyed(store.location()).await, store.paths("data").await);
    for most in [MaxDeletes::Rows(1), MaxDeletes::Percent(33.0)] {
        let cut = table.upsert(trades(0..4), whole().max_deletes(most)).await;
        refused(cut, ErrorKind::BadInput, "2 of the table's 6 rows would be deleted");
    }
    refused(table.upsert(trades(0..0), whole()).await, ErrorKind::BadInput, "--allow-empty");
    let narrow = trades(0..6).project(&[0, 1]).unwrap();
    refused(table.upsert(narrow, UpsertOptions::new()).await, ErrorKind::BadInput, "qty");
    assert_eq!((table.head(), store.paths("data").await), (Some(1), files));
    assert_eq!(
        counts(&table.upsert(trades(0..4), whole().max_deletes(2)).await.unwrap()),
        [0, 0, 2]
    );
}

#[tokio::test]
async fn an_upsert_needs_a_key_and_is_done_once_under_an_idempotency_key() {
    let plain = table_of(anywhere(), 1).await;
    refused(
        plain.upsert(trades(0..1), UpsertOptions::new()).await,
        ErrorKind::BadInput,
        "primary key",
    );
    let table = keyed(anywhere()).await;
    let upsert =
        async |options| table.upsert(Rows::from(trades(5..7)).idempotency_key("k"), options).await;
    assert_eq!(counts(&upsert(UpsertOptions::new()).await.unwrap()), [1, 1, 0]);
    assert!(upsert(UpsertOptions::new()).await.unwrap().repeat.is_some());
    assert!(upsert(whole()).await.is_err());
    assert_eq!(table.head(), Some(2));
}

#[tokio::test]
async fn of_two_writers_with_one_new_key_only_the_first_adds_it() {
    let location = anywhere();
    let first = keyed(&location).await;
    let late = async || AppendableTable::open(&location).await.unwrap();
    let (appends, other, upserts, stages) =
        (late().await, late().await, late().await, late().await);
    let staged = stages.transaction().unwrap();
    staged.append(trades(7..8)).await.unwrap();
    first.append(trades(6..8)).await.unwrap();

    refused(appends.append(trades(7..9)).await, ErrorKind::BadInput, "a second row with id = 7");
    assert!(staged.commit().await.is_err());
    other.append(trades(8..9)).await.unwrap();
    let event = upserts.upsert(trades(7..10), UpsertOptions::new()).await.unwrap();
    assert_eq!((counts(&event), event.total_records), ([1, 2, 0], Some(10)));
    upserts.verify_deep().await.unwrap();
}

#[tokio::test]
async fn a_new_constraint_and_rows_that_break_it_never_both_get_in() {
    for (name, value) in [("primary_key", "id"), ("constraint.small", "qty < 30")] {
        for constraint_is_first in [false, true] {
            let location = anywhere();
            let (one, other) =
                (table_of(&location, 1).await, AppendableTable::open(&location).await.unwrap());
            let (constrain, append) =
                (one.set_properties([(name, value)]), other.append(trades(2..4)));
            let second = match constraint_is_first {
                true => constrain.await.map(drop).map(|()| append).unwrap().await.map(drop),
                false => append.await.map(drop).map(|()| constrain).unwrap().await.map(drop),
            };
            assert!(second.is_err(), "{name} {constraint_is_first}");
            assert_eq!(AppendableTable::open(&location).await.unwrap().head(), Some(1));
        }
    }
}

#[tokio::test]
async fn a_revert_may_not_bring_back_a_key_that_is_taken() {
    let table = keyed(anywhere()).await;
    table.delete("id = 1").await.unwrap();
    table.append(extract(&[(1, None, 0)])).await.unwrap();
    refused(table.preview_revert(2).await, ErrorKind::BadInput, "a second row with id = 1");
    refused(table.revert(2).await, ErrorKind::BadInput, "a second row with id = 1");
}

#[tokio::test]
async fn growing_keys_and_one_rows_history_read_no_other_segment() {
    let store = Spy::new();
    keyed(store.location()).await;
    let table = open(store.location(), Verify::OnRead).await.unwrap();
    table.append(trades(6..9)).await.unwrap();
    store.take_segment_reads();
    table.append(trades(9..12)).await.unwrap();
    assert_eq!(store.take_segment_reads().len(), 0);
    let table = open(store.location(), Verify::OnRead).await.unwrap();
    let history = "SELECT qty FROM t FOR SYSTEM_TIME ALL WHERE id = 4";
    let query = session(&table).sql(history).await.unwrap();
    assert_eq!(lines(&query.collect().await.unwrap()), ["40"]);
    assert_eq!(query.stats().iter().map(|scan| scan.segments_scanned).sum::<u64>(), 1);
    assert_eq!(ids(&table, Point::Latest).await.unwrap(), up_to(12));
}

#[tokio::test]
async fn a_deep_check_finds_a_writer_that_ignored_a_constraint() {
    for (name, value) in [("primary_key", "sym"), ("constraint.small", "qty < 30")] {
        let store = Spy::new();
        let table = table_of(store.location(), 1).await;
        table.set_properties([("harmless", "yes")]).await.unwrap();
        table.append(trades(3..6)).await.unwrap();
        rewrite(&store, 1, |number, body| {
            if number == 1 {
                *action(body, "set_properties") = json!({ name: value });
            }
        })
        .await;
        let forged = AppendableTable::open(store.location()).await.unwrap();
        forged.verify().await.unwrap();
        refused(forged.verify_deep().await, ErrorKind::Integrity, "breaks a constraint");
    }
}

#[tokio::test]
async fn a_handle_asks_for_its_key_once_and_then_follows_the_table() {
    let location = anywhere();
    let early =
        AppendableTable::builder(&location).primary_key(["id"]).open_or_new().await.unwrap();
    table_of(&location, 1).await;
    early.reload().await.unwrap();
    refused(early.append(trades(3..4)).await, ErrorKind::BadInput, r#"has another "primary_key""#);

    let table = keyed(anywhere()).await;
    table.unset_properties(["primary_key"]).await.unwrap();
    assert_eq!(table.append(trades(0..1)).await.unwrap().total_records, Some(7));
}
