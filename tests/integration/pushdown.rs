//! Pushdown at a past event is real: the store is asked for less.

use std::sync::Arc;

use ledgerlake::arrow::array::{ArrayRef, Int64Array, RecordBatch, StructArray};
use ledgerlake::datafusion::prelude::SessionConfig;
use ledgerlake::{AppendableTable, ScanOptions, SegmentInfo, Verify};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::support::spy::Spy;
use crate::support::{
    batch, fill_first_pack, lines, new_table, open, query, session, session_with, table_of, trades,
};

/// A fresh handle at `on-read`, the segments at `event`, and a store whose counts are at zero.
async fn fresh(store: &Arc<Spy>, event: u64) -> (AppendableTable, Vec<SegmentInfo>) {
    fill_first_pack(store.location()).await;
    let segments = new_table(store.location()).await.segments_as_of(event).await.unwrap();
    store.take_segment_reads();
    (open(store.location(), Verify::OnRead).await.unwrap(), segments)
}

fn opened(store: &Spy) -> Vec<String> {
    store.take_segment_reads().into_keys().collect()
}

#[tokio::test]
async fn a_selective_filter_opens_no_other_segment() {
    let store = Spy::new();
    table_of(store.location(), 8).await;
    let (table, segments) = fresh(&store, 5).await;
    let statement =
        session(&table).sql("SELECT sym FROM t AS OF EVENT 5 WHERE qty = 70").await.unwrap();
    assert_eq!(lines(&statement.collect().await.unwrap()), ["B"]);
    assert_eq!(opened(&store), [segments[2].path.clone()]);
    let [stats] = &statement.stats()[..] else { panic!() };
    assert_eq!(
        (stats.as_of_event, stats.ledger_head, stats.snapshot_id),
        (Some(5), 24, table.log().await.unwrap()[5].hash)
    );
    assert_eq!((stats.segments_total, stats.segments_skipped, stats.segments_scanned), (6, 5, 1));
    assert_eq!(stats.bytes_verified, segments[2].size);

    let (table, _) = fresh(&store, 5).await;
    let options = ScanOptions::new().filter("qty = 70").select(["sym"]);
    let (rows, same) = table.scan_as_of(5, options).await.unwrap().into_batches().await.unwrap();
    assert_eq!((lines(&rows), &same), (vec!["B".to_owned()], stats));
    assert_eq!(opened(&store), [segments[2].path.clone()]);
}

#[tokio::test]
async fn one_column_of_sixteen_reads_a_small_share_of_the_bytes() {
    let (store, rng) = (Spy::new(), &mut StdRng::seed_from_u64(2));
    let mut noise =
        || Arc::new(Int64Array::from_iter_values((0..50_000).map(|_| rng.random()))) as ArrayRef;
    let wide = RecordBatch::try_from_iter((0..16).map(|n| (format!("c{n}"), noise()))).unwrap();
    let writer = new_table(store.location()).await;
    writer.append(wide.clone()).await.unwrap();
    writer.append(wide.slice(0, 1)).await.unwrap();
    let (table, segments) = fresh(&store, 0).await;
    let statement = session(&table).sql("SELECT sum(c7 % 2) FROM t AS OF EVENT 0").await.unwrap();
    statement.collect().await.unwrap();
    let read: u64 = store.take_segment_reads().values().sum();
    assert!(
        read > segments[0].size / 17 && read < segments[0].size / 11,
        "{read} of {}",
        segments[0].size
    );
    assert_eq!(statement.stats()[0].bytes_verified, read);
}

#[tokio::test]
async fn pages_inside_a_segment_are_skipped_too() {
    let store = Spy::new();
    let writer = new_table(store.location()).await;
    let rng = &mut StdRng::seed_from_u64(3);
    let noise = Int64Array::from_iter_values((0..200_000).map(|_| rng.random_range(1..i64::MAX)));
    let rows = batch([("id", trades(0..200_000).column(0).clone()), ("noise", Arc::new(noise))]);
    writer.append(rows.clone()).await.unwrap();
    writer.append(rows.slice(0, 1)).await.unwrap();
    let (table, segments) = fresh(&store, 0).await;
    let sql = "SELECT noise > 0 FROM t AS OF EVENT 0 WHERE id = 199000";
    assert_eq!(query(&session(&table), sql).await.unwrap(), ["true"]);
    let read: u64 = store.take_segment_reads().values().sum();
    assert!(read < segments[0].size / 4, "{read} of {}", segments[0].size);
}

#[tokio::test]
async fn a_limit_opens_only_the_segments_that_it_needs() {
    let store = Spy::new();
    table_of(store.location(), 8).await;
    let (table, _) = fresh(&store, 6).await;
    assert_eq!(
        query(&session(&table), "SELECT id FROM t AS OF EVENT 6 LIMIT 4").await.unwrap().len(),
        4
    );
    assert_eq!(opened(&store).len(), 2);
}

#[tokio::test]
async fn counts_and_extremes_come_from_the_ledger_and_the_bounds() {
    let store = Spy::new();
    table_of(store.location(), 8).await;
    let (table, _) = fresh(&store, 3).await;
    let found = query(&session(&table), "SELECT count(*), min(qty), max(sym) FROM t AS OF EVENT 3")
        .await
        .unwrap();
    assert_eq!((found, opened(&store)), (vec!["12 0 C".to_owned()], Vec::new()));
}

#[tokio::test]
async fn a_top_k_sort_skips_segments_as_it_runs() {
    let store = Spy::new();
    table_of(store.location(), 8).await;
    let (table, segments) = fresh(&store, 6).await;
    let session = session_with(&table, SessionConfig::new().with_target_partitions(1));
    assert_eq!(
        query(&session, "SELECT id FROM t AS OF EVENT 6 ORDER BY id DESC LIMIT 1").await.unwrap(),
        ["20"]
    );
    assert_eq!(opened(&store), [segments[6].path.clone()]);
}

#[tokio::test]
async fn a_struct_field_prunes_by_its_own_bounds_not_a_namesake_s() {
    let store = Spy::new();
    let writer = new_table(store.location()).await;
    for (outer, inner) in [(0, 100), (100, 0)] {
        let nested = Arc::new(StructArray::from(trades(inner..inner + 2)));
        writer
            .append(batch([("s", nested), ("id", trades(outer..outer + 2).column(0).clone())]))
            .await
            .unwrap();
    }
    for (filter, segment, id) in [("id = 1", 0, "1"), ("s.id = 1", 1, "101")] {
        let (table, segments) = fresh(&store, 1).await;
        assert_eq!(
            query(&session(&table), &format!("SELECT id FROM t WHERE {filter}")).await.unwrap(),
            [id]
        );
        assert_eq!(opened(&store), [segments[segment].path.clone()]);
    }
}

#[tokio::test]
async fn full_hashes_a_segment_once_for_sql_and_on_each_call_for_scan_as_of() {
    let store = Spy::new();
    let table = table_of(store.location(), 4).await;
    let (session, sql) = (session(&table), "SELECT count(*) FROM t AS OF EVENT 2");
    for hashed in [3, 0] {
        query(&session, sql).await.unwrap();
        assert_eq!(opened(&store).len(), hashed);
    }
    for _ in 0..2 {
        drop(table.scan_as_of(2, ScanOptions::new().limit(0)).await.unwrap());
        assert_eq!(opened(&store).len(), 3);
    }
}

#[tokio::test]
async fn a_remote_scan_fetches_its_row_groups_side_by_side_and_keeps_their_order()
-> ledgerlake::Result<()> {
    const ROWS: i64 = 1_600_000;
    let noise = |id: i64| id.wrapping_mul(0x2545_f491_4f6c_dd1d).rotate_left(id as u32 % 64);
    let store = Spy::in_memory();
    let values = Int64Array::from_iter_values((0..ROWS).map(noise));
    new_table(store.location()).await.append(batch([("n", Arc::new(values))])).await?;
    let table = open(store.location(), Verify::OnRead).await?;
    let sql = session_with(&table, SessionConfig::new().with_target_partitions(1));
    store.count_trips();
    let found = query(&sql, "SELECT bit_xor(n) FROM t").await?;
    let (requests, trips) = store.take_trips();
    assert_eq!(found, [(0..ROWS).map(noise).fold(0, |all, it| all ^ it).to_string()]);
    assert!(requests.len() > 7 && trips <= 4, "{trips}: {requests:?}");
    assert!(crate::support::ids(&table, 0).await?.into_iter().eq((0..ROWS).map(noise)));
    let second = table.scan_as_of(0, ScanOptions::new().filter(format!("n = {}", noise(1))));
    assert_eq!(lines(&second.await?.into_batches().await?.0), [noise(1).to_string()]);
    Ok(())
}
