//! Deletes, updates and overwrites. SQL's own rules are in `tests/sql/edits.slt`.

use std::sync::Arc;

use ledgerlake::arrow::array::Int64Array;
use ledgerlake::datafusion::common::ScalarValue;
use ledgerlake::datafusion::execution::context::SQLOptions;
use ledgerlake::datafusion::prelude::{SessionConfig, SessionContext};
use ledgerlake::{
    AppendableTable, CompactOptions, ErrorKind, Location, Operation, Point, Rows, Verify,
};
use serde_json::json;

use crate::support::ledger::{action, body, contents, forge, segment_path};
use crate::support::place::anywhere;
use crate::support::spy::Spy;
use crate::support::{
    batch, ids, lines, new_table, open, query, refused, scan, session, session_with, table_of,
    trades, up_to,
};

async fn run(table: &AppendableTable, sql: &str) -> ledgerlake::Result<String> {
    Ok(query(&session(table), sql).await?.concat())
}

#[tokio::test]
async fn only_the_segments_with_matching_rows_are_written_again_and_in_their_places() {
    let store = Spy::new();
    let table = table_of(store.location(), 4).await;
    let before = table.segments_as_of(3).await.unwrap();
    store.take_segment_reads();
    // The bounds rule out the first segment, and the second has no match within them.
    let event =
        table.delete("id >= 4 AND (id = 7 OR id >= 9 OR id % 100 = 50)").await.unwrap().unwrap();
    assert!(!store.take_segment_reads().contains_key(&before[0].path));
    assert_eq!((event.deleted_records, event.added_segments, event.removed_segments), (4, 1, 2));
    assert_eq!(table.segments_as_of(4).await.unwrap()[..2], before[..2]);
    assert_eq!(
        body(&store, 4).await["actions"][0]["replace"]["entries"][0]["affected"],
        json!([[1, 2]])
    );
    assert_eq!(run(&table, "UPDATE t SET id = -id WHERE id IN (1, 3)").await.unwrap(), "2");
    assert_eq!(ids(&table, Point::Latest).await.unwrap(), [0, -1, 2, -3, 4, 5, 6, 8]);
    assert_eq!(ids(&table, 3).await.unwrap(), up_to(12));
    assert_eq!(table.verify_deep().await.unwrap().deep.unwrap().rewrites, 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn positions_hold_across_batches_and_segments_that_split() {
    let place = anywhere();
    new_table(&place).await.append(trades(0..40_000)).await.unwrap();
    let table = AppendableTable::builder(&place).target_size(4_000).open().await.unwrap();
    let session =
        session_with(&table, SessionConfig::new().with_target_partitions(4).with_batch_size(1_000));
    let mut expected = up_to(40_000);
    for (sql, keeps) in [
        ("id < 9000 OR id = 16384", (|id| id >= 9_000 && id != 16_384) as fn(i64) -> bool),
        ("id % 7 = 3", |id| id % 7 != 3),
        ("id IN (SELECT id + 1 FROM t WHERE id % 7 = 5)", |id| id % 7 != 6),
    ] {
        let before = expected.len();
        expected.retain(|&id| keeps(id));
        let count = query(&session, &format!("DELETE FROM t WHERE {sql}")).await.unwrap();
        assert_eq!(count, [(before - expected.len()).to_string()], "{sql}");
        assert_eq!(ids(&table, Point::Latest).await.unwrap(), expected, "{sql}");
    }
    query(&session, "UPDATE t SET id = -id WHERE id % 5 = 0").await.unwrap();
    expected.iter_mut().filter(|id| **id % 5 == 0).for_each(|id| *id = -*id);
    assert_eq!(ids(&table, Point::Latest).await.unwrap(), expected);
    assert!(table.segments_as_of(1).await.unwrap().len() > 1);
    table.verify_deep().await.unwrap();
}

#[tokio::test]
async fn an_edit_streams_without_sorting_and_holds_the_smaller_side_of_a_join() {
    let config = SessionConfig::new().with_target_partitions(2);
    let session = session_with(&table_of(anywhere(), 20).await, config);
    query(&session, "CREATE TEMPORARY TABLE keys AS VALUES (1::BIGINT)").await.unwrap();
    for sql in [
        "DELETE FROM t WHERE qty > 5",
        "UPDATE t SET qty = qty + 1",
        "UPDATE t SET qty = 0 WHERE id IN (SELECT column1 FROM keys)",
        "DELETE FROM t WHERE id NOT IN (SELECT column1 FROM keys)",
    ] {
        let plan = query(&session, &format!("EXPLAIN {sql}")).await.unwrap().pop().unwrap();
        assert!(
            plan.contains("file_groups={2 groups")
                && !plan.contains("Sort")
                && !plan.contains("=Left"),
            "{plan}"
        );
    }
}

#[tokio::test]
async fn an_edit_that_fails_or_is_not_allowed_leaves_nothing() {
    let store = Spy::new();
    let table = table_of(store.location(), 3).await;
    let before = contents(&store).await;
    refused(
        run(&table, "UPDATE t SET qty = 1 / (id - 7)").await,
        ErrorKind::BadInput,
        "Divide by zero",
    );
    let read_only = session(&table).with_options(SQLOptions::new().with_allow_dml(false));
    for sql in [
        "DELETE FROM t",
        "EXPLAIN ANALYZE UPDATE t SET id = 1",
        "INSERT OVERWRITE t SELECT * FROM t",
    ] {
        refused(read_only.sql(sql).await, ErrorKind::BadInput, "DML not supported");
    }
    let stock = SessionContext::new();
    stock.register_table("t", table.provider().unwrap()).unwrap();
    for sql in ["DELETE FROM t WHERE 1 = 0", "UPDATE t SET id = 0 WHERE id IN (SELECT 1)"] {
        let ran = stock.sql(sql).await.unwrap().collect().await;
        refused(ran.map_err(Into::into), ErrorKind::BadInput, "through SqlSession");
    }
    let last = segment_path(&store, 2).await;
    store.flip(&last, 30).await;
    let cold = open(store.location(), Verify::OnRead).await.unwrap();
    refused(cold.delete("id % 3 = 0").await, ErrorKind::Integrity, "has changed");
    store.flip(&last, 30).await;
    assert_eq!(contents(&store).await, before);
    stock
        .sql("INSERT OVERWRITE t SELECT * FROM t WHERE id = 4")
        .await
        .unwrap()
        .collect()
        .await
        .unwrap();
    assert_eq!(ids(&table, Point::Latest).await.unwrap(), [4]);
}

#[tokio::test]
async fn replace_where_is_one_event_and_refuses_rows_outside_its_filter() {
    let store = Spy::new();
    let table = new_table(store.location()).await;
    refused(table.replace_where("id < 2", trades(0..3)).await, ErrorKind::BadInput, "new row 3");
    table.replace_where("id < 6", trades(0..6)).await.unwrap();
    let (before, null) = (contents(&store).await, Int64Array::from(vec![Some(4), None]));
    let partial = |rows| Rows::from(rows).allow_missing_columns(true);
    refused(
        table.replace_where("id > 3", partial(batch([("id", Arc::new(null))]))).await,
        ErrorKind::BadInput,
        "new row 2",
    );
    refused(
        table.replace_where("id > 3", vec![trades(4..6), trades(3..4)]).await,
        ErrorKind::BadInput,
        "new row 3",
    );
    refused(
        table.replace_where("random() < 2", trades(0..1)).await,
        ErrorKind::BadInput,
        "volatile",
    );
    let nulls = batch([("id", Arc::new(Int64Array::new_null(1)))]);
    let either = "id NOT IN (1, 2) OR id NOT IN (3, 4)";
    refused(table.replace_where(either, partial(nulls)).await, ErrorKind::BadInput, "new row 1");
    assert_eq!(table.delete("id IN (1, 2) AND id NOT IN (3, NULL)").await.unwrap(), None);
    refused(table.delete("id IN (SELECT 1)").await, ErrorKind::BadInput, "subquery");
    refused(table.replace_where("day = 1", trades(0..1)).await, ErrorKind::BadInput, "day");
    assert_eq!(table.replace_where("id > 100", trades(0..0)).await.unwrap(), None);
    assert_eq!(contents(&store).await, before);

    let keyed = |filter| table.replace_where(filter, Rows::from(trades(2..3)).idempotency_key("k"));
    let event = keyed("id BETWEEN 1 AND 3").await.unwrap().unwrap();
    assert_eq!(
        (event.operation, event.deleted_records, event.added_records),
        (Operation::Overwrite, 3, 1)
    );
    assert!(keyed("id BETWEEN 1 AND 3").await.unwrap().unwrap().repeat.is_some());
    refused(keyed("id >= 0").await, ErrorKind::Conflict, "for other input");
    assert_eq!(ids(&table, Point::Latest).await.unwrap(), [0, 4, 5, 2]);

    let wider = batch([
        ("id", Arc::new(Int64Array::from(vec![9]))),
        ("day", Arc::new(Int64Array::from(vec![1]))),
    ]);
    table.replace_where("id = 4 OR day = 1", partial(wider).add_columns(true)).await.unwrap();
    let rows = lines(&scan(&table, Point::Latest).await.unwrap());
    assert_eq!(rows, ["0 A 0 NULL", "5 C 50 NULL", "2 C 20 NULL", "9 NULL NULL 1"]);
    table.verify_deep().await.unwrap();
}

#[tokio::test]
async fn a_statement_carries_a_message_and_runs_once_under_a_key() {
    let place = anywhere();
    let table = table_of(&place, 2).await;
    let statements = [
        ("UPDATE t SET qty = qty + 1", "6"),
        ("DELETE FROM t WHERE id < 2", "2"),
        ("INSERT INTO t SELECT * FROM t", "4"),
        ("INSERT OVERWRITE t SELECT * FROM t WHERE id > 3", "4"),
        ("ALTER TABLE t RENAME COLUMN qty TO lots", ""),
    ];
    for (number, (sql, count)) in statements.into_iter().enumerate() {
        // The second is opened before the first runs, as a retry in another process may be.
        for handle in [table.clone(), new_table(&place).await, table.clone()] {
            let session = session(&handle);
            query(&session, "SET ledgerlake.message = 'It''s Ticket 7'").await.unwrap();
            query(&session, &format!("SET ledgerlake.idempotency_key = 'k{number}'"))
                .await
                .unwrap();
            assert_eq!(query(&session, sql).await.unwrap().concat(), count);
            refused(query(&session, "DELETE FROM t").await, ErrorKind::Conflict, "for other input");
        }
        let event = table.log().await.unwrap().pop().unwrap();
        assert_eq!(
            (event.event, event.message.as_deref()),
            (2 + number as u64, Some("It's Ticket 7"))
        );
    }
    assert_eq!(run(&table, "SELECT sum(lots) FROM t").await.unwrap(), "184");
    let session = session(&table);
    query(&session, "SET ledgerlake.idempotency_key = 'by id'").await.unwrap();
    let delete = async |id: i64| {
        session
            .sql_with_params("DELETE FROM t WHERE id = $1", vec![ScalarValue::from(id)])
            .await?
            .collect()
            .await
    };
    delete(4).await.unwrap();
    refused(delete(5).await, ErrorKind::Conflict, "for other input");
    query(&session, "SET ledgerlake.idempotency_key = ''").await.unwrap();
    delete(5).await.unwrap();
}

/// `theirs` commits after `mine` has read the table, which has the ids 0 to 8 in three segments.
#[tokio::test]
async fn a_race_gives_what_running_in_turn_would() {
    for (mine, theirs) in [
        ("DELETE FROM t WHERE id = 1", "compact"),
        ("compact", "DELETE FROM t WHERE id = 1"),
        ("compact", "UPDATE t SET qty = 0 WHERE id = 1"),
        ("UPDATE t SET qty = qty + 1 WHERE id = 1", "UPDATE t SET qty = qty + 1 WHERE id = 1"),
        ("UPDATE t SET qty = qty + 1 WHERE id = 1", "UPDATE t SET qty = qty + 1 WHERE id = 7"),
        ("DELETE FROM t WHERE id = 1", "DELETE FROM t WHERE id = 7"),
        ("DELETE FROM t WHERE id = 1", "INSERT INTO t VALUES (9, 'A', 0)"),
        ("DELETE FROM t WHERE id = 1", "INSERT INTO t VALUES (1, 'A', 0)"),
        ("DELETE FROM t WHERE id = 1", "UPDATE t SET id = 1 WHERE id = 7"),
        (
            "DELETE FROM t WHERE id = 1 AND (SELECT count(*) FROM t) = 9",
            "DELETE FROM t WHERE id = 7",
        ),
        (
            "DELETE FROM t WHERE id = 1 AND (SELECT max(id) FROM t) = 8",
            "INSERT INTO t VALUES (9, 'A', 0)",
        ),
        (
            "DELETE FROM t WHERE id = 1 AND id IN (SELECT id FROM t AS OF EVENT 0)",
            "DELETE FROM t WHERE id = 7",
        ),
        ("INSERT OVERWRITE t VALUES (0, 'A', 0)", "INSERT INTO t VALUES (9, 'A', 0)"),
        ("INSERT INTO t VALUES (1, 'A', 0)", "DELETE FROM t WHERE id = 1"),
        (
            "MERGE INTO t USING (VALUES (9)) s (id) ON t.id = s.id WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT (id) VALUES (9)",
            "INSERT INTO t VALUES (9, 'A', 0)",
        ),
        (
            "MERGE INTO t USING (VALUES (1)) s (id) ON t.id = s.id WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT (id) VALUES (1)",
            "DELETE FROM t WHERE id = 1",
        ),
        ("DELETE FROM t ORDER BY id LIMIT 2", "DELETE FROM t WHERE id = 1"),
        ("replace", "replace"),
        ("replace", "INSERT INTO t VALUES (9, 'A', 0)"),
    ] {
        let work = async |table: &AppendableTable, what: &str| match what {
            "compact" => table.compact(CompactOptions::new()).await.map(drop),
            "replace" => table.replace_where("id >= 100", trades(100..101)).await.map(drop),
            sql => run(table, sql).await.map(drop),
        };
        let (store, in_turn) = (Spy::new(), table_of(Location::memory(), 3).await);
        let (winner, loser) =
            (table_of(store.location(), 3).await, new_table(store.location()).await);
        let (lost, won) =
            store.race("put _ledger", work(&loser, mine), work(&winner, theirs)).await;
        won.and(work(&in_turn, theirs).await).unwrap();
        lost.and(work(&in_turn, mine).await).unwrap();
        loser.reload().await.unwrap();
        let rows = async |table| lines(&scan(table, Point::Latest).await.unwrap());
        assert_eq!(rows(&loser).await, rows(&in_turn).await, "{mine}; {theirs}");
        assert_eq!(
            store.paths("data").await.len() as u64,
            loser.verify_deep().await.unwrap().segments
        );
    }
}

#[tokio::test]
async fn a_statement_that_its_own_handle_has_overtaken_loses_no_update() {
    let table = table_of(anywhere(), 2).await;
    let session = session(&table);
    let overwrite = session.sql("INSERT OVERWRITE t SELECT * FROM t").await.unwrap();
    let append = session.sql("INSERT INTO t SELECT * FROM t").await.unwrap();
    let update = session.sql("UPDATE t SET qty = qty + 1").await.unwrap();
    run(&table, "UPDATE t SET qty = qty + 1").await.unwrap();
    refused(overwrite.collect().await, ErrorKind::Conflict, "conflicts with event");
    refused(append.collect().await, ErrorKind::Conflict, "conflicts with event");
    update.collect().await.unwrap();
    assert_eq!(query(&session, "SELECT qty FROM t WHERE id = 0").await.unwrap(), ["2"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_updates_deletes_and_compactions_lose_nothing_and_bring_nothing_back() {
    let place = anywhere();
    table_of(&place, 8).await;
    let workers = (0..4_i64).map(|worker| {
        let place = place.clone();
        tokio::spawn(async move {
            let table = new_table(place).await;
            for round in 0..5 {
                let (id, small) = (1 + 5 * worker + round, CompactOptions::new());
                for sql in [
                    "UPDATE t SET qty = qty + 1 WHERE id = 0".to_owned(),
                    format!("DELETE FROM t WHERE id = {id}"),
                    format!("INSERT INTO t VALUES ({}, 'A', 0)", 100 + id),
                ] {
                    while let Err(error) = run(&table, &sql).await {
                        assert_eq!(error.kind(), ErrorKind::Conflict, "{error}");
                        table.reload().await.unwrap();
                    }
                }
                let compacted = table.compact(small).await;
                assert!(compacted.err().is_none_or(|error| error.kind() == ErrorKind::Conflict));
            }
        })
    });
    futures::future::try_join_all(workers).await.unwrap();
    let (table, sql) = (
        new_table(&place).await,
        "SELECT count(*), min(qty) FILTER (WHERE id = 0), count(*) FILTER (WHERE id BETWEEN 1 AND 20) FROM t",
    );
    assert_eq!(run(&table, sql).await.unwrap(), "24 20 0");
    table.verify_deep().await.unwrap();
}

#[tokio::test]
async fn an_edit_that_misstates_its_rows_is_refused_or_found_by_a_deep_check() {
    let store = Spy::new();
    table_of(store.location(), 2).await.delete("id = 1").await.unwrap();
    let (builder, original) = (AppendableTable::builder(store.location()), body(&store, 2).await);
    for (field, value, words) in [
        ("/entries/0/affected", json!([[0, 2]]), "lists the wrong rows"),
        ("/entries/0/affected", json!([[3, 4]]), "lists the wrong rows"),
        ("/entries/0/affected", json!([[2, 1]]), "lists the wrong rows"),
        ("/entries/0/add/0/rows", json!(3), "wrong number of rows"),
        ("/rewrite/kind", json!("compact"), "compacts 3 rows into 2"),
        ("/rewrite/kind", json!("update"), "missing field `rows`"),
        ("/entries/0/affected", json!([[0, 1]]), "doesn't hold the rows that event 2 kept"),
    ] {
        forge(&store, 2, |body| {
            *body = original.clone();
            *action(body, "replace").pointer_mut(field).unwrap() = value;
        })
        .await;
        refused(builder.clone().verify_deep().await, ErrorKind::Integrity, words);
    }
}

#[tokio::test]
async fn a_salvage_never_makes_a_lost_segment_again_from_before_a_delete() {
    let store = Spy::new();
    table_of(store.location(), 2).await.delete("id = 1").await.unwrap();
    let id = body(&store, 2).await["actions"][0]["replace"]["entries"][0]["add"][0]["id"].clone();
    store.remove(&format!("data/{}.parquet", id.as_str().unwrap())).await;
    let copy = Location::memory();
    AppendableTable::builder(store.location()).salvage(&copy).await.unwrap();
    assert_eq!(ids(&new_table(copy).await, Point::Latest).await.unwrap(), [3, 4, 5]);
}
