//! An erasure finds every copy, and leaves nothing that tells of it.

use std::time::Duration;

use ledgerlake::arrow::datatypes::DataType;
use ledgerlake::{
    CompactOptions, ErrorKind, ExpireOptions, ImportOptions, Rows, SchemaChange, UpsertOptions,
};

use super::*;
use crate::golden::{Golden, copy_into};
use crate::support::ledger::{body_text, in_footer, segment_path, sha256};
use crate::support::{fill_first_pack, new_table, refused};

#[tokio::test]
async fn every_version_on_every_branch_goes() {
    for edits in ["mark", "rewrite"] {
        let store = Spy::new();
        let table = filled(builder(&store).primary_key(["id"]).property("edits", edits)).await;
        table.create_tag("q1", Point::Latest).await.unwrap();
        table.create_branch("work", Point::Latest).await.unwrap();
        let work = table.on_branch("work");
        sql(&work, "UPDATE t SET spent = 0 WHERE id = 7").await.unwrap();
        table.compact(CompactOptions::new()).await.unwrap();
        table.upsert(people(6..9), UpsertOptions::new()).await.unwrap();
        table.alter([SchemaChange::rename("email", "address")]).await.unwrap();
        table.delete("id = 7").await.unwrap();
        fill_first_pack(store.location()).await;
        let before = holding(&store, &[NAME, EMAIL]).await;
        assert!(before.len() >= 5 && before[0].starts_with("_bounds"), "{before:?}");

        let options = EraseOptions::new().columns(["name", "address"]);
        let objects = contents(&store).await;
        let planned = table.erase("id = 7", options.clone().dry_run(true)).await.unwrap();
        assert!(planned.event.is_none() && contents(&store).await == objects);
        let done = table.erase("id = 7", options.clone()).await.unwrap();
        let counts = |it: &Erased| (it.rows, it.segments, it.points);
        assert_eq!(counts(&planned), counts(&done));
        assert_eq!(done.segments as usize, before.len() - 1);
        assert_gone(&store).await;
        assert_eq!(sql(&work, "SELECT * FROM t WHERE id = 7").await.unwrap(), ["7 NULL NULL 0"]);
        assert!(table.erase("id = 7", options).await.unwrap().event.is_none());
    }
}

#[tokio::test]
async fn no_dictionary_index_or_footer_of_a_large_segment_keeps_it() {
    for personal in ["name,email", "id"] {
        let store = Spy::new();
        let table = builder(&store).property("personal", personal).open_or_new().await.unwrap();
        // Two row groups, and a name that comes often enough for a dictionary.
        table.append(vec![people(0..1_000); 263]).await.unwrap();
        let done = erase_cells(&table).await.unwrap();
        assert_eq!((done.rows, done.segments, done.points), (263, 1, 1));
        assert_eq!(done.vouched_columns.is_empty(), personal != "id");
        assert_gone(&store).await;
        let counts = "SELECT count(*), count(name), max(email) FROM t";
        assert_eq!(sql(&table, counts).await.unwrap(), ["263000 262737 e999"]);
    }
}

#[tokio::test]
async fn a_whole_row_goes_with_its_dropped_and_converted_columns() {
    let (store, table) = customers().await;
    table.alter([SchemaChange::drop("email")]).await.unwrap();
    let converted = SchemaChange::set_type_using("spent", DataType::Utf8, "'$' || spent");
    table.alter([converted]).await.unwrap();
    let spent = SPENT.to_string();
    assert_eq!(holding(&store, &[&spent]).await.len(), 2);
    erase_row(&table).await.unwrap();
    assert_gone(&store).await;
    assert_eq!(holding(&store, &[&spent]).await, [""; 0]);
    assert_eq!(sql(&table, "SELECT count(*) FROM t").await.unwrap(), ["9"]);
}

#[tokio::test]
async fn a_name_stands_for_a_dropped_column_and_for_one_before_its_conversion() {
    let (store, table) = customers().await;
    let louder = SchemaChange::set_type_using("name", DataType::Utf8, "name || '!'");
    table.alter([louder, SchemaChange::drop("email")]).await.unwrap();
    table.erase("id = 7", cells()).await.unwrap();
    assert_gone(&store).await;

    let (store, table) = customers().await;
    for statement in [
        "ALTER TABLE t ADD COLUMN copy TEXT",
        "UPDATE t SET copy = lower(email)",
        "ALTER TABLE t DROP COLUMN email",
        "ALTER TABLE t RENAME COLUMN copy TO email",
        "ALTER TABLE t ALTER COLUMN id TYPE TEXT USING 'C' || id",
    ] {
        sql(&table, statement).await.unwrap();
    }
    table.erase("id = 'C7'", cells()).await.unwrap();
    assert_gone(&store).await;
}

#[tokio::test]
async fn no_literal_no_seed_and_no_digest_of_an_input_stays() {
    let (store, scratch) = (Spy::new(), tempfile::tempdir().unwrap());
    let (file, text) = (scratch.path().join("a.csv"), format!("id,name,email\n7,{NAME},{EMAIL}\n"));
    std::fs::write(&file, &text).unwrap();
    let table = builder(&store).open_or_new().await.unwrap();
    table.append_files([&file], ImportOptions::new().idempotency_key("a")).await.unwrap();
    let old = store.read(&segment_path(&store, 0).await).await;
    let bounds: serde_json::Value = in_footer(&old, "ledgerlake.bounds").parse().unwrap();
    let (seed, digest) = (in_footer(&old, "ledgerlake.seed"), sha256(text.as_bytes()));

    table.erase(format!("email = '{EMAIL}'"), cells()).await.unwrap();
    assert_gone(&store).await;
    assert!(body_text(&store, 1).await.contains("WHERE email = ?"));
    let secrets = [&seed[..], &digest, bounds["salt"].as_str().unwrap()];
    assert_eq!(holding(&store, &secrets).await, [""; 0]);
    let log = new_table(store.location()).await.log().await.unwrap();
    assert_eq!((log[0].inputs[0].sha256, log[1].erased_records), (None, 1));
}

#[tokio::test]
async fn the_digest_of_an_upsert_goes_though_it_left_the_row_as_it_was() {
    let (store, scratch) = (Spy::new(), tempfile::tempdir().unwrap());
    let table = filled(builder(&store).primary_key(["id"])).await;
    let mut text = "id,name,email,spent\n".to_owned();
    text.extend(crate::support::cells(&[people(0..11)]).iter().map(|row| row.join(",") + "\n"));
    let file = scratch.path().join("all.csv");
    std::fs::write(&file, text).unwrap();
    let whole = UpsertOptions::new().delete_missing(true);
    table.upsert_files([&file], ImportOptions::new(), whole).await.unwrap();
    let digest =
        async || new_table(store.location()).await.log().await.unwrap()[2].inputs[0].sha256;
    assert!(digest().await.is_some());
    erase_cells(&table).await.unwrap();
    assert_eq!(digest().await, None);
}

#[tokio::test]
async fn files_that_no_event_names_are_searched_too() {
    let (store, table) = customers().await;
    let copy = store.read(&segment_path(&store, 1).await).await;
    let [orphan, staged] = ["a", "b"].map(|it| format!("data/{}.parquet", it.repeat(32)));
    store.write(&orphan, copy.clone()).await;
    store.write(&format!("{staged}.{}.tmp", "c".repeat(16)), copy.clone()).await;
    erase_cells(&table).await.unwrap();
    assert_gone(&store).await;
    assert_eq!(holding(&store, &[OTHER_EMAIL]).await.len(), 2, "the orphan's other rows are kept");

    for path in ["data/backup.parquet", "data/.a.parquet.Xy12ab", "rows.parquet"] {
        store.write(path, copy.clone()).await;
        refused(erase_cells(&table).await, ErrorKind::Other, &format!("{path} is no file of"));
    }
}

#[tokio::test]
async fn a_stand_in_goes_when_its_segment_expires() {
    let (store, table) = customers().await;
    table.append(Rows::from(people(7..8)).idempotency_key("again")).await.unwrap();
    erase_cells(&table).await.unwrap();
    table.compact(CompactOptions::new()).await.unwrap();
    table.expire(ExpireOptions::older_than(Duration::ZERO)).await.unwrap();
    assert_eq!(store.paths("data").await.len(), 1);
    assert_eq!(table.verify_deep().await.unwrap().erasures[0].segments_reclaimed, 2);
}

#[tokio::test]
async fn a_bound_in_an_event_of_format_1_is_reported() {
    let copy = tempfile::tempdir().unwrap();
    copy_into(&Golden(1).folder().join("guarded"), copy.path());
    let key = std::fs::read_to_string(Golden(1).folder().join("tests.key")).unwrap();
    let guarded = AppendableTable::builder(copy.path()).sign_key(key.parse().unwrap());
    let all = guarded.open().await.unwrap().erase("true", EraseOptions::new()).await;
    refused(all, ErrorKind::BadInput, "wasn't declared personal");

    let copy = tempfile::tempdir().unwrap();
    copy_into(&Golden(1).folder().join("types"), copy.path());
    let table = new_table(copy.path()).await;
    let highest = || table.erase("c4 > 0", EraseOptions::new().columns(["c4"]));
    for _ in 0..2 {
        let words = "event 0 is of format 1, and holds a value of the column \"c4\" as a bound";
        refused(highest().await, ErrorKind::Other, words);
    }
    assert_eq!(sql(&table, "SELECT count(c4) FROM t").await.unwrap(), ["101"]);
    let erasure = table.verify_deep().await.unwrap().erasures.remove(0);
    assert!(erasure.proven_columns.is_empty() && erasure.vouched_columns.len() > 50);
}
