//! Expiring history, and clearing away litter.

use std::fs;
use std::time::{Duration, SystemTime};

use futures::StreamExt;
use ledgerlake::{AppendableTable, CompactOptions, Error, ErrorKind, ExpireOptions, Point, Rows};

use crate::support::clock::{hour, hourly};
use crate::support::place::anywhere;
use crate::support::spy::Spy;
use crate::support::{batch, ids, new_table, refused, table_of, trades, up_to};

fn older_than(hours: u64) -> ExpireOptions {
    ExpireOptions::older_than(Duration::from_secs(hours * 3600))
}

#[tokio::test]
async fn age_counts_from_when_a_state_stopped_being_current() {
    let store = Spy::new();
    let (table, clock) = hourly(store.location()).await;
    let sizes: u64 =
        table.segments_as_of(2).await.unwrap().iter().map(|segment| segment.size).sum();
    clock.set(hour(100));
    table.compact(CompactOptions::new()).await.unwrap();
    clock.set(hour(110));
    assert_eq!(table.expire(older_than(11)).await.unwrap().reclaimed.files, 0);
    assert_eq!(
        table.expire(ExpireOptions::older_than(Duration::MAX)).await.unwrap().reclaimed.files,
        0
    );

    let planned = table.expire(older_than(10).dry_run(true)).await.unwrap().reclaimed;
    assert_eq!(
        (planned.event, planned.files, planned.bytes, &planned.lost_events),
        (None, 3, sizes, &vec![0..=2])
    );
    assert_eq!((table.head(), store.paths("data").await.len()), (Some(3), 4));

    let done = table.expire(older_than(10)).await.unwrap().reclaimed;
    assert_eq!((done.files, done.bytes, done.lost_snapshots), (3, sizes, planned.lost_snapshots));
    assert_eq!((table.log().await.unwrap().len(), store.paths("data").await.len()), (5, 1));
    assert_eq!(
        table
            .snapshots()
            .await
            .unwrap()
            .iter()
            .map(|snapshot| snapshot.readable)
            .collect::<Vec<_>>(),
        [false, false, false, true]
    );
    // A time in the expired stretch is refused, though its neighbour has the same rows.
    refused(
        ids(&table, hour(99)).await,
        ErrorKind::Reclaimed,
        "the state at 2026-03-05T03:00:00.000000Z can't be read",
    );
    assert_eq!(ids(&table, hour(100)).await.unwrap(), up_to(9));
}

#[tokio::test]
async fn abandoned_snapshots_and_deleted_branches_expire_by_their_own_age() {
    let (table, clock) = hourly(anywhere()).await;
    table.create_branch("side", 0).await.unwrap();
    let side = table.on_branch("side").append(trades(3..4)).await.unwrap().hash;
    clock.set(hour(10));
    table.rollback(1).await.unwrap();
    clock.set(hour(20));
    table.delete_branch("side").await.unwrap();
    clock.set(hour(21));
    let abandoned = table.expire(older_than(5)).await.unwrap().reclaimed;
    assert_eq!(
        (abandoned.lost_snapshots, abandoned.lost_events),
        (vec![table.log().await.unwrap()[2].hash], vec![2..=4])
    );
    let deleted = table.expire(older_than(1)).await.unwrap().reclaimed;
    assert_eq!((deleted.lost_snapshots, deleted.lost_events), (vec![side], Vec::new()));
    assert_eq!(ids(&table, 0).await.unwrap(), up_to(3));
}

#[tokio::test]
async fn interrupted_deletes_are_finished_and_only_old_strays_go() {
    let folder = tempfile::tempdir().unwrap();
    let table = table_of(folder.path(), 2).await;
    let input = table.segments_as_of(0).await.unwrap().remove(0).path;
    let bytes = fs::read(&input).unwrap();
    table.compact(CompactOptions::new().reclaim(true)).await.unwrap();
    fs::write(&input, bytes).unwrap();
    refused(ids(&table, 0).await, ErrorKind::Reclaimed, "event 3");

    let segment = |digit: &str| format!("{}.parquet", digit.repeat(32));
    let staged = |digit| format!("{}.0123456789abcdef.tmp", segment(digit));
    let files = [
        (segment("a"), 25, false),
        (segment("b"), 23, true),
        (staged("c"), 25, false),
        (staged("d"), 23, true),
        ("notes.parquet".to_owned(), 25, true),
    ];
    let age = |path, hours: u64| {
        fs::File::options()
            .append(true)
            .create(true)
            .open(path)?
            .set_modified(SystemTime::now() - Duration::from_secs(hours * 3600))
    };
    for (name, hours, _) in &files {
        age(folder.path().join("data").join(name), *hours).unwrap();
    }
    age(table.segments_as_of(Point::Latest).await.unwrap().remove(0).path.into(), 1_000).unwrap();

    // The same folder by another spelling.
    let done =
        new_table(folder.path().join("data/../.")).await.expire(older_than(1)).await.unwrap();
    assert_eq!((done.reclaimed.files, done.leftover_files), (1, 2));
    for (name, _, stays) in files {
        assert_eq!(folder.path().join("data").join(&name).exists(), stays, "{name}");
    }
    assert!(!fs::exists(input).unwrap());
    assert_eq!(ids(&table, Point::Latest).await.unwrap(), up_to(6));
}

#[tokio::test]
async fn a_slow_writer_whose_file_was_taken_for_a_stray_conflicts() {
    lose_to_an_expiry(false).await;
    lose_to_an_expiry(true).await;
}

async fn lose_to_an_expiry(adds_columns: bool) {
    let store = Spy::new();
    let location = store.location();
    let expirer = table_of(&location, 1).await;
    let slow = AppendableTable::builder(&location).target_size(1).open().await.unwrap();
    let stall = futures::stream::once(async move {
        while store.paths("data").await.len() < 2 {
            tokio::task::yield_now().await;
        }
        let all = older_than(1).stray_grace(Duration::ZERO).remove_orphans(true);
        assert_eq!(expirer.expire(all).await?.reclaimed.files, 1);
        Ok::<_, Error>(trades(4..5))
    });
    // It doesn't get as far as adding its column.
    let wider =
        batch([("id", trades(0..0).column(0).clone()), ("new", trades(0..0).column(0).clone())]);
    let rows =
        Rows::from_stream(wider.schema(), futures::stream::iter([Ok(trades(3..4))]).chain(stall));
    refused(
        slow.append(rows.add_columns(adds_columns)).await,
        ErrorKind::Conflict,
        "since event 1 reclaimed it",
    );
    assert_eq!(slow.head(), Some(0));
    assert_eq!(slow.verify().await.unwrap().segments, 1);
}
