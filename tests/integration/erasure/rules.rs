//! What a table lets be erased, and what becomes of its constraints and its branches.

use std::time::Duration;

use ledgerlake::arrow::datatypes::{Field, Schema};
use ledgerlake::{CompactOptions, ErrorKind, Operation};

use super::*;
use crate::support::refused;

#[tokio::test]
async fn a_guarded_table_gives_up_only_what_was_personal_before_the_rows_came() {
    let guards = [
        |it: TableBuilder| it.append_only(true),
        |it: TableBuilder| it.min_retention(Duration::from_secs(3_600)),
    ];
    for guard in guards {
        let store = Spy::new();
        let table = filled(guard(builder(&store))).await;
        let spent = || table.erase("id = 7", EraseOptions::new().columns(["spent"]));
        let words = "wasn't declared personal before these rows came";
        refused(erase_row(&table).await, ErrorKind::BadInput, words);
        table.set_properties([("personal", "all")]).await.unwrap();
        refused(spent().await, ErrorKind::BadInput, words);
        table.compact(CompactOptions::new()).await.unwrap();
        refused(spent().await, ErrorKind::BadInput, words);
        assert_eq!(table.head(), Some(3));

        table.append(people(20..22)).await.unwrap();
        table.erase("id = 20", EraseOptions::new()).await.unwrap();
        erase_cells(&table).await.unwrap();
        assert_gone(&store).await;
    }
}

#[tokio::test]
async fn a_bad_request_changes_nothing() {
    let store = Spy::new();
    let checked = builder(&store).property("constraint.reachable", "email IS NOT NULL");
    let table = filled(checked.primary_key(["id"])).await;
    let (before, only) = (contents(&store).await, |name| EraseOptions::new().columns([name]));
    for (filter, options, words) in [
        ("id = 7", only("id"), "erase whole rows, or drop the key first"),
        ("id = 7", only("email"), "reachable"),
        ("id = 7", only("phone"), "never had that column"),
        ("id = 7", EraseOptions::new().columns([""; 0]), "name a column"),
        ("phone = 7", cells(), "phone"),
        ("random() < 0.5", cells(), "random()"),
        ("id IN (SELECT 7)", cells(), "subquer"),
    ] {
        refused(table.erase(filter, options).await, ErrorKind::BadInput, words);
    }
    refused(erase_row(&table.transaction().unwrap()).await, ErrorKind::BadInput, "transaction");
    assert!(table.erase("id = 70", cells()).await.unwrap().event.is_none());
    assert!(contents(&store).await == before);
    erase_row(&table).await.unwrap();
    table.append(people(7..8)).await.expect("the key is free again");
}

#[tokio::test]
async fn a_column_without_nulls_takes_them_from_then_on() {
    let (store, loose) = (Spy::new(), people(0..0).schema());
    let strict = loose.fields().iter().map(|it| Field::clone(it).with_nullable(false));
    let table = builder(&store).create(&Schema::new(Vec::from_iter(strict))).await.unwrap();
    table.append(people(0..10)).await.unwrap();
    erase_cells(&table).await.unwrap();
    let nullable = async |table: &AppendableTable, event: u64| {
        let schema = table.schema(event).await.unwrap();
        Vec::from_iter(schema.fields().iter().map(|field| field.is_nullable()))
    };
    assert_eq!(nullable(&table, 1).await, [false; 4]);
    assert_eq!(nullable(&table, 2).await, [false, true, true, false]);
    let (rest, past) = (table.without_erased(true), "FROM t AS OF EVENT 1 WHERE");
    assert_eq!(nullable(&rest, 1).await, [false, true, true, false]);
    assert_eq!(sql(&rest, &format!("SELECT id {past} name IS NULL")).await.unwrap(), ["7"]);
    let others = format!("SELECT name {past} id % 7 <> 0 AND id > 5");
    assert_eq!(sql(&table, &others).await.unwrap(), ["N6", "N8", "N9"]);
    assert_gone(&store).await;
}

#[tokio::test]
async fn no_rollback_revert_or_new_branch_brings_it_back() {
    for (options, left) in [(cells(), "10 9"), (EraseOptions::new(), "9 9")] {
        let (store, table) = customers().await;
        table.delete("id >= 6").await.unwrap();
        table.erase("id = 7", options).await.unwrap();
        let counts = "SELECT count(*), count(name) FROM t";
        table.revert(2).await.unwrap();
        assert_eq!(sql(&table, counts).await.unwrap(), [left]);
        table.rollback(1).await.unwrap();
        assert_eq!(sql(&table, counts).await.unwrap(), [left]);
        table.create_branch("old", 1).await.unwrap();
        let old = table.on_branch("old");
        old.compact(CompactOptions::new()).await.unwrap();
        assert_eq!(sql(&old, counts).await.unwrap(), [left]);
        refused(table.revert(3).await, ErrorKind::BadInput, "erase");
        assert_gone(&store).await;
    }
}

#[tokio::test]
async fn a_branch_from_before_can_still_be_published() {
    let (store, table) = customers().await;
    table.create_branch("work", Point::Latest).await.unwrap();
    table.on_branch("work").append(people(10..12)).await.unwrap();
    erase_row(&table).await.unwrap();
    let last = table.log().await.unwrap().pop().unwrap();
    assert_eq!((last.operation, &*last.branch), (Operation::Erase, "work"));
    table.publish("work").await.unwrap();
    assert_eq!(sql(&table, "SELECT count(*) FROM t").await.unwrap(), ["11"]);
    assert_gone(&store).await;
}
