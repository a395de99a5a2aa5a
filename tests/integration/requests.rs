//! Objects are read together, once each, and no less strictly for it.

use std::sync::Arc;
use std::time::Duration;

use ledgerlake::arrow::array::{Int64Array, RecordBatch};
use ledgerlake::datafusion::prelude::SessionConfig;
use ledgerlake::{AppendableTable, ErrorKind, Point, Subject, Verify};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::support::ledger::event_path;
use crate::support::spy::Spy;
use crate::support::{
    LEVELS, batch, ids, new_table, open, query, refused, session, session_with, table_of, trades,
    up_to,
};

const SEGMENTS: i64 = 70;
const SUM: &str = "SELECT sum(id) FROM t";

#[tokio::test]
async fn small_segments_are_read_many_at_a_time_and_once_at_both_levels() {
    let store = Spy::new();
    let segments =
        table_of(store.location(), SEGMENTS).await.segments_as_of(Point::Latest).await.unwrap();
    let sizes = segments.into_iter().map(|segment| (segment.path, segment.size)).collect();
    for (level, partitions) in LEVELS.into_iter().flat_map(|level| [(level, 1), (level, 4)]) {
        let table = open(store.location(), level).await.unwrap();
        store.take_segment_reads();
        store.take_most_in_flight();
        let statement =
            session_with(&table, SessionConfig::new().with_target_partitions(partitions))
                .sql(SUM)
                .await
                .unwrap();
        statement.collect().await.unwrap();
        assert_eq!(store.take_segment_reads(), sizes, "{level}");
        assert_eq!(statement.stats()[0].bytes_verified, sizes.values().sum::<u64>());
        assert!(store.take_most_in_flight() >= 30, "{level}");
    }
}

#[tokio::test]
async fn an_append_confirms_the_newest_event_while_it_stores_its_segment() {
    let store = Spy::new();
    let table = table_of(store.location(), 1).await;
    store.take_most_in_flight();
    table.append(trades(3..6)).await.unwrap();
    assert_eq!(store.take_most_in_flight(), 2);

    store.remove(&event_path(1)).await;
    refused(table.append(trades(6..9)).await, ErrorKind::Integrity, "event 1 is missing");
    assert_eq!(store.paths("data").await.len(), 2);
}

#[tokio::test]
async fn an_append_confirms_the_newest_event_again_after_a_slow_upload() {
    let store = Spy::new();
    let table = table_of(store.location(), 1).await;
    store.take_reads("_");
    store.delay_next_put(Duration::from_millis(1_100));
    let drop_table = async {
        while store.take_reads("_ledger").is_empty() {
            tokio::task::yield_now().await;
        }
        store.remove(&event_path(0)).await;
    };
    let (appended, ()) = tokio::join!(table.append(trades(3..6)), drop_table);
    refused(appended, ErrorKind::Integrity, "event 0 is missing");
    assert!(store.paths("_ledger").await.is_empty());
}

#[tokio::test]
async fn an_event_never_appears_in_a_folder_before_its_segment() {
    let folder = tempfile::tempdir().unwrap();
    let table = table_of(folder.path(), 1).await;
    std::fs::rename(folder.path().join("data"), folder.path().join("aside")).unwrap();
    std::fs::write(folder.path().join("data"), "").unwrap();
    refused(table.append(trades(3..6)).await, ErrorKind::Other, "not a directory");
    assert_eq!(std::fs::read_dir(folder.path().join("_ledger/000000000")).unwrap().count(), 1);
}

#[tokio::test]
async fn damage_that_is_read_ahead_fails_only_the_queries_that_reach_it() {
    let store = Spy::new();
    let segments =
        table_of(store.location(), SEGMENTS).await.segments_as_of(Point::Latest).await.unwrap();
    store.flip(&segments[20].path, 50).await;
    let table = open(store.location(), Verify::OnRead).await.unwrap();
    let session = session_with(&table, SessionConfig::new().with_target_partitions(1));
    store.take_segment_reads();
    assert_eq!(
        query(&session, "SELECT id FROM t ORDER BY id LIMIT 1 OFFSET 14").await.unwrap(),
        ["14"]
    );
    assert!(store.take_segment_reads().contains_key(&segments[20].path));
    refused(query(&session, SUM).await, ErrorKind::Integrity, &segments[20].path);
}

/// A folder's files are read in runs of 64.
#[tokio::test]
async fn damage_is_found_at_either_end_of_a_run_in_a_folder() {
    let folder = tempfile::tempdir().unwrap();
    let segments =
        table_of(folder.path(), SEGMENTS).await.segments_as_of(Point::Latest).await.unwrap();
    let held = new_table(folder.path()).await;
    query(&session(&held), SUM).await.unwrap();
    for number in [0, 63, 64, SEGMENTS as usize - 1] {
        let name =
            std::path::Path::new(&segments[number].path).strip_prefix(folder.path()).unwrap();
        let name = name.to_str().unwrap().to_owned();
        let subjects = [
            (event_path(number as u64), Subject::Event(number as u64)),
            (name.clone(), Subject::Segment(name.into())),
        ];
        for (path, subject) in subjects {
            let path = folder.path().join(path);
            let original = std::fs::read(&path).unwrap();
            std::fs::write(&path, [&original[..40], b"?", &original[41..]].concat()).unwrap();
            let fresh =
                async { ids(&AppendableTable::open(folder.path()).await?, Point::Latest).await };
            for read in [fresh.await, ids(&held, Point::Latest).await] {
                assert_eq!(refused(read, ErrorKind::Integrity, "").damage()[0].subject, subject);
            }
            std::fs::write(path, original).unwrap();
        }
    }
    assert_eq!(ids(&held, Point::Latest).await.unwrap(), up_to(3 * SEGMENTS));
}

#[tokio::test]
async fn batches_of_very_different_sizes_keep_their_order() {
    let lengths = [1, 0, 5, 70_000, 2, 0, 200_000].into_iter().chain([1; 2_100]).chain([0]);
    let mut end = 0;
    let batches: Vec<RecordBatch> = lengths
        .map(|length| {
            end += length;
            trades(end - length..end)
        })
        .collect();
    let table = new_table(Spy::new().location()).await;
    assert_eq!(table.append(batches).await.unwrap().added_segments, 1);
    assert_eq!(ids(&table, 0).await.unwrap(), up_to(end));
}

/// With two for each core, they are hashed in pairs.
#[tokio::test]
async fn damage_to_either_of_two_large_files_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let table = new_table(folder.path()).await;
    let rng = &mut StdRng::seed_from_u64(4);
    for number in 0..=2 * std::thread::available_parallelism().unwrap().get() {
        let noise = (0..70_000 + number % 2 * 20_000).map(|_| rng.random());
        table
            .append(batch([("noise", Arc::new(Int64Array::from_iter_values(noise)))]))
            .await
            .unwrap();
    }
    let segments = table.segments_as_of(Point::Latest).await.unwrap();
    assert_eq!(
        table.verify().await.unwrap().bytes,
        segments.iter().map(|segment| segment.size).sum::<u64>()
    );
    for segment in &segments[..2] {
        let original = std::fs::read(&segment.path).unwrap();
        for at in [0, original.len() - 5_000] {
            let mut changed = original.clone();
            changed[at] ^= 1;
            std::fs::write(&segment.path, changed).unwrap();
            let error = refused(
                table.segments_as_of(Point::Latest).await,
                ErrorKind::Integrity,
                "has changed",
            );
            assert_eq!(error.damage()[0].expected, Some(segment.sha256));
            let listed = refused(table.verify().await, ErrorKind::Integrity, &error.to_string());
            assert_eq!(listed.damage().len(), 1);
        }
        std::fs::write(&segment.path, original).unwrap();
    }
}
