//! Nothing deletes the last copy of rows by mistake.

use std::time::Duration;

use ledgerlake::{AppendableTable, CompactOptions, ErrorKind, ExpireOptions, Point};

use crate::support::ledger::event_path;
use crate::support::place::anywhere;
use crate::support::spy::{Fault, Spy};
use crate::support::{ids, new_table, refused, table_of, trades, up_to};

fn everything() -> ExpireOptions {
    ExpireOptions::older_than(Duration::ZERO).stray_grace(Duration::ZERO)
}

async fn newest_file(table: &AppendableTable) -> String {
    table.segments_as_of(Point::Latest).await.unwrap().pop().unwrap().path
}

#[tokio::test]
async fn nothing_is_reclaimed_while_what_took_its_place_is_damaged() {
    for (history, is_gone) in (0..5).flat_map(|history| [(history, false), (history, true)]) {
        let store = Spy::new();
        let table = table_of(store.location(), 2).await;
        let compact = async |options| drop(table.compact(options).await.unwrap());
        match history {
            0 => compact(CompactOptions::new()).await,
            1 => drop(table.delete("id = 4").await.unwrap()),
            2 => drop(table.replace_where("id > 2", trades(3..7)).await.unwrap()),
            3 => {
                compact(CompactOptions::new()).await;
                compact(CompactOptions::new().sort_by("qty").reclaim(true)).await;
            }
            _ => {
                compact(CompactOptions::new()).await;
                table.rollback(1).await.unwrap();
            }
        }
        let kept = newest_file(&table).await;
        if is_gone {
            store.remove(&kept).await
        } else {
            store.flip(&kept, 50).await
        };
        let before = store.paths("").await;
        for options in [everything().dry_run(true), everything()] {
            let error = refused(table.expire(options).await, ErrorKind::Integrity, "salvage");
            assert_eq!(error.damage()[0].subject.path(), Some(&*kept));
        }
        assert_eq!(store.paths("").await, before);
        if history == 0 {
            let saved = AppendableTable::builder(store.location()).salvage(anywhere()).await;
            assert_eq!(saved.unwrap().rows_lost, 0);
        }
    }
}

#[tokio::test]
async fn a_compaction_keeps_its_inputs_if_its_output_is_lost_at_once() {
    let store = Spy::new();
    let table = table_of(store.location(), 2).await;
    let inputs = store.paths("data").await;
    let lose_output = async {
        let mut files = store.paths("data").await;
        files.retain(|path| path.ends_with(".parquet") && !inputs.contains(path));
        store.remove(&files[0]).await;
    };
    let compact = table.compact(CompactOptions::new().reclaim(true));
    let (outcome, ()) = store.race("put _ledger/", compact, lose_output).await;
    refused(outcome, ErrorKind::Integrity, "event 2 compacted the table, but reclaiming failed");
    assert_eq!(ids(&table, 1).await.unwrap(), up_to(6));
}

#[tokio::test]
async fn no_table_starts_over_the_segments_of_another() {
    let store = Spy::new();
    table_of(store.location(), 1).await;
    store.remove(&event_path(0)).await;
    let before = store.paths("").await;
    let (rows, words) = (trades(5..6), "holds another table's segments");
    let created = AppendableTable::create(store.location(), &rows.schema()).await;
    refused(created, ErrorKind::BadInput, words);
    refused(new_table(store.location()).await.append(rows).await, ErrorKind::BadInput, words);
    assert_eq!(store.paths("").await, before);
}

#[tokio::test]
async fn a_first_append_that_is_slow_or_has_died_is_in_no_other_s_way() {
    let store = Spy::new();
    let (slow, quick) = (new_table(store.location()).await, new_table(store.location()).await);
    let (slow, quick) =
        store.race("put _ledger/", slow.append(trades(3..6)), quick.append(trades(0..3))).await;
    assert_eq!((quick.unwrap().event, slow.unwrap().event), (0, 1));
    assert_eq!(store.paths("data").await.len(), 2);

    let store = Spy::new();
    let table = new_table(store.location()).await;
    store.fail_commits([Fault::Dropped; 4]);
    refused(table.append(trades(0..3)).await, ErrorKind::OutcomeUnknown, "event 0");
    // What the first try left has the rows of the second's segment, and so can go.
    let done = table_of(store.location(), 1).await.expire(everything()).await.unwrap();
    assert_eq!((done.reclaimed.files, done.orphans.len()), (1, 0));
    assert_eq!(store.paths("data").await.len(), 1);
}

#[tokio::test]
async fn segments_of_lost_events_and_of_other_tables_are_reported_and_kept() {
    let (store, other) = (Spy::new(), Spy::new());
    let lost = newest_file(&table_of(store.location(), 2).await).await;
    store.remove(&event_path(1)).await;
    let foreign = newest_file(&table_of(other.location(), 3).await).await;
    store.write(&foreign, other.read(&foreign).await).await;
    let table = new_table(store.location()).await;
    // From here on, not even their times set them apart.
    table.append(trades(20..21)).await.unwrap();

    let mut orphans = [lost, foreign];
    orphans.sort();
    let done = table.expire(everything()).await.unwrap();
    assert_eq!((done.reclaimed.files, &done.orphans[..]), (0, &orphans[..]));
    assert_eq!(table.verify().await.unwrap().unnamed_files, orphans);

    let done = table.expire(everything().remove_orphans(true)).await.unwrap();
    assert_eq!((done.reclaimed.files, done.orphans.len()), (2, 0));
    assert_eq!(table.verify().await.unwrap().unnamed_files, [""; 0]);
}

#[tokio::test]
async fn the_twin_of_a_lost_segment_is_kept() {
    let store = Spy::new();
    let table = table_of(store.location(), 1).await;
    let (own, twin) = (newest_file(&table).await, format!("data/{}.parquet", "a".repeat(32)));
    store.write(&twin, store.read(&own).await).await;
    store.remove(&own).await;
    assert_eq!(table.expire(everything()).await.unwrap().orphans, [twin]);
}
