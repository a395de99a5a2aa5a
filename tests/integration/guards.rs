//! Append-only tables, and the minimum retention.

use std::time::Duration;

use ledgerlake::arrow::datatypes::DataType;
use ledgerlake::{
    AppendableTable, CompactOptions, ErrorKind, ExpireOptions, Location, Point, SchemaChange,
};
use serde_json::json;

use crate::support::clock::{Clock, hour};
use crate::support::ledger::{action, contents, rewrite, segment_path};
use crate::support::place::anywhere;
use crate::support::spy::Spy;
use crate::support::{ids, new_table, query, refused, session, table_of, trades, up_to};

fn hours(count: u64) -> Duration {
    Duration::from_secs(count * 3_600)
}

#[tokio::test]
async fn an_append_only_table_refuses_all_that_would_lose_a_value() {
    let store = Spy::new();
    let maker =
        AppendableTable::builder(store.location()).append_only(true).open_or_new().await.unwrap();
    maker.append(trades(0..3)).await.unwrap();
    let table = table_of(store.location(), 1).await;
    table.create_branch("work", 0).await.unwrap();
    let before = contents(&store).await;
    for table in [table.clone(), table.on_branch("work")] {
        for sql in [
            "DELETE FROM t WHERE false",
            "UPDATE t SET qty = 0",
            "TRUNCATE t",
            "INSERT OVERWRITE t VALUES (1, 'A', 1)",
            "ALTER TABLE t DROP COLUMN qty",
        ] {
            refused(query(&session(&table), sql).await, ErrorKind::BadInput, "append-only");
        }
        refused(table.revert(0).await, ErrorKind::BadInput, "append-only");
        refused(table.rollback(0).await, ErrorKind::BadInput, "append-only");
        refused(
            table.replace_where("id = 9", trades(9..10)).await,
            ErrorKind::BadInput,
            "append-only",
        );
    }
    refused(table.publish("work").await, ErrorKind::Conflict, "doesn't continue from");
    assert_eq!(contents(&store).await, before);
    table
        .alter([SchemaChange::rename("qty", "lots"), SchemaChange::add("more", DataType::Int8)])
        .await
        .unwrap();
    table.compact(CompactOptions::new().reclaim(true)).await.unwrap();
    assert!(table.is_append_only());

    let ordinary = anywhere();
    table_of(&ordinary, 1).await;
    refused(
        AppendableTable::builder(ordinary).append_only(true).open().await,
        ErrorKind::BadInput,
        "isn't append-only",
    );
}

#[tokio::test]
async fn a_reader_refuses_a_ledger_that_breaks_its_own_guards() {
    for (setting, value, words) in [
        ("append_only", json!(true), "event 2 breaks a rule: the table is append-only"),
        (
            "retention_seconds",
            json!(60),
            "event 3 breaks a rule: the table keeps its history for at least 1 minute",
        ),
    ] {
        let store = Spy::new();
        let table = table_of(store.location(), 2).await;
        table.delete("id < 3").await.unwrap();
        table.expire(ExpireOptions::older_than(Duration::ZERO)).await.unwrap();
        rewrite(&store, 0, |number, body| {
            if number == 0 {
                action(body, "create")[setting] = value.clone();
            }
        })
        .await;
        refused(AppendableTable::open(store.location()).await, ErrorKind::Integrity, words);
    }
}

#[tokio::test]
async fn the_retention_only_rises_and_nothing_younger_is_reclaimed() {
    let (place, clock) = (anywhere(), Clock::at(hour(0)));
    let table = clock.builder(&place).min_retention(hours(2)).open_or_new().await.unwrap();
    for load in 0..3 {
        table.append(trades(3 * load..3 * load + 3)).await.unwrap();
    }
    refused(
        table.compact(CompactOptions::new().reclaim(true)).await,
        ErrorKind::BadInput,
        "at least 2 hours",
    );
    refused(table.retain_at_least(hours(1)).await, ErrorKind::BadInput, "can only be raised");
    refused(
        clock.builder(&place).min_retention(hours(3)).open().await,
        ErrorKind::BadInput,
        "lower minimum",
    );
    table.delete("id < 3").await.unwrap();
    clock.set(hour(3));
    table.rollback(1).await.unwrap();
    refused(
        table.expire(ExpireOptions::older_than(hours(1))).await,
        ErrorKind::BadInput,
        "at least 2 hours",
    );
    assert_eq!(table.expire(ExpireOptions::older_than(hours(2))).await.unwrap().reclaimed.files, 0);
    table.retain_at_least(hours(4)).await.unwrap();
    clock.set(hour(8));
    refused(
        table.expire(ExpireOptions::older_than(hours(2))).await,
        ErrorKind::BadInput,
        "at least 4 hours",
    );
    assert_eq!(table.expire(ExpireOptions::older_than(hours(4))).await.unwrap().reclaimed.files, 1);
    assert_eq!(new_table(&place).await.min_retention(), hours(4));
}

#[tokio::test]
async fn a_retention_that_is_raised_meanwhile_stops_an_expiry() {
    let store = Spy::new();
    let table = table_of(store.location(), 2).await;
    table.rollback(0).await.unwrap();
    let (other, all) =
        (new_table(store.location()).await, ExpireOptions::older_than(Duration::ZERO));
    let (expired, _) =
        store.race("put _ledger", table.expire(all), other.retain_at_least(hours(1))).await;
    refused(expired, ErrorKind::Conflict, "at least 1 hour");
    assert_eq!(ids(&other, 1).await.unwrap(), up_to(6));
}

#[tokio::test]
async fn a_guarded_table_can_still_be_salvaged() {
    let (store, copy) = (Spy::new(), Location::memory());
    let builder = AppendableTable::builder(store.location());
    builder
        .clone()
        .append_only(true)
        .min_retention(hours(1))
        .create(&trades(0..0).schema())
        .await
        .unwrap();
    table_of(store.location(), 2).await;
    store.remove(&segment_path(&store, 2).await).await;
    builder.salvage(&copy).await.unwrap();
    assert_eq!(ids(&new_table(copy).await, Point::Latest).await.unwrap(), up_to(3));
}
