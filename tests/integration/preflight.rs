//! Stores and clocks that aren't fit to write with, and tables that are only read.

use std::time::{Duration, SystemTime};

use ledgerlake::chrono::{DateTime, TimeDelta, Utc};
use ledgerlake::{AppendableTable, CompactOptions, ErrorKind, ExpireOptions, Point, Rows};

use crate::support::clock::Clock;
use crate::support::place::anywhere;
use crate::support::spy::{Manner, Spy};
use crate::support::{
    LEVELS, ids, new_table, open, query, refused, session, table_of, trades, up_to,
};

fn now() -> DateTime<Utc> {
    SystemTime::now().into()
}

#[tokio::test]
async fn a_store_without_put_if_absent_is_read_but_never_written() {
    for (manner, words) in [(Manner::Overwrites, "ignores it"), (Manner::LacksCreate, "lacks it")] {
        let store = Spy::new();
        table_of(store.location(), 2).await;
        let before = store.paths("").await;
        store.behave(manner);
        let table = new_table(store.location()).await;
        refused(table.append(trades(6..9)).await, ErrorKind::Other, words);
        refused(table.create_tag("t", 0).await, ErrorKind::Other, words);
        refused(table.compact(CompactOptions::new()).await, ErrorKind::Other, words);
        assert_eq!(store.paths("").await, before);
        assert_eq!(ids(&table, Point::Latest).await.unwrap(), up_to(6));
    }
}

#[tokio::test]
async fn reading_writes_nothing() {
    let store = Spy::new();
    table_of(store.location(), 26).await.compact(CompactOptions::new()).await.unwrap();
    // A reader might be tempted to make it again.
    store.remove(&store.paths("_packs").await[0]).await;
    store.behave(Manner::ReadOnly);
    for level in LEVELS {
        let table = open(store.location(), level).await.unwrap();
        table.reload().await.unwrap();
        assert_eq!(query(&session(&table), "SELECT max(id) FROM t").await.unwrap(), ["77"]);
        assert_eq!(table.segments_as_of(1).await.unwrap().len(), 2);
        table.verify_deep().await.unwrap();
        let expiry = table.expire(ExpireOptions::older_than(Duration::ZERO).dry_run(true)).await;
        assert_eq!(expiry.unwrap().reclaimed.files, 26);
    }
    AppendableTable::builder(store.location()).salvage(anywhere()).await.unwrap();
    assert_eq!(store.writes_refused(), 0);
    refused(
        new_table(store.location()).await.append(trades(0..1)).await,
        ErrorKind::Other,
        "read-only",
    );
}

#[tokio::test]
async fn a_clock_far_from_the_stores_neither_commits_nor_expires() {
    let location = anywhere();
    table_of(&location, 2).await.compact(CompactOptions::new()).await.unwrap();
    let clock = Clock::at(now());
    let table =
        clock.builder(&location).max_clock_skew(Duration::from_secs(300)).open().await.unwrap();
    // First on a new handle, and then on one whose clock has passed the check.
    for events in [3, 4] {
        for skew in [TimeDelta::days(400), TimeDelta::minutes(6), TimeDelta::minutes(-6)] {
            clock.set(now() + skew);
            refused(table.append(trades(6..9)).await, ErrorKind::Other, "but the store's says");
            let month = ExpireOptions::older_than(Duration::from_secs(30 * 24 * 60 * 60));
            refused(table.expire(month).await, ErrorKind::Other, "by at most 300 s");
        }
        assert_eq!(table.verify().await.unwrap().events, events);
        clock.set(now() + TimeDelta::minutes(4));
        table.append(trades(6..9)).await.unwrap();
    }
    let by_default = AppendableTable::builder(&location).clock(|| now() + TimeDelta::minutes(6));
    refused(by_default.open().await.unwrap().create_tag("t", 0).await, ErrorKind::Other, "300 s");
}

#[tokio::test]
async fn a_clock_that_jumps_while_the_rows_are_stored_is_refused() {
    let (store, clock) = (Spy::new(), Clock::at(now()));
    let builder = clock.builder(store.location()).max_clock_skew(Duration::from_secs(300));
    let table = builder.open_or_new().await.unwrap();
    table.append(trades(0..3)).await.unwrap();
    let jump = async { clock.set(now() + TimeDelta::days(1)) };
    let (appended, ()) = store.race("put data/", table.append(trades(3..6)), jump).await;
    refused(appended, ErrorKind::Other, "but the store's says");
}

#[tokio::test]
async fn a_long_append_is_refused_before_it_has_read_its_rows() {
    let store = Spy::new();
    store.behave(Manner::Overwrites);
    let endless = futures::stream::repeat_with(|| Ok::<_, ledgerlake::Error>(trades(0..1)));
    let rows = Rows::from_stream(trades(0..0).schema(), endless);
    refused(new_table(store.location()).await.append(rows).await, ErrorKind::Other, "ignores it");
}
