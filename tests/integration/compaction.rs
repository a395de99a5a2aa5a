//! Compacting, and reclaiming the inputs.

use std::sync::Arc;

use ledgerlake::arrow::array::{RecordBatch, StringArray};
use ledgerlake::datafusion::prelude::SessionContext;
use ledgerlake::{AppendableTable, CompactOptions, Error, ErrorKind, Operation, Point};

use crate::support::place::anywhere;
use crate::support::spy::Spy;
use crate::support::{
    LEVELS, batch, ids, new_table, noisy_trades, open, query, refused, session, table_of, trades,
    up_to,
};

async fn segment_rows(table: &AppendableTable) -> Vec<u64> {
    table.segments_as_of(Point::Latest).await.unwrap().iter().map(|segment| segment.rows).collect()
}

#[tokio::test]
async fn small_neighbours_are_merged_in_place_and_the_past_still_reads() {
    let table = new_table(anywhere()).await;
    for range in [0..2, 2..5, 5..9_000, 9_000..9_001, 9_001..18_000, 18_000..18_002, 18_002..18_004]
    {
        table.append(trades(range)).await.unwrap();
    }
    let options = CompactOptions::new().target_size(8_000);
    let event = table.compact(options.clone()).await.unwrap().event.unwrap();
    assert_eq!(
        (event.event, event.operation, event.removed_segments, event.added_records),
        (7, Operation::Compact, 4, 0)
    );
    assert_eq!(segment_rows(&table).await, [5, 8_995, 1, 8_999, 4]);
    assert_eq!(ids(&table, 7).await.unwrap(), up_to(18_004));
    assert_eq!(ids(&table, 0).await.unwrap(), up_to(2));
    assert_eq!(table.compact(options).await.unwrap().event, None);
}

#[tokio::test]
async fn a_compaction_conflicts_with_no_append_and_no_other_compaction() {
    let store = Spy::new();
    let appender = table_of(store.location(), 2).await;
    let (winner, loser) = (new_table(store.location()).await, new_table(store.location()).await);
    appender.append(trades(6..9)).await.unwrap();
    winner.compact(CompactOptions::new()).await.unwrap();
    // It starts again from what the winner left.
    assert_eq!(loser.compact(CompactOptions::new()).await.unwrap().event.unwrap().event, 4);
    assert_eq!(store.paths("data").await.len(), 5);
    appender.append(trades(9..12)).await.unwrap();
    assert_eq!(segment_rows(&appender).await, [9, 3]);
    assert_eq!(ids(&appender, Point::Latest).await.unwrap(), up_to(12));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sort_larger_than_its_memory_spills_and_orders_the_whole_table() {
    let table = new_table(anywhere()).await;
    for start in (0..200_000).step_by(50_000) {
        table.append(trades(start..start + 50_000)).await.unwrap();
    }
    // The rows take about 4 MiB.
    let options =
        CompactOptions::new().sort_by("sym").sort_by_descending("id").memory_limit(2 << 20);
    assert_eq!(table.compact(options.clone()).await.unwrap().event.unwrap().removed_segments, 4);
    let mut expected = up_to(200_000);
    expected.sort_by_key(|&id| (id % 3, -id));
    assert!(
        ids(&table, 4).await.unwrap() == expected
            && ids(&table, 3).await.unwrap() == up_to(200_000)
    );
    assert_eq!(table.compact(options).await.unwrap().event, None);
    refused(
        table.compact(CompactOptions::new().sort_by("day")).await,
        ErrorKind::BadInput,
        "only id, sym, qty",
    );
}

#[tokio::test]
async fn rows_appended_during_a_sort_are_sorted_by_the_next() {
    let location = anywhere();
    let (appender, sorter) = (table_of(&location, 2).await, new_table(&location).await);
    appender.append(trades(6..9)).await.unwrap();
    for _ in 0..2 {
        sorter
            .compact(CompactOptions::new().sort_by_descending("id").target_size(1))
            .await
            .unwrap();
    }
    assert_eq!(ids(&sorter, Point::Latest).await.unwrap(), [8, 7, 6, 5, 4, 3, 2, 1, 0]);
}

#[tokio::test]
async fn a_second_sort_takes_a_new_target_size_and_a_repeat_does_nothing() {
    let store = Spy::new();
    let table = new_table(store.location()).await;
    table.append(noisy_trades()).await.unwrap();
    let mut counts = Vec::new();
    for kib in [4096, 128, 64, 8, 128, 4096] {
        let options = CompactOptions::new().sort_by_descending("id").target_size(kib << 10);
        assert!(table.compact(options.clone()).await.unwrap().event.is_some(), "{kib}");
        let files = store.paths("data").await;
        assert_eq!(table.compact(options).await.unwrap().event, None, "{kib}");
        assert_eq!(store.paths("data").await, files);
        counts.push(segment_rows(&table).await.len());
    }
    assert!(counts[..4].is_sorted_by(|fewer, more| fewer < more), "{counts:?}");
    assert_eq!(counts[4..], [counts[1], 1]);
    assert!(ids(&table, Point::Latest).await.unwrap().into_iter().eq((3..30_000).rev()));
}

#[cfg(feature = "cli")]
#[test]
fn a_list_of_columns_can_name_any_column() {
    let shell = crate::support::shell::Shell::empty();
    let rows = "\"a,b\",none,x:desc,unit price\n2,1,2,3\n3,2,1,1\n1,3,3,2\n";
    std::fs::write(shell.path().join("a.csv"), rows).unwrap();
    shell.ok(&["append", "trades", "a.csv", "--bounds", r#""a,b", unit price"#]);
    for (keys, order) in [
        (r#""a,b""#, "3 1 2"),
        (r#""a,b":desc,none"#, "2 1 3"),
        (r#""x:desc""#, "2 1 3"),
        (r#" "x:desc" DESC"#, "3 1 2"),
        ("unit price:desc, none", "1 3 2"),
    ] {
        shell.ok(&["compact", "trades", "--sort-by", keys]);
        let found = shell.csv(r#"SELECT "none" FROM trades"#);
        assert_eq!(found.lines().skip(1).collect::<Vec<_>>().join(" "), order, "{keys}");
    }
    // A table that keeps other bounds than these is refused.
    let declare = |bounds: &str| {
        let sql = format!(
            "CREATE EXTERNAL TABLE t STORED AS LEDGERLAKE LOCATION 'trades' \
             OPTIONS ('bounds' '{bounds}'); INSERT INTO t VALUES (1, 1, 1, 1)"
        );
        shell.pipe(&sql, &["sql"])
    };
    assert_eq!(declare(r#"unit price,"a,b""#).code, 0);
    assert!(declare(r#""none""#).err.contains("other bounds"));
}

/// Rows whose text is `width` bytes long, and shrinks to almost nothing in a file.
fn padded(rows: i64, width: usize) -> RecordBatch {
    let text = StringArray::from_iter_values((0..rows).map(|id| format!("{id:0width$}")));
    batch([("id", trades(0..rows).column(0).clone()), ("text", Arc::new(text))])
}

#[tokio::test]
async fn wide_rows_are_sorted_in_smaller_batches() {
    let table = new_table(anywhere()).await;
    table.append(padded(600, 20_000)).await.unwrap();
    table
        .compact(CompactOptions::new().sort_by_descending("id").memory_limit(4 << 20))
        .await
        .unwrap();
    assert!(ids(&table, 1).await.unwrap().into_iter().eq((0..600).rev()));
    let narrower_than_a_row = CompactOptions::new().sort_by("id").memory_limit(1_000);
    refused(table.compact(narrower_than_a_row).await, ErrorKind::Other, "raise the memory limit");
}

#[tokio::test]
async fn segments_that_compress_well_reach_their_size_and_are_then_left_alone() {
    let table =
        AppendableTable::builder(anywhere()).target_size(64 << 10).open_or_new().await.unwrap();
    assert!(table.append(padded(20_000, 100)).await.unwrap().added_segments > 1);
    assert_eq!(table.compact(CompactOptions::new()).await.unwrap().event, None);
}

#[tokio::test]
async fn a_damaged_input_is_never_certified_again() {
    let store = Spy::new();
    let path = table_of(store.location(), 3).await.segments_as_of(2).await.unwrap().remove(2).path;
    store.flip(&path, 10).await;
    for level in LEVELS {
        let table = open(store.location(), level).await.unwrap();
        refused(
            table.compact(CompactOptions::new().reclaim(true)).await,
            ErrorKind::Integrity,
            &path,
        );
        assert_eq!((table.head(), store.paths("data").await.len()), (Some(2), 3));
    }
}

#[tokio::test]
async fn reclaimed_points_are_refused_with_the_event_and_the_nearest_that_reads() {
    let store = Spy::new();
    AppendableTable::create(store.location(), &trades(0..0).schema()).await.unwrap();
    let done = table_of(store.location(), 4)
        .await
        .compact(CompactOptions::new().reclaim(true))
        .await
        .unwrap();
    assert_eq!(
        (done.event.unwrap().event, done.reclaimed.event.unwrap().event, done.reclaimed.files),
        (5, 6, 4)
    );
    assert_eq!(store.paths("data").await.len(), 1);
    for level in LEVELS {
        let table = open(store.location(), level).await.unwrap();
        for (event, nearest) in [(1, 0), (2, 0), (3, 5), (4, 5)] {
            let words = format!(
                "event {event} can't be read: event 6 reclaimed its files; \
                 the nearest point that still reads is event {nearest}"
            );
            let reclaim =
                refused(ids(&table, event).await, ErrorKind::Reclaimed, &words).reclaim().unwrap();
            assert_eq!((reclaim.event, reclaim.nearest_readable_event), (6, nearest));
        }
        refused(table.segments_as_of(2).await, ErrorKind::Reclaimed, "event 6");
        refused(table.provider_as_of(2).await, ErrorKind::Reclaimed, "event 6");
        for sql in [
            "SELECT count(*) FROM {t}",
            "SELECT * FROM {t} LIMIT 0",
            "SELECT * FROM {t} WHERE false",
        ] {
            refused(
                query(&session(&table), &sql.replace("{t}", "t AS OF EVENT 2")).await,
                ErrorKind::Reclaimed,
                "event 6",
            );
        }
        assert_eq!(
            (ids(&table, 5).await.unwrap(), ids(&table, 6).await.unwrap()),
            (up_to(12), up_to(12))
        );
        assert_eq!(table.verify().await.unwrap().segments, 1);
    }
}

#[tokio::test]
async fn a_handle_that_missed_the_reclaim_tells_it_from_a_missing_file() {
    for level in LEVELS {
        let location = anywhere();
        let writer = table_of(&location, 3).await;
        let stale = open(&location, level).await.unwrap();
        writer.compact(CompactOptions::new().reclaim(true)).await.unwrap();
        refused(
            query(&session(&stale), "SELECT * FROM t").await,
            ErrorKind::Reclaimed,
            "event 4 reclaimed",
        );
        assert_eq!(stale.head(), Some(2));
    }
}

#[tokio::test]
async fn a_view_or_provider_made_before_the_reclaim_is_refused_after_it() {
    let table = table_of(anywhere(), 3).await;
    let (session, stock) = (session(&table), SessionContext::new());
    query(&session, "CREATE VIEW v AS SELECT * FROM t AS OF EVENT 1").await.unwrap();
    stock.register_table("past", table.provider_as_of(1).await.unwrap()).unwrap();
    table.compact(CompactOptions::new().reclaim(true)).await.unwrap();
    refused(query(&session, "SELECT * FROM v LIMIT 0").await, ErrorKind::Reclaimed, "event 4");
    refused(
        stock.table("past").await.unwrap().count().await.map_err(Error::from),
        ErrorKind::Reclaimed,
        "event 4",
    );
}
