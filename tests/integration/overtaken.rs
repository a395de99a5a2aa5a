//! A handle that others have committed past.

use ledgerlake::arrow::datatypes::DataType;
use ledgerlake::{AppendableTable, CompactOptions, ErrorKind, Point, Result, Rows, SchemaChange};

use crate::support::clock::{hour, hourly};
use crate::support::place::anywhere;
use crate::support::{ids, new_table, query, refused, session, table_of, trades, up_to};

#[tokio::test]
async fn a_past_time_has_one_answer_and_the_handle_stays() {
    let location = anywhere();
    let (writer, clock) = hourly(&location).await;
    // Each way of asking gets a handle that knows nothing of the later events.
    let mut stale = Vec::new();
    for _ in 0..8 {
        stale.push(clock.builder(&location).open().await.unwrap());
    }
    writer.append(trades(9..12)).await.unwrap();
    clock.set(hour(5));
    writer.append(trades(12..15)).await.unwrap();
    let (time, count) = (hour(4), "SELECT count(*) FROM t AS OF TIMESTAMP '2026-03-01 04:00'");

    assert_eq!(ids(&stale[0], time).await.unwrap(), up_to(12));
    assert_eq!(stale[1].segments_as_of(time).await.unwrap().len(), 4);
    assert_eq!(stale[2].plan(time, "id > 8").await.unwrap().len(), 1);
    assert_eq!(query(&session(&stale[3]), count).await.unwrap(), ["12"]);
    let context = session(&writer).context().clone();
    let rows = context.read_table(stale[4].provider_as_of(time).await.unwrap()).unwrap();
    assert_eq!(rows.count().await.unwrap(), 12);
    let fixed = stale[5].resolve(time).await.unwrap();
    assert_eq!((fixed.as_of_event, fixed.settled), (Some(3), true));
    assert_eq!(ids(&stale[5], fixed.point).await.unwrap(), up_to(12));
    for table in &stale[..6] {
        assert_eq!((table.head(), ids(table, Point::Latest).await.unwrap()), (Some(2), up_to(9)));
    }

    // It would throw away rows that this handle hasn't shown.
    refused(stale[6].rollback(time).await, ErrorKind::Conflict, "event 3");
    stale[7].create_tag("four", time).await.unwrap();
    assert_eq!(ids(&stale[7], Point::Tag("four".into())).await.unwrap(), up_to(12));
}

/// Each changes no row of a table with the ids 0 to 5, and would change one with the id 7.
async fn change_seven(way: usize, table: &AppendableTable) -> Result<()> {
    let sql = match way {
        0 => return table.delete("id = 7").await.map(drop),
        1 => {
            let none = Rows::from(trades(0..0)).allow_empty(true);
            return table.replace_where("id = 7", none).await.map(drop);
        }
        2 => "DELETE FROM t WHERE id = 7",
        3 => "UPDATE t SET qty = 0 WHERE id = 7",
        _ => "DELETE FROM t WHERE id IN (SELECT id - 7 FROM t)",
    };
    query(&session(table), sql).await.map(drop)
}

#[tokio::test]
async fn a_change_that_finds_no_rows_goes_on_to_those_that_it_has_not_seen() {
    for way in 0..5 {
        let location = anywhere();
        let (writer, stale) = (table_of(&location, 2).await, new_table(&location).await);
        writer.compact(CompactOptions::new()).await.unwrap();
        if way < 4 {
            writer.append(trades(20..22)).await.unwrap();
        }
        change_seven(way, &stale).await.unwrap();
        let seven = writer.append(trades(7..8)).await.unwrap().event;
        change_seven(way, &stale).await.unwrap();
        assert_eq!(stale.head(), Some(seven + 1));
    }
}

#[tokio::test]
async fn so_it_does_with_an_update_or_a_rollback_that_brings_them() {
    for is_rollback in [false, true] {
        let location = anywhere();
        let writer = table_of(&location, 3).await;
        writer.delete("id > 5").await.unwrap();
        let stale = new_table(&location).await;
        if is_rollback {
            writer.rollback(2).await.unwrap();
        } else {
            query(&session(&writer), "UPDATE t SET id = 7 WHERE id = 0").await.unwrap();
        }
        assert_eq!(stale.delete("id = 7").await.unwrap().unwrap().deleted_records, 1);
    }
}

#[tokio::test]
async fn emptying_an_empty_table_or_adding_a_column_that_is_there_heeds_later_events() {
    let location = anywhere();
    let writer = table_of(&location, 1).await;
    writer.delete("true").await.unwrap();
    let stale = session(&new_table(&location).await);
    for sql in ["TRUNCATE t", "INSERT OVERWRITE t SELECT 1, 'A', 2 WHERE false"] {
        writer.append(trades(0..1)).await.unwrap();
        query(&stale, sql).await.unwrap();
        assert_eq!(
            query(&session(&new_table(&location).await), "SELECT id FROM t").await.unwrap(),
            [""; 0]
        );
    }
    let add = "ALTER TABLE t ADD COLUMN IF NOT EXISTS sym VARCHAR";
    writer.alter([SchemaChange::add("more", DataType::Int8)]).await.unwrap();
    query(&stale, add).await.unwrap();
    writer.alter([SchemaChange::drop("sym")]).await.unwrap();
    refused(query(&stale, add).await, ErrorKind::Conflict, "another writer's alter");
}

#[tokio::test]
async fn a_write_after_a_compaction_catches_up_whether_or_not_its_files_are_gone() {
    for (way, reclaims) in (0..5).flat_map(|way| [(way, false), (way, true)]) {
        let location = anywhere();
        let (writer, stale) = (table_of(&location, 2).await, new_table(&location).await);
        writer.compact(CompactOptions::new().reclaim(reclaims)).await.unwrap();
        let (outcome, rows) = match way {
            0 => (stale.delete("id = 1").await.map(drop), 5),
            1 => (stale.replace_where("id < 2", trades(1..2)).await.map(drop), 5),
            2 => (stale.revert(0).await.map(drop), 3),
            3 => (stale.compact(CompactOptions::new()).await.map(drop), 6),
            _ => (query(&session(&stale), "DELETE FROM t WHERE id > 3").await.map(drop), 4),
        };
        outcome.unwrap_or_else(|error| panic!("{way} {reclaims}: {error}"));
        writer.reload().await.unwrap();
        assert_eq!(ids(&writer, Point::Latest).await.unwrap().len(), rows);
    }
}
