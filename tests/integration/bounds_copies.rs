//! Copies of bounds spare a query the segments that it skips, and never change its answer.

use std::sync::Arc;

use ledgerlake::{AppendableTable, ErrorKind, Verify};

use crate::support::spy::Spy;
use crate::support::{open, query, refused, session, table_of, trades};

const FIRST: &str = "_bounds/000000000000-000000000024.jsonl";

/// What a new handle answers, and how many segments it reads for that.
async fn look_up(store: &Arc<Spy>) -> (Vec<String>, usize) {
    let table = open(store.location(), Verify::OnRead).await.unwrap();
    store.take_segment_reads();
    let sql = "SELECT id, (SELECT max(id) FROM t) FROM t WHERE id = 40";
    let rows = query(&session(&table), sql).await.unwrap();
    (rows, store.take_segment_reads().len())
}

#[tokio::test]
async fn only_the_newest_few_segments_are_opened_for_their_bounds() {
    let store = Spy::new();
    table_of(store.location(), 52).await;
    assert_eq!(look_up(&store).await, (vec!["40 155".to_owned()], 3));
    store.remove(FIRST).await;
    assert_eq!(look_up(&store).await, (vec!["40 155".to_owned()], 27));
    // A later writer makes it again.
    table_of(store.location(), 23).await;
    assert_eq!(store.paths("_bounds").await.len(), 3);
}

#[tokio::test]
async fn an_edit_skips_by_the_copies_too() {
    let store = Spy::new();
    table_of(store.location(), 25).await;
    let table = open(store.location(), Verify::OnRead).await.unwrap();
    store.take_segment_reads();
    assert_eq!(table.delete("id = 40").await.unwrap().unwrap().deleted_records, 1);
    assert_eq!(store.take_segment_reads().len(), 1);
}

#[tokio::test]
async fn one_event_with_many_segments_gets_a_copy_at_once() {
    let store = Spy::new();
    let table = AppendableTable::builder(store.location()).target_size(1).open_or_new();
    assert_eq!(table.await.unwrap().append(trades(0..50)).await.unwrap().added_segments, 50);
    assert_eq!(look_up(&store).await, (vec!["40 49".to_owned()], 1));
}

#[tokio::test]
async fn no_change_to_a_copy_changes_an_answer() {
    let store = Spy::new();
    let table = table_of(store.location(), 25).await;
    let original = store.read(FIRST).await;
    let text = String::from_utf8(original.clone()).unwrap();
    let line = text.lines().nth(13).unwrap();
    assert!(line.contains(r#""min":"39","max":"41""#));
    let start = text.find(line).unwrap();
    let flip = |at: usize| {
        let mut changed = original.clone();
        changed[at] ^= 1;
        changed
    };
    let lie = text.replace(r#""min":"39","max":"41""#, r#""min":"41","max":"99""#);
    for changed in (start - 1..=start + line.len()).map(flip).chain([lie.into_bytes()]) {
        store.write(FIRST, changed).await;
        assert_eq!(look_up(&store).await.0, ["40 74"]);
    }
    refused(table.verify().await, ErrorKind::Integrity, "can be deleted, since it is only a copy");
}
