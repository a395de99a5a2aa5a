//! Whatever is done to the stored bytes, a read is right or is refused.

use std::fs;
use std::sync::Arc;

use futures::TryStreamExt;
use ledgerlake::arrow::array::Int64Array;
use ledgerlake::datafusion::physical_plan::collect;
use ledgerlake::datafusion::prelude::SessionContext;
use ledgerlake::{
    AppendableTable, CompactOptions, Error, ErrorKind, Location, Point, Result, ScanOptions,
    Subject, Verify,
};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::support::ledger::{event_path, first_added, forge, sha256};
use crate::support::place::s3_server;
use crate::support::spy::Spy;
use crate::support::{
    LEVELS, batch, fill_first_pack, ids, lines, new_table, noisy_trades, open, query, refused,
    scan, session, sized, table_of, up_to,
};

#[track_caller]
fn assert_integrity<T: std::fmt::Debug>(result: Result<T>, what: &str) {
    assert_eq!(
        result.as_ref().err().map(Error::kind),
        Some(ErrorKind::Integrity),
        "{what}: {result:?}"
    );
}

/// Whether to ask in SQL as well as through `scan_as_of`.
#[derive(PartialEq)]
enum Sql {
    Too,
    No,
}

/// `full` and `verify` must refuse. `on-read` must refuse or be right; returns whether it refused.
async fn check_damaged(
    location: &Location,
    columns: &[&str],
    expected: &[String],
    what: &str,
    asked_in: Sql,
) -> bool {
    let read = async |level| {
        let options = ScanOptions::new().select(columns.iter().copied());
        let rows = open(location, level).await?.scan_as_of(Point::Latest, options).await?;
        Ok(lines(&rows.into_batches().await?.0))
    };
    assert_integrity(read(Verify::Full).await, what);
    assert_integrity(AppendableTable::builder(location).verify().await, what);
    let on_read: Result<_> = read(Verify::OnRead).await;
    if asked_in == Sql::Too {
        let sql = format!("SELECT {} FROM t", columns.join(", "));
        let ask = async |level| {
            query(&session(&open(location, level).await?), &sql).await.map(|rows| rows.len())
        };
        assert_integrity(ask(Verify::Full).await, what);
        assert_eq!(
            ask(Verify::OnRead).await.map_err(|error| error.kind()),
            on_read.as_ref().map(Vec::len).map_err(Error::kind),
            "{what}"
        );
    }
    match &on_read {
        Ok(rows) => assert!(rows == expected, "{what}: wrong rows"),
        Err(_) => assert_integrity(on_read.clone(), what),
    }
    on_read.is_err()
}

const COLUMNS: [&str; 3] = ["id", "sym", "qty"];

#[tokio::test]
async fn every_byte_of_a_small_table_is_guarded() {
    let store = Spy::new();
    let expected = lines(&scan(&table_of(store.location(), 2).await, 1).await.unwrap());
    let paths = store.paths("").await;
    assert_eq!(paths.len(), 4);
    for path in paths {
        let original = store.read(&path).await;
        // Each byte costs dozens of requests, so a server gets a sample.
        for at in (0..original.len()).step_by(if s3_server().is_some() { 29 } else { sized(7, 1) })
        {
            store.flip(&path, at).await;
            assert!(
                check_damaged(
                    &store.location(),
                    &COLUMNS,
                    &expected,
                    &format!("{path} at {at}"),
                    if at % 16 == 0 { Sql::Too } else { Sql::No }
                )
                .await
            );
            store.write(&path, original.clone()).await;
        }
    }
    assert_eq!(AppendableTable::builder(store.location()).verify().await.unwrap().events, 2);
}

/// One segment of several blocks, most of them in the column `noise`.
async fn large_table(location: impl Into<Location>) -> AppendableTable {
    let rng = &mut StdRng::seed_from_u64(1);
    let noise = Int64Array::from_iter_values((0..40_000).map(|_| rng.random()));
    let table = new_table(location).await;
    table
        .append(batch([
            ("digit", Arc::new(Int64Array::from_iter_values((0..40_000).map(|n| n % 10)))),
            ("noise", Arc::new(noise)),
        ]))
        .await
        .unwrap();
    table
}

#[tokio::test]
async fn every_block_of_a_large_segment_is_guarded() {
    let store = Spy::new();
    let rows = scan(&large_table(store.location()).await, 0).await.unwrap();
    let digits = lines(&rows.iter().map(|batch| batch.project(&[0]).unwrap()).collect::<Vec<_>>());
    let path = store.paths("data").await.remove(0);
    let original = store.read(&path).await;
    let tail = first_added(&mut crate::support::ledger::body(&store, 0).await)["tail_offset"]
        .as_u64()
        .unwrap() as usize;
    assert!(tail > 4 << 16);
    let edges = (0..tail)
        .step_by(1 << 16)
        .flat_map(|start| [start, start + 9_999, start + 65_535])
        .map(|at| at.min(tail - 1));
    for at in edges.chain((tail..original.len()).step_by(97)).chain([original.len() - 1]) {
        store.flip(&path, at).await;
        let what = format!("byte {at}");
        assert!(check_damaged(&store.location(), &["digit", "noise"], &[], &what, Sql::Too).await);
        // `digit` lies in the first block, so only that and the tail matter to it.
        assert_eq!(
            check_damaged(&store.location(), &["digit"], &digits, &what, Sql::Too).await,
            at < 1 << 16 || at >= tail
        );
        store.write(&path, original.clone()).await;
    }
}

#[tokio::test]
async fn files_that_are_cut_grown_deleted_or_swapped_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let table = table_of(folder.path(), 3).await;
    table.append(noisy_trades()).await.unwrap();
    let (location, expected) = (folder.path().into(), lines(&scan(&table, 3).await.unwrap()));
    let segments =
        table.segments_as_of(3).await.unwrap().into_iter().map(|segment| segment.path.into());
    let paths: Vec<_> =
        (0..4).map(|event| folder.path().join(event_path(event))).chain(segments).collect();
    for (position, path) in paths.iter().enumerate() {
        let original = fs::read(path).unwrap();
        let line = original.iter().position(|&byte| byte == b'\n').unwrap_or(0) + 1;
        for length in [0, line, original.len() / 2, original.len() - 1, original.len() + 1] {
            let mut changed = original.clone();
            changed.resize(length, b'\n');
            fs::write(path, changed).unwrap();
            check_damaged(
                &location,
                &COLUMNS,
                &expected,
                &format!("{path:?} with {length} bytes"),
                Sql::Too,
            )
            .await;
        }
        // Losing the newest event has a test of its own.
        if position != 3 {
            fs::remove_file(path).unwrap();
            assert!(
                check_damaged(
                    &location,
                    &COLUMNS,
                    &expected,
                    &format!("{path:?} deleted"),
                    Sql::Too
                )
                .await
            );
        }
        for other in &paths[position + 1..] {
            let theirs = fs::read(other).unwrap();
            fs::write(path, &theirs).and(fs::write(other, &original)).unwrap();
            assert!(
                check_damaged(
                    &location,
                    &COLUMNS,
                    &expected,
                    &format!("{path:?} and {other:?} swapped"),
                    Sql::Too
                )
                .await
            );
            fs::write(other, theirs).unwrap();
        }
        fs::write(path, original).unwrap();
    }
}

#[tokio::test]
async fn blocks_that_are_reordered_are_refused() {
    let store = Spy::new();
    large_table(store.location()).await;
    let path = store.paths("data").await.remove(0);
    let mut bytes = store.read(&path).await;
    bytes[1 << 16..3 << 16].rotate_left(1 << 16);
    store.write(&path, bytes).await;
    assert!(
        check_damaged(&store.location(), &["noise"], &[], "blocks 1 and 2 swapped", Sql::Too).await
    );
}

/// A chain can't show by itself that its end is gone, but no point gives a wrong answer.
#[tokio::test]
async fn a_lost_newest_event_is_noticed_by_a_handle_that_saw_it() {
    let store = Spy::new();
    let held = table_of(store.location(), 3).await;
    store.remove(&event_path(2)).await;
    refused(held.reload().await, ErrorKind::Integrity, "event 2 is missing");
    refused(held.verify().await, ErrorKind::Integrity, "event 2 is missing");
    refused(held.segments_as_of(0).await, ErrorKind::Integrity, "event 2 is missing");
    let fresh = new_table(store.location()).await;
    refused(ids(&fresh, 2).await, ErrorKind::NoSuchPoint, "the newest is 1");
    assert_eq!(ids(&fresh, 1).await.unwrap(), up_to(6));
}

fn flip_keeping_size_and_time(path: &str, at: usize) {
    let (time, mut bytes) =
        (fs::metadata(path).unwrap().modified().unwrap(), fs::read(path).unwrap());
    bytes[at] ^= 1;
    fs::write(path, bytes).unwrap();
    fs::File::options().write(true).open(path).unwrap().set_modified(time).unwrap();
}

#[tokio::test]
async fn a_change_between_planning_and_reading_is_refused() {
    for level in LEVELS {
        let folder = tempfile::tempdir().unwrap();
        let path = large_table(folder.path()).await.segments_as_of(0).await.unwrap().remove(0).path;
        let table = open(folder.path(), level).await.unwrap();
        let (session, sql) = (session(&table), "SELECT sum(noise % 1000) FROM t AS OF EVENT 0");
        // Whatever a first run leaves in any cache must not hide the change.
        let right = query(&session, sql).await.unwrap();
        let plan =
            session.sql(sql).await.unwrap().dataframe().create_physical_plan().await.unwrap();
        let stream = table.scan_as_of(0, ScanOptions::new()).await.unwrap();

        flip_keeping_size_and_time(&path, 200_000);
        let words = "has changed in the block at byte 196608";
        refused(
            collect(plan, session.context().task_ctx()).await.map_err(Error::from),
            ErrorKind::Integrity,
            words,
        );
        refused(stream.try_collect::<Vec<_>>().await, ErrorKind::Integrity, words);
        refused(query(&session, sql).await, ErrorKind::Integrity, words);

        flip_keeping_size_and_time(&path, 200_000);
        assert_eq!(query(&session, sql).await.unwrap(), right);
    }
}

#[tokio::test]
async fn a_footer_that_datafusion_cached_unverified_is_not_used() {
    let folder = tempfile::tempdir().unwrap();
    let path = large_table(folder.path()).await.segments_as_of(0).await.unwrap().remove(0).path;
    // The name of the writer, which doesn't stop the footer from parsing.
    let at = fs::read(&path).unwrap().windows(10).position(|text| text == b"parquet-rs").unwrap();
    flip_keeping_size_and_time(&path, at);
    let context = SessionContext::new();
    context.read_parquet(&path, Default::default()).await.unwrap().collect().await.unwrap();
    let provider = open(folder.path(), Verify::OnRead).await.unwrap().provider().unwrap();
    let read = context.read_table(provider).unwrap().collect().await;
    refused(read.map_err(Error::from), ErrorKind::Integrity, "has changed in its tail");
}

#[tokio::test]
async fn full_refuses_damage_that_the_query_would_never_read() {
    let store = Spy::new();
    let path = table_of(store.location(), 2).await.segments_as_of(1).await.unwrap().remove(1).path;
    fill_first_pack(store.location()).await;
    let (full, on_read) =
        (new_table(store.location()).await, open(store.location(), Verify::OnRead).await.unwrap());
    query(&session(&full), "SELECT * FROM t").await.unwrap();
    let expected = sha256(&store.read(&path).await);
    store.flip(&path, 10).await;
    for sql in
        ["SELECT id FROM t WHERE id = 0", "SELECT count(*) FROM t", "SELECT * FROM t LIMIT 0"]
    {
        let error = refused(query(&session(&full), sql).await, ErrorKind::Integrity, &path);
        let [damage] = error.damage() else { panic!("{error}") };
        assert_eq!(damage.subject, Subject::Segment(path.clone().into()));
        assert_eq!(damage.expected.unwrap().to_string(), expected);
        assert_eq!(damage.found.unwrap().to_string(), sha256(&store.read(&path).await));
        query(&session(&on_read), sql).await.unwrap();
    }
    refused(full.provider_as_of(1).await, ErrorKind::Integrity, &path);
    refused(on_read.segments_as_of(1).await, ErrorKind::Integrity, &path);
    assert_eq!(ids(&full, 0).await.unwrap(), up_to(3));
}

#[tokio::test]
async fn scan_as_of_at_full_rereads_the_chain_on_each_call() {
    let store = Spy::new();
    let table = table_of(store.location(), 3).await;
    assert_eq!(ids(&table, 2).await.unwrap(), up_to(9));
    forge(&store, 1, |body| body["message"] = "forged".into()).await;
    refused(
        ids(&table, 2).await,
        ErrorKind::Integrity,
        "event 1 isn't the one that this handle saw",
    );
    let error = refused(
        AppendableTable::open(store.location()).await,
        ErrorKind::Integrity,
        "event 2 links to",
    );
    assert_eq!(
        (&error.damage()[0].subject, error.damage()[0].expected),
        (&Subject::Event(1), Some(table.log().await.unwrap()[1].hash))
    );
}

#[tokio::test]
async fn verify_lists_all_damage_also_in_segments_of_the_past() {
    let store = Spy::new();
    let table = table_of(store.location(), 7).await;
    let past = table.segments_as_of(6).await.unwrap();
    table.compact(CompactOptions::new()).await.unwrap();
    store.flip(&past[0].path, 0).await;
    store.remove(&past[6].path).await;
    store.flip(&event_path(1), 30).await;
    store.remove(&event_path(3)).await;
    store.remove(&event_path(4)).await;
    store.write(&event_path(999_999_999_999), "").await;
    let error = refused(
        AppendableTable::builder(store.location()).verify().await,
        ErrorKind::Integrity,
        "as are all through event 4",
    );
    let subjects: Vec<_> = error.damage().iter().map(|damage| damage.subject.clone()).collect();
    let segment = |n: usize| Subject::Segment(past[n].path.clone().into());
    let events = [1, 3, 8, 999_999_999_999].map(Subject::Event);
    assert_eq!(subjects, [&events[..], &[segment(0), segment(6)]].concat());
}
