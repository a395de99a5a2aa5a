//! Races, each forced by holding one request while another writer does its work.

use std::time::Duration;

use ledgerlake::{
    AppendableTable, CompactOptions, ErrorKind, ExpireOptions, Point, Result, Rows, Verify,
};

use crate::support::ledger::event_path;
use crate::support::spy::{Fault, Spy};
use crate::support::{ids, new_table, open, refused, table_of, trades, up_to};

const COMMIT: &str = "put _ledger/";

/// Two handles on a table whose events 0 and 1 appended, and whose event 2 compacted them.
async fn compacted() -> (std::sync::Arc<Spy>, AppendableTable, AppendableTable) {
    let store = Spy::new();
    let ours = table_of(store.location(), 2).await;
    ours.compact(CompactOptions::new()).await.unwrap();
    let theirs = new_table(store.location()).await;
    (store, ours, theirs)
}

/// Returns how many files went.
async fn expire_all(table: &AppendableTable) -> Result<u64> {
    let all = ExpireOptions::older_than(Duration::ZERO).stray_grace(Duration::ZERO);
    Ok(table.expire(all.remove_orphans(true)).await?.reclaimed.files)
}

async fn assert_holds(table: &AppendableTable, expected: Vec<i64>) {
    table.verify_deep().await.unwrap();
    table.reload().await.unwrap();
    assert_eq!(ids(table, Point::Latest).await.unwrap(), expected);
}

#[tokio::test]
async fn a_reclaim_that_is_overtaken_spares_what_a_rollback_or_a_tag_needs() {
    let (store, ours, theirs) = compacted().await;
    let (gone, _) = store
        .race(COMMIT, expire_all(&ours), async { theirs.create_tag("t", 0).await.unwrap() })
        .await;
    assert_eq!((gone.unwrap(), ids(&ours, 0).await.unwrap()), (1, up_to(3)));

    let (store, ours, theirs) = compacted().await;
    let (gone, _) =
        store.race(COMMIT, expire_all(&ours), async { theirs.rollback(1).await.unwrap() }).await;
    assert_eq!(gone.unwrap(), 1);
    assert_holds(&ours, up_to(6)).await;
}

#[tokio::test]
async fn a_rollback_or_a_tag_that_is_overtaken_by_a_reclaim_is_refused() {
    for is_tag in [false, true] {
        let (store, ours, theirs) = compacted().await;
        let name =
            async { if is_tag { ours.create_tag("t", 0).await } else { ours.rollback(0).await } };
        let (named, _) = store.race(COMMIT, name, expire_all(&theirs)).await;
        refused(named, ErrorKind::Reclaimed, "event 3 reclaimed");
        assert_holds(&ours, up_to(6)).await;
    }
}

#[tokio::test]
async fn the_ledger_settles_whether_a_slow_writers_file_is_a_stray() {
    let (store, ours, theirs) = compacted().await;
    let (appended, gone) = store.race(COMMIT, ours.append(trades(6..9)), expire_all(&theirs)).await;
    refused(appended, ErrorKind::Conflict, "since event 3 reclaimed it");
    assert_eq!(gone.unwrap(), 3);
    assert_holds(&ours, up_to(6)).await;

    // The expiry has listed the file and drafted its event when the append lands.
    store.fail_commits([Fault::Late, Fault::Dropped, Fault::Dropped, Fault::Dropped]);
    refused(ours.append(trades(6..9)).await, ErrorKind::OutcomeUnknown, "event 4");
    let (gone, ()) = store.race(COMMIT, expire_all(&theirs), store.land_late_commit()).await;
    assert_eq!(gone.unwrap(), 0);
    assert_holds(&ours, up_to(9)).await;
}

#[tokio::test]
async fn of_two_compactions_of_the_same_files_one_commits() {
    let store = Spy::new();
    let (ours, theirs) = (table_of(store.location(), 2).await, new_table(store.location()).await);
    let compact = async |table: &AppendableTable| table.compact(CompactOptions::new()).await;
    let (lost, won) = store.race(COMMIT, compact(&ours), compact(&theirs)).await;
    assert_eq!(lost.unwrap().event, None);
    assert_eq!((won.unwrap().event.unwrap().event, store.paths("data").await.len()), (2, 3));
    assert_holds(&ours, up_to(6)).await;
}

#[tokio::test]
async fn a_compaction_and_an_append_both_commit_in_either_order() {
    let store = Spy::new();
    let (ours, theirs) = (table_of(store.location(), 2).await, new_table(store.location()).await);
    let compact = async || ours.compact(CompactOptions::new()).await.unwrap().event.unwrap().event;
    let append = async |ids| theirs.append(trades(ids)).await.unwrap().event;
    assert_eq!(store.race(COMMIT, compact(), append(6..9)).await, (3, 2));
    assert_eq!(store.race(COMMIT, append(9..12), compact()).await, (5, 4));
    assert_holds(&ours, up_to(12)).await;
}

#[tokio::test]
async fn a_publish_can_not_undo_a_rollback_that_overtakes_it() {
    let (store, ours, theirs) = compacted().await;
    ours.create_branch("work", Point::Latest).await.unwrap();
    ours.on_branch("work").append(trades(6..9)).await.unwrap();
    let (published, _) = store.race(COMMIT, ours.publish("work"), theirs.rollback(0)).await;
    refused(published, ErrorKind::Conflict, "main moved at event 5");
    assert_holds(&ours, up_to(3)).await;
}

#[tokio::test]
async fn a_writer_that_loses_again_and_again_commits_without_rewriting() {
    let store = Spy::new();
    let (ours, theirs) = (table_of(store.location(), 1).await, new_table(store.location()).await);
    let mut append = Box::pin(ours.append(trades(33..34)));
    for id in 3..33 {
        let release = store.hold(COMMIT, &mut append).await;
        theirs.append(trades(id..id + 1)).await.unwrap();
        drop(release);
    }
    assert_eq!((append.await.unwrap().event, store.paths("data").await.len()), (31, 32));
    assert_holds(&ours, up_to(34)).await;
}

#[tokio::test]
async fn two_tries_under_one_key_add_the_rows_once() {
    let store = Spy::new();
    let (ours, theirs) = (new_table(store.location()).await, new_table(store.location()).await);
    for (event, key) in [(0, "makes the table"), (1, "adds to it")] {
        let rows = || Rows::from(trades(3 * event..3 * event + 3)).idempotency_key(key);
        let (second, first) = store.race(COMMIT, ours.append(rows()), theirs.append(rows())).await;
        let (second, first) = (second.unwrap(), first.unwrap());
        assert_eq!((second.hash, second.repeat.is_some(), first.repeat), (first.hash, true, None));
    }
    let left = store.paths("data").await;
    assert_eq!(left.len(), 2, "{left:?}");
    assert_holds(&ours, up_to(6)).await;
}

#[tokio::test]
async fn a_commit_that_lands_during_its_own_retry_counts_once() {
    let store = Spy::new();
    let table = table_of(store.location(), 1).await;
    let rows = || Rows::from(trades(3..6)).idempotency_key("k");
    store.fail_commits([Fault::Late, Fault::Dropped, Fault::Dropped, Fault::Dropped]);
    refused(table.append(rows()).await, ErrorKind::OutcomeUnknown, "event 1");
    let (retried, ()) = store.race(COMMIT, table.append(rows()), store.land_late_commit()).await;
    assert!(retried.unwrap().repeat.is_some());
    assert_holds(&table, up_to(6)).await;
}

/// S3 answers 409 to a put that meets another of the same key, which may be the client's own.
#[tokio::test]
async fn a_conflict_with_our_own_request_is_no_lost_race() {
    let store = Spy::new();
    let table = table_of(store.location(), 1).await;
    store.fail_commits([Fault::LateAndTaken]);
    let mut append = Box::pin(table.append(trades(3..6)));
    drop(store.hold(COMMIT, &mut append).await);
    let (appended, ()) = store.race(COMMIT, append, store.land_late_commit()).await;
    assert_eq!(appended.unwrap().event, 1);
    assert_holds(&table, up_to(6)).await;
}

#[tokio::test]
async fn a_read_that_is_overtaken_by_a_reclaim_says_so() {
    for level in [Verify::Full, Verify::OnRead] {
        let (store, _, theirs) = compacted().await;
        let reader = open(store.location(), level).await.unwrap();
        let (read, _) = store.race("get data/", ids(&reader, 0), expire_all(&theirs)).await;
        refused(read, ErrorKind::Reclaimed, "event 3 reclaimed");
    }
    let (store, ours, theirs) = compacted().await;
    let (verified, _) = store.race("get data/", ours.verify_deep(), expire_all(&theirs)).await;
    assert_eq!(verified.unwrap().deep.unwrap().compactions_unchecked, 1);
}

#[tokio::test]
async fn an_opening_survives_the_loss_of_a_pack_that_it_listed() {
    let store = Spy::new();
    let writer = table_of(store.location(), 26).await;
    let pack = store.paths("_packs").await.remove(0);
    let (opened, ()) = store
        .race("get _packs/", open(store.location(), Verify::OnRead), store.remove(&pack))
        .await;
    assert_eq!(opened.unwrap().log().await.unwrap(), writer.log().await.unwrap());
}

#[tokio::test]
async fn a_listing_that_skips_an_event_or_is_out_of_order_misleads_no_one() {
    let store = Spy::new();
    let behind = table_of(store.location(), 1).await;
    let ahead = new_table(store.location()).await;
    for id in 3..6 {
        ahead.append(trades(id..id + 1)).await.unwrap();
    }
    store.list_badly(event_path(2));
    assert_eq!(new_table(store.location()).await.log().await.unwrap(), ahead.log().await.unwrap());
    assert_eq!(behind.append(trades(6..7)).await.unwrap().event, 4);
    assert_holds(&behind, up_to(7)).await;
}

#[tokio::test]
async fn an_expiry_that_takes_a_writers_probe_does_not_make_the_store_unfit() {
    let (store, ours, theirs) = compacted().await;
    let mut tag = Box::pin(theirs.create_tag("t", 2));
    drop(store.hold("put data/", &mut tag).await);
    let (tagged, expired) = store.race("put data/", tag, expire_all(&ours)).await;
    assert_eq!((expired.unwrap(), tagged.unwrap().event), (2, 4));
}
