//! `verify` lists all damage and what it spoils, and a deep check catches a writer that lied.

use std::sync::Arc;

use ledgerlake::arrow::array::{Float64Array, RecordBatch, StringArray};
use ledgerlake::arrow::compute::concat_batches;
use ledgerlake::arrow::datatypes::DataType;
use ledgerlake::{
    AppendableTable, CompactOptions, Damage, ErrorKind, Point, SchemaChange, Subject,
};
use serde_json::{Value, json};

use crate::support::ledger::{
    FROM_EVENT_0, action, body, bounds, event_path, first_added, forge, forge_bounds, segment_path,
    sha256,
};
use crate::support::spy::Spy;
use crate::support::{batch, ids, new_table, noisy_trades, refused, table_of, trades};

async fn damage(store: &Arc<Spy>) -> Vec<Damage> {
    let verified = AppendableTable::builder(store.location()).verify_deep().await;
    refused(verified, ErrorKind::Integrity, "").damage().to_vec()
}

fn spoiled(damage: &[Damage]) -> Vec<(Subject, String)> {
    damage
        .iter()
        .map(|piece| (piece.subject.clone(), piece.spoils().unwrap().to_string()))
        .collect()
}

#[tokio::test]
async fn each_lost_segment_spoils_exactly_the_points_that_are_refused() {
    let store = Spy::new();
    let table = table_of(store.location(), 2).await;
    table.create_tag("two", 1).await.unwrap();
    table.compact(CompactOptions::new()).await.unwrap();
    table.create_branch("side", 0).await.unwrap();
    let off_main = table.on_branch("side").append(trades(6..7)).await.unwrap();
    table.rollback(0).await.unwrap();
    table.append(trades(7..8)).await.unwrap();
    table.rollback(3).await.unwrap();
    for path in store.paths("data").await {
        let original = store.read(&path).await;
        store.remove(&path).await;
        let found = damage(&store).await;
        let points = found[0].spoils().unwrap();
        for event in 0..=8 {
            let is_listed = points.events.iter().any(|events| events.contains(&event));
            assert_eq!(ids(&table, event).await.is_err(), is_listed, "event {event}: {points}");
        }
        store.write(&path, original).await;
    }

    let paths = [segment_path(&store, 0).await, segment_path(&store, 5).await];
    store.flip(&paths[0], 9).await;
    store.remove(&paths[1]).await;
    let snapshot = format!("snapshot {:.12}, branch \"side\"", off_main.hash);
    let expected = ["events 0-2, events 6-7, tag \"two\", branch \"side\"".to_owned(), snapshot];
    assert!(
        spoiled(&damage(&store).await)
            .into_iter()
            .eq(paths.map(|path| Subject::Segment(path.into())).into_iter().zip(expected))
    );
}

#[tokio::test]
async fn damage_of_every_kind_is_listed_together() {
    let store = Spy::new();
    table_of(store.location(), 27).await;
    let (early, late) = (segment_path(&store, 1).await, segment_path(&store, 20).await);
    store.flip(&event_path(4), 30).await;
    store.remove(&event_path(9)).await;
    store.flip(&store.paths("_packs").await[0], 30).await;
    store.remove(&early).await;
    store.flip(&late, 30).await;
    let expected = [
        (Subject::Event(4), "events 4-26"),
        (Subject::Event(9), "events 9-26"),
        (Subject::Pack("_packs/newest.jsonl".into()), "no point"),
        (Subject::Segment(early.into()), "events 1-3, branch \"main\""),
        (Subject::Segment(late.into()), "events 20-26"),
    ];
    assert_eq!(
        spoiled(&damage(&store).await),
        expected.map(|(subject, points)| (subject, points.to_owned()))
    );
}

#[tokio::test]
async fn a_deep_check_refuses_bounds_that_are_wrong_but_not_those_spelled_otherwise() {
    let store = Spy::new();
    let rows = batch([
        ("n", trades(5..6).column(0).clone()),
        ("f", Arc::new(Float64Array::from(vec![f64::NAN]))),
        ("s", Arc::new(StringArray::from(vec!["m".repeat(100)]))),
        ("g", Arc::new(Float64Array::from(vec![1.5]))),
    ]);
    new_table(store.location()).await.append(rows).await.unwrap();
    let original = bounds(&store, 0).await;
    for (column, changes, problem) in [
        // Equal bounds would let a scan skip the column.
        (
            0,
            json!({"min": "6", "max": "6"}),
            Some("another least value than is on record in column \"n\""),
        ),
        (0, json!({"max": "9"}), Some("another greatest value")),
        (0, json!({"nulls": 1}), Some("0 nulls, where 1 are on record")),
        (1, json!({"nan": false}), Some("a NaN")),
        (1, json!({"min": "0.5"}), Some("another least value")),
        (2, json!({"max": "mm"}), Some("another greatest value")),
        (2, json!({"inexact": false}), Some("another least value")),
        (0, json!({"min": "unknown", "max": "9", "inexact": true}), None),
        (2, json!({"min": "a", "max": "n"}), None),
        (3, json!({"min": "15e-1"}), None),
    ] {
        let mut forged = original.clone();
        forged["bounds"][column]
            .as_object_mut()
            .unwrap()
            .extend(changes.as_object().unwrap().clone());
        forge_bounds(&store, 0, &forged).await;
        let table = new_table(store.location()).await;
        table.verify().await.unwrap();
        // The commitments cover the bounds, and this forger hasn't worked those out again.
        let words = problem.unwrap_or("has other columns than its event commits to;");
        refused(table.verify_deep().await, ErrorKind::Integrity, words);
    }
}

/// Stores a sound segment of these rows, and returns its record.
async fn smuggle(store: &Spy, rows: &[RecordBatch]) -> Value {
    let other = Spy::new();
    new_table(other.location())
        .await
        .append(concat_batches(rows[0].schema_ref(), rows).unwrap())
        .await
        .unwrap();
    let path = segment_path(&other, 0).await;
    store.write(&path, other.read(&path).await).await;
    first_added(&mut body(&other, 0).await).take()
}

#[tokio::test]
async fn a_deep_check_refuses_a_compaction_that_changed_rows() {
    let (reordered, doubled) = ([trades(3..6), trades(0..3)], [trades(0..5), trades(4..5)]);
    for (is_sort, rows, is_sound) in
        [(false, &reordered, false), (true, &reordered, true), (true, &doubled, false)]
    {
        let store = Spy::new();
        let options =
            if is_sort { CompactOptions::new().sort_by("sym") } else { CompactOptions::new() };
        let table = table_of(store.location(), 2).await;
        table.compact(options).await.unwrap();
        let deep = table.verify_deep().await.unwrap().deep.unwrap();
        assert_eq!((deep.rows, deep.compactions, deep.compactions_unchecked), (12, 1, 0));

        let record = smuggle(&store, rows).await;
        forge(&store, 2, |body| action(body, "replace")["entries"][0]["add"][0] = record).await;
        let forged = new_table(store.location()).await;
        forged.verify().await.unwrap();
        match forged.verify_deep().await {
            Ok(_) => assert!(is_sound),
            outcome => drop(refused(
                outcome,
                ErrorKind::Integrity,
                "doesn't hold the rows that event 2 compacted",
            )),
        }
        assert_eq!(forged.verify_deep().await.is_ok(), is_sound);
    }
}

#[tokio::test]
async fn a_deep_check_names_a_segment_that_has_its_digests_but_does_not_read() {
    let store = Spy::new();
    new_table(store.location()).await.append(noisy_trades()).await.unwrap();
    let path = segment_path(&store, 0).await;
    store.flip(&path, 70_000).await;
    let whole = sha256(&store.read(&path).await);
    forge(&store, 0, |body| first_added(body)["sha256"] = whole.into()).await;
    new_table(store.location()).await.verify().await.unwrap();
    assert!(damage(&store).await[0].problem.contains("the block at byte 65536"));

    let store = Spy::new();
    table_of(store.location(), 1).await;
    let path = segment_path(&store, 0).await;
    let mut bytes = store.read(&path).await;
    bytes[4..24].fill(0xff);
    forge(&store, 0, |body| {
        first_added(body)["sha256"] = sha256(&bytes).into();
        first_added(body)["tail_sha256"] = sha256(&bytes).into();
    })
    .await;
    store.write(&path, bytes).await;
    assert!(ids(&new_table(store.location()).await, Point::Latest).await.is_err());
    assert!(damage(&store).await[0].problem.starts_with("can't be decoded"));
}

#[tokio::test]
async fn what_an_event_commits_to_is_checked_against_the_file() {
    for (field, words) in [("bounds_sha256", "other bounds"), ("columns_sha256", "other columns")] {
        let store = Spy::new();
        table_of(store.location(), 1).await;
        forge(&store, 0, |body| first_added(body)[field] = "0".repeat(64).into()).await;
        let table = new_table(store.location()).await;
        assert_eq!(table.verify().await.is_ok(), field == "columns_sha256");
        refused(table.verify_deep().await, ErrorKind::Integrity, words);
    }
}

#[tokio::test]
async fn a_deep_check_finds_a_null_that_a_writer_said_was_not_there() {
    let store = Spy::new();
    let table = table_of(store.location(), 1).await;
    table.alter([SchemaChange::add("note", DataType::Utf8)]).await.unwrap();
    table.alter([SchemaChange::rename("note", "remark")]).await.unwrap();
    forge(&store, 2, |body| action(body, "set_schema")[3]["nullable"] = false.into()).await;
    let outcome = new_table(store.location()).await.verify_deep().await;
    refused(outcome, ErrorKind::Integrity, "contradicts event 2");
}

#[tokio::test]
async fn a_forgery_can_not_hide_behind_a_newer_format() {
    let store = Spy::new();
    let table = table_of(store.location(), 26).await;
    let pack = store.paths("_packs").await.remove(0);
    forge(&store, 6, |body| body["format"] = 3.into()).await;
    let mut packed = Vec::from(FROM_EVENT_0);
    for number in 0..25 {
        packed.extend(store.read(&event_path(number)).await);
    }
    store.write(&pack, packed).await;
    let subjects: Vec<_> = damage(&store).await.into_iter().map(|piece| piece.subject).collect();
    assert_eq!(subjects, [Subject::Event(6), Subject::Pack("_packs/newest.jsonl".into())]);
    refused(
        AppendableTable::open(store.location()).await,
        ErrorKind::Integrity,
        "event 7 links to",
    );
    refused(table.verify().await, ErrorKind::Integrity, "event 6");
}
