//! The change feed. That it adds up for any history is shown in `histories`.

use std::time::Duration;

use futures::TryStreamExt;
use ledgerlake::arrow::datatypes::DataType;
use ledgerlake::{
    AppendableTable, CompactOptions, Cursor, ErrorKind, ExpireOptions, Mismatch, Point, Result,
    SchemaChange, Subject, Verify,
};

use crate::support::ledger::{event_path, segment_path};
use crate::support::place::anywhere;
use crate::support::spy::Spy;
use crate::support::{
    LEVELS, lines, new_table, noisy_trades, open, query, refused, session, table_of, trades,
};

async fn changes(table: &AppendableTable, after: impl Into<Cursor>) -> Result<Vec<String>> {
    Ok(lines(&table.changes(after, None).await?.try_collect::<Vec<_>>().await?))
}

async fn sql(table: &AppendableTable, sql: &str) {
    query(&session(table), sql).await.unwrap();
}

#[tokio::test]
async fn a_rollback_and_a_publish_give_their_net_effect_even_if_the_steps_have_expired() {
    let table = table_of(anywhere(), 2).await;
    table.create_branch("work", Point::Latest).await.unwrap();
    let work = table.on_branch("work");
    work.append(trades(6..8)).await.unwrap();
    work.compact(CompactOptions::new().sort_by_descending("id")).await.unwrap();
    sql(&work, "DELETE FROM t WHERE id IN (1, 6)").await;
    sql(&work, "UPDATE t SET qty = qty + 1 WHERE id IN (2, 3)").await;
    sql(&work, "UPDATE t SET qty = qty - 1 WHERE id = 3").await;
    table.create_tag("before", 1).await.unwrap();
    let published = table.publish("work").await.unwrap().event;
    table.rollback(1).await.unwrap();
    for _ in 0..2 {
        let mut found = changes(&table, 1).await.unwrap();
        assert_eq!(
            found[0].split(' ').skip(3).collect::<Vec<_>>(),
            ["delete", &published.to_string()]
        );
        found.sort();
        let expected = [
            "1 B 10 delete 9",
            "1 B 10 insert 10",
            "2 C 20 delete 9",
            "2 C 20 insert 10",
            "2 C 21 delete 10",
            "2 C 21 insert 9",
            "7 B 70 delete 10",
            "7 B 70 insert 9",
        ];
        assert_eq!(found, expected);
        table.expire(ExpireOptions::older_than(Duration::ZERO)).await.unwrap();
    }
}

#[tokio::test]
async fn its_cost_follows_the_change() {
    let store = Spy::new();
    let table = new_table(store.location()).await;
    for _ in 0..4 {
        table.append(noisy_trades()).await.unwrap();
    }
    table.compact(CompactOptions::new()).await.unwrap();
    let size = table.segments_as_of(4).await.unwrap()[0].size;
    sql(&table, "DELETE FROM t WHERE id = 29000 LIMIT 1").await;
    table.compact(CompactOptions::new().sort_by("qty")).await.unwrap();
    table.rollback(3).await.unwrap();
    store.take_segment_reads();
    let cold = open(store.location(), Verify::OnRead).await.unwrap();
    let found = changes(&cold, 3).await.unwrap();
    assert!(found.len() == 2 && found[0].ends_with("delete 5") && found[1].ends_with("insert 7"));
    let reads = store.take_segment_reads();
    assert!(reads.len() == 1 && reads.values().sum::<u64>() < 2 * size, "{reads:?} of {size}");
}

#[tokio::test]
async fn rows_too_scattered_to_list_are_found_by_comparing() {
    let table = new_table(anywhere()).await;
    table.append(trades(0..3_000)).await.unwrap();
    sql(&table, "DELETE FROM t WHERE id % 3 = 0").await;
    sql(&table, "UPDATE t SET qty = -1 WHERE id % 3 = 1").await;
    let rows = |first, row: fn(i64) -> String| (first..3_000).step_by(3).map(row);
    let expected: Vec<_> = rows(0, |id| format!("{id} A {} delete 1", id * 10))
        .chain(rows(1, |id| format!("{id} B {id}0 delete 2")))
        .chain(rows(1, |id| format!("{id} B -1 insert 2")))
        .collect();
    assert_eq!(changes(&table, 0).await.unwrap(), expected);
}

#[tokio::test]
async fn columns_go_by_id_and_hold_what_a_rollback_has_undone() {
    let table = new_table(anywhere()).await;
    table.append(trades(1..2)).await.unwrap();
    table
        .alter([SchemaChange::drop("sym"), SchemaChange::add("sym", DataType::Int8)])
        .await
        .unwrap();
    table.alter([SchemaChange::rename("qty", "lots")]).await.unwrap();
    assert_eq!(changes(&table, Cursor::default()).await.unwrap(), ["1 10 NULL insert 0"]);
    table.alter([SchemaChange::widen("lots", DataType::Decimal128(30, 1))]).await.unwrap();
    sql(&table, "INSERT INTO t VALUES (2, 0.5, 7)").await;
    table.rollback(0).await.unwrap();
    let expected = [
        "1 B 10.0 delete 1",
        "1 NULL 10.0 insert 1",
        "2 NULL 0.5 insert 4",
        "1 NULL 10.0 delete 5",
        "2 NULL 0.5 delete 5",
        "1 B 10.0 insert 5",
    ];
    assert_eq!(changes(&table, 0).await.unwrap(), expected);

    // A type counts only if rows came or went under it.
    table.alter([SchemaChange::add("n", DataType::Int32)]).await.unwrap();
    table.alter([SchemaChange::widen("n", DataType::Int64)]).await.unwrap();
    table.rollback(6).await.unwrap();
    table.alter([SchemaChange::widen("n", DataType::Float64)]).await.unwrap();
    sql(&table, "DELETE FROM t").await;
    assert_eq!(changes(&table, 5).await.unwrap(), ["1 B 10 NULL delete 10"]);
}

#[tokio::test]
async fn a_cursor_moves_with_an_events_last_batch_and_notices_a_fork() {
    let store = Spy::new();
    let table = table_of(store.location(), 1).await;
    let behind = new_table(store.location()).await;
    table.append(trades(3..20_000)).await.unwrap();
    table.create_tag("t", 0).await.unwrap();
    let (mut feed, mut rows, mut moves) =
        (table.changes(Cursor::default(), None).await.unwrap(), 0, Vec::new());
    while let Some(batch) = feed.try_next().await.unwrap() {
        rows += batch.num_rows();
        moves.push((rows, feed.cursor().event()));
    }
    moves.dedup_by_key(|(_, event)| *event);
    assert_eq!(moves, [(3, Some(0)), (20_000, Some(1))]);
    let cursor: Cursor = feed.cursor().to_string().parse().unwrap();
    assert_eq!(cursor.to_string(), format!("2:{}", table.log().await.unwrap()[2].hash));
    table.delete("id = 5").await.unwrap();
    assert_eq!(changes(&table, cursor).await.unwrap(), ["5 C 50 delete 3"]);
    assert_eq!(changes(&behind, cursor).await.unwrap(), [""; 0]);

    for number in [3, 2] {
        store.remove(&event_path(number)).await;
    }
    let fork = new_table(store.location()).await;
    for mismatch in [Mismatch::CutOff, Mismatch::Forked] {
        let error = refused(changes(&fork, cursor).await, ErrorKind::Integrity, "cursor's");
        assert_eq!(error.damage()[0].subject, Subject::Ledger(mismatch));
        fork.append(trades(0..1)).await.unwrap();
    }
}

#[tokio::test]
async fn it_is_verified_like_any_read() {
    let store = Spy::new();
    let table = table_of(store.location(), 3).await;
    let damaged = segment_path(&store, 2).await;
    store.flip(&damaged, 30).await;
    let count = "SELECT count(*) FROM ledger_changes('t', 0) LIMIT 0";
    let full = open(store.location(), Verify::Full).await.unwrap();
    refused(full.changes(0, None).await, ErrorKind::Integrity, "has changed");
    refused(session(&full).sql(count).await, ErrorKind::Integrity, "has changed");
    full.changes(0, Some(1)).await.unwrap();
    let mut feed =
        open(store.location(), Verify::OnRead).await.unwrap().changes(0, None).await.unwrap();
    assert_eq!(feed.try_next().await.unwrap().unwrap().num_rows(), 3);
    refused(feed.try_next().await, ErrorKind::Integrity, "has changed");
    assert_eq!((feed.try_next().await.unwrap(), feed.cursor().event()), (None, Some(1)));
    store.flip(&damaged, 30).await;

    let mut early = Vec::new();
    for level in LEVELS {
        early.push(open(store.location(), level).await.unwrap());
    }
    table.compact(CompactOptions::new().reclaim(true)).await.unwrap();
    for handle in early.iter().chain([&table]) {
        refused(
            changes(handle, 1).await,
            ErrorKind::Reclaimed,
            "the change of event 2 can't be read",
        );
    }
    refused(session(&table).sql(count).await, ErrorKind::Reclaimed, "the change of event 1");
    assert_eq!(changes(&table, 2).await.unwrap(), [""; 0]);
}

#[tokio::test]
async fn the_cursor_moves_only_with_the_last_batch_of_an_event() {
    let table = table_of(anywhere(), 1).await;
    table.delete("true").await.unwrap();
    table.append(trades(0..3)).await.unwrap();
    // Its net effect is no row.
    let nothing = table.rollback(0).await.unwrap().event;
    let long = table.append(trades(3..20_000)).await.unwrap().event;
    let mut changes = table.changes(nothing - 1, None).await.unwrap();
    let mut places = Vec::new();
    while changes.try_next().await.unwrap().is_some() {
        places.push(changes.cursor().event().unwrap());
    }
    assert_eq!(places, [nothing - 1, nothing - 1, long]);
}
