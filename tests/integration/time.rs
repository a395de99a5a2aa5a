//! Reading by time.

use ledgerlake::chrono::TimeDelta;
use ledgerlake::{AppendableTable, ErrorKind, Point, ScanOptions};

use crate::support::clock::{Clock, hour, hourly};
use crate::support::place::anywhere;
use crate::support::{ids, refused, trades, up_to};

async fn event_at(table: &AppendableTable, point: impl Into<Point>) -> (u64, bool) {
    let stats = table.scan_as_of(point, ScanOptions::new()).await.unwrap().stats();
    (stats.as_of_event.unwrap(), stats.settled)
}

#[tokio::test]
async fn a_commit_s_own_instant_is_included_and_only_the_future_is_unsettled() {
    let (table, _) = hourly(anywhere()).await;
    let tick = TimeDelta::nanoseconds(1);
    refused(
        ids(&table, hour(0) - tick).await,
        ErrorKind::NoSuchPoint,
        "its first event is at 2026-03-01T00:00:00.000000Z",
    );
    for (time, expected) in [
        (hour(0), (0, true)),
        (hour(1) - tick, (0, true)),
        (hour(1), (1, true)),
        (hour(2), (2, true)),
        (hour(2) + tick, (2, false)),
    ] {
        assert_eq!(event_at(&table, time).await, expected, "{time}");
    }
}

#[test]
fn every_spelling_of_an_instant_is_that_instant() {
    for text in [
        "2026-03-01T01:00:00Z",
        "2026-03-01 01:00:00",
        "2026-03-01T01:00:00.000000Z",
        " 2026-03-01 01:00 ",
        "2026-03-01T02:00+01:00",
        "2026-03-01 06:30:00+05:30",
        "2026-03-01 06:30:00 +0530",
        "2026-02-28T21:30:00-03:30",
        "2026-02-28 20:00:00-05",
        "2026-03-01 10:00:00 Asia/Tokyo",
    ] {
        assert_eq!(Point::at(text).unwrap(), Point::Time(hour(1)), "{text}");
    }
    assert_eq!(Point::at("2026-03-01").unwrap(), Point::Time(hour(0)));
    // The last two fall twice and never on that zone's clocks.
    for text in [
        "01/03/2026",
        "yesterday",
        "1772326800",
        "2026-02-30",
        "2026-10-25 02:30:00 Europe/Berlin",
        "2026-03-29 02:30:00 Europe/Berlin",
    ] {
        refused(Point::at(text), ErrorKind::BadInput, "isn't one instant");
    }
}

#[tokio::test]
async fn each_event_has_a_time_of_its_own_when_clocks_freeze_or_lag() {
    let location = anywhere();
    let (frozen, lagging) = (Clock::at(hour(5)), Clock::at(hour(-100)));
    for (n, clock) in (0..).zip([&frozen, &frozen, &lagging, &frozen]) {
        let event = clock
            .builder(&location)
            .open_or_new()
            .await
            .unwrap()
            .append(trades(n..n + 1))
            .await
            .unwrap();
        assert_eq!(event.time, hour(5) + TimeDelta::microseconds(n));
    }
    let table = AppendableTable::open(location).await.unwrap();
    for event in table.log().await.unwrap() {
        assert_eq!(event_at(&table, event.time).await.0, event.event);
    }
}

#[tokio::test]
async fn time_follows_main_s_log_not_the_list_of_snapshots() {
    let (table, clock) = hourly(anywhere()).await;
    table.create_branch("side", Point::Latest).await.unwrap();
    clock.set(hour(4));
    let side = table.on_branch("side").append(trades(9..12)).await.unwrap();
    clock.set(hour(6));
    table.rollback(0).await.unwrap();
    for (at, rows) in [(1, 6), (2, 9), (4, 9), (5, 9), (6, 3), (7, 3)] {
        assert_eq!(ids(&table, hour(at)).await.unwrap(), up_to(rows), "hour {at}");
    }
    let by_id = async |event: usize| {
        let point = Point::Snapshot(
            format!("{:.8}", table.log().await.unwrap()[event].hash).to_uppercase(),
        );
        let (rows, stats) = table
            .scan_as_of(point, ScanOptions::new())
            .await
            .unwrap()
            .into_batches()
            .await
            .unwrap();
        (rows.iter().map(|batch| batch.num_rows()).sum::<usize>(), stats.as_of_event)
    };
    assert_eq!((by_id(2).await, by_id(side.event as usize).await), ((9, Some(2)), (12, None)));
}
