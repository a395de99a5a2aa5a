//! Handles, racing writers, and stores that fail.

use ledgerlake::{AppendableTable, ErrorKind, Point};

use crate::support::ledger::{event_path, forge};
use crate::support::place::anywhere;
use crate::support::spy::{Fault, Spy};
use crate::support::{ids, new_table, refused, table_of, trades, up_to};

#[tokio::test(flavor = "multi_thread")]
async fn racing_writers_each_commit_once_without_rewriting_their_data() {
    let folder = tempfile::tempdir().unwrap();
    let writers = (0..6).map(|writer| {
        let path = folder.path().to_owned();
        tokio::spawn(async move {
            // All six also race to make the table.
            let table = new_table(path).await;
            for id in writer * 10..writer * 10 + 10 {
                table.append(trades(id..id + 1)).await.unwrap();
            }
        })
    });
    futures::future::try_join_all(writers.collect::<Vec<_>>()).await.unwrap();
    let table = AppendableTable::open(folder.path()).await.unwrap();
    let mut found = ids(&table, Point::Latest).await.unwrap();
    found.sort_unstable();
    assert_eq!((found, table.head()), (up_to(60), Some(59)));
    assert_eq!(std::fs::read_dir(folder.path().join("data")).unwrap().count(), 60);
    assert!(table.log().await.unwrap().is_sorted_by(|a, b| a.time < b.time));
}

#[tokio::test]
async fn a_handle_moves_only_by_reload_or_its_own_commit() {
    let location = anywhere();
    let (ours, theirs) = (table_of(&location, 1).await, new_table(&location).await);
    theirs.append(trades(3..6)).await.unwrap();
    assert_eq!(ids(&ours, Point::Latest).await.unwrap(), up_to(3));
    refused(ids(&ours, 1).await, ErrorKind::NoSuchPoint, "event 1 doesn't exist; the newest is 0");
    assert_eq!(ours.append(trades(6..9)).await.unwrap().event, 2);
    assert_eq!(ids(&ours, Point::Latest).await.unwrap(), up_to(9));
    assert_eq!(theirs.head(), Some(1));
    theirs.reload().await.unwrap();
    assert_eq!(theirs.log().await.unwrap(), ours.log().await.unwrap());
}

#[tokio::test]
async fn the_loser_of_a_race_to_make_a_table_conflicts_if_its_columns_differ() {
    let store = Spy::new();
    let loser = new_table(store.location()).await;
    table_of(store.location(), 1).await;
    refused(
        loser.append(trades(0..1).project(&[1]).unwrap()).await,
        ErrorKind::Conflict,
        "other columns",
    );
    assert_eq!((loser.head(), store.paths("data").await.len()), (None, 1));
}

#[tokio::test]
async fn a_handle_refuses_a_table_that_was_dropped_and_made_again() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t");
    let old = table_of(&path, 2).await;
    for appends in [1, 3] {
        std::fs::remove_dir_all(&path).unwrap();
        let new = table_of(&path, appends).await;
        refused(old.reload().await, ErrorKind::Integrity, "event 1");
        refused(old.append(trades(0..1)).await, ErrorKind::Integrity, "event 1");
        refused(old.verify().await, ErrorKind::Integrity, "isn't the one that this handle saw");
        assert_eq!(new.verify().await.unwrap().events, appends as u64);
    }
}

#[tokio::test]
async fn a_commit_whose_first_answer_is_an_error_counts_once() {
    for fault in [Fault::AnswerLost, Fault::SentTwice, Fault::Dropped] {
        let store = Spy::new();
        let table = table_of(store.location(), 1).await;
        store.fail_commits([fault]);
        assert_eq!(table.append(trades(3..6)).await.unwrap().event, 1);
        table.reload().await.unwrap();
        assert_eq!(ids(&table, Point::Latest).await.unwrap(), up_to(6));
    }
}

#[tokio::test]
async fn an_unknown_outcome_is_reported_and_deletes_nothing() {
    let store = Spy::new();
    let table = table_of(store.location(), 1).await;
    store.fail_commits([Fault::Dropped; 4]);
    refused(table.append(trades(3..6)).await, ErrorKind::OutcomeUnknown, "event 1 may or may not");
    assert_eq!((table.head(), store.paths("data").await.len()), (Some(0), 2));
}

#[tokio::test]
async fn a_store_that_is_down_is_not_taken_for_damage() {
    let store = Spy::new();
    table_of(store.location(), 2).await;
    let table = crate::support::open(store.location(), ledgerlake::Verify::OnRead).await.unwrap();
    store.set_down(true);
    refused(AppendableTable::open(store.location()).await, ErrorKind::Unavailable, "timed out");
    refused(table.verify().await, ErrorKind::Unavailable, "timed out");
    let through_datafusion =
        crate::support::query(&crate::support::session(&table), "SELECT sum(qty) FROM t").await;
    refused(through_datafusion, ErrorKind::Unavailable, "timed out");
}

#[tokio::test]
async fn a_writer_feature_that_is_unknown_stops_writers_but_not_readers() {
    let store = Spy::new();
    table_of(store.location(), 1).await;
    forge(&store, 0, |body| body["writer_features"] = ["notary"].into()).await;
    let table = new_table(store.location()).await;
    assert_eq!(ids(&table, 0).await.unwrap(), up_to(3));
    refused(table.append(trades(3..4)).await, ErrorKind::NewerFormat, "\"notary\"; upgrade");
}

#[tokio::test]
async fn events_go_on_past_the_first_folder() {
    let folder = tempfile::tempdir().unwrap();
    let (writer, reader) = (table_of(folder.path(), 1).await, new_table(folder.path()).await);
    for event in 1..=1_001 {
        writer.append(trades(0..0)).await.unwrap();
        if event == 999 {
            reader.reload().await.unwrap();
        }
    }
    std::fs::write(folder.path().join("_ledger/.DS_Store"), "").unwrap();
    reader.reload().await.unwrap();
    assert_eq!(reader.head(), Some(1_001));
    assert!(folder.path().join(event_path(1_001)).is_file());
}
