//! The stored bytes are as `docs/format.md` says, and events that aren't are refused.

use std::sync::Arc;

use bytes::Bytes;
use ledgerlake::arrow::datatypes::{DataType, TimeUnit};
use ledgerlake::{AppendableTable, CompactOptions, ErrorKind, SchemaChange};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::{Value, json};

use crate::support::ledger::{
    action, body, body_text, bounds, event_path, first_added, forge, in_footer, merkle_root,
    sealed, sha256,
};
use crate::support::spy::Spy;
use crate::support::{ids, lines, new_table, noisy_trades, refused, table_of, trades, up_to};

#[tokio::test]
async fn a_second_reader_can_follow_the_chain_and_check_every_block() {
    let store = Spy::new();
    let table = table_of(store.location(), 1).await;
    table.append(noisy_trades()).await.unwrap();
    let (mut hashes, mut rows) = (Vec::new(), Vec::new());
    for number in 0..2 {
        let (text, mut event) = (body_text(&store, number).await, body(&store, number).await);
        assert_eq!(store.read(&event_path(number)).await, sealed(&text).as_bytes());
        assert_eq!(
            (&event["format"], &event["event"], &event["prev"]),
            (&json!(2), &json!(number), &json!(hashes.last()))
        );
        assert_eq!(event["tree"], json!(merkle_root(&hashes)));
        hashes.push(sha256(format!("{text}\n").as_bytes()));

        let segment = &*first_added(&mut event);
        let file = store.read(&format!("data/{}.parquet", segment["id"].as_str().unwrap())).await;
        let (blocks, tail) = file.split_at(segment["tail_offset"].as_u64().unwrap() as usize);
        assert_eq!(
            (&segment["sha256"], &segment["tail_sha256"]),
            (&json!(sha256(&file)), &json!(sha256(tail)))
        );
        assert_eq!(blocks.is_empty(), number == 0);
        let blocks = blocks.chunks(segment["block_size"].as_u64().unwrap() as usize);
        let digests: String = blocks.map(|block| blake3::hash(block).to_string()).collect();
        assert!(hex::encode(tail).starts_with(&digests));

        assert_eq!(
            segment["bounds_sha256"],
            sha256(in_footer(&file, "ledgerlake.bounds").as_bytes())
        );

        let reader = ParquetRecordBatchReaderBuilder::try_new(Bytes::from(file.clone())).unwrap();
        let field_ids = reader
            .parquet_schema()
            .columns()
            .iter()
            .map(|leaf| leaf.self_type().get_basic_info().id());
        assert_eq!(field_ids.collect::<Vec<_>>(), [1, 2, 3]);
        rows.extend(reader.build().unwrap().map(Result::unwrap));
    }
    assert_eq!(lines(&rows), lines(&[trades(0..3), noisy_trades()]));
    let first = body(&store, 0).await;
    assert_eq!(
        first["actions"][1]["set_schema"][1],
        json!({"id": 2, "name": "sym", "type": "utf8", "nullable": true})
    );
    assert_eq!(
        bounds(&store, 0).await["bounds"][2],
        json!({"id": 3, "nulls": 0, "min": "0", "max": "20"})
    );
    assert_eq!(first["actions"][0], json!({"create": {"bounds": {"first": 32}}}));
}

/// Events 0 and 1 append, and event 2 compacts.
async fn three_events() -> Arc<Spy> {
    let store = Spy::new();
    table_of(store.location(), 2).await.compact(CompactOptions::new()).await.unwrap();
    store
}

#[tokio::test]
async fn unknown_fields_are_ignored_but_unknown_formats_and_features_ask_for_an_upgrade() {
    let store = three_events().await;
    forge(&store, 2, |body| body["later"] = json!({"x": [1]})).await;
    assert_eq!(ids(&new_table(store.location()).await, 2).await.unwrap(), up_to(6));
    forge(&store, 2, |body| {
        (body["reader_features"], body["operation"]) = (json!(["warp"]), json!("warp"))
    })
    .await;
    refused(
        AppendableTable::open(store.location()).await,
        ErrorKind::NewerFormat,
        "event 2 uses the feature \"warp\"; upgrade",
    );
    store.write(&event_path(2), sealed(r#"{"format":3}"#)).await;
    refused(
        AppendableTable::open(store.location()).await,
        ErrorKind::NewerFormat,
        "event 2 uses format 3; upgrade",
    );
    refused(
        AppendableTable::builder(store.location()).verify().await,
        ErrorKind::NewerFormat,
        "upgrade",
    );
}

#[tokio::test]
async fn a_zone_that_this_build_lacks_keeps_no_table_from_opening() {
    let store = Spy::new();
    let table = table_of(store.location(), 1).await;
    let zoned = DataType::Timestamp(TimeUnit::Second, Some("Europe/Oslo".into()));
    table.alter([SchemaChange::add("at", zoned)]).await.unwrap();
    let renamed = body_text(&store, 1).await.replace("Europe/Oslo", "Mars/Olympus");
    store.write(&event_path(1), sealed(&renamed)).await;
    let table = AppendableTable::open(store.location()).await.unwrap();
    assert_eq!(ids(&table, 1).await.unwrap(), up_to(3));
    table.verify_deep().await.unwrap();
}

#[tokio::test]
async fn a_repeated_key_or_another_spelling_of_the_seal_is_refused() {
    let store = three_events().await;
    let text = body_text(&store, 2).await;
    let stored = sealed(&text);
    let (line, seal) = stored.split_at(text.len() + 1);
    for (changed, words) in [
        (
            sealed(&text.replacen('{', r#"{"x":{"a":1,"\u0061":2},"#, 1)),
            "the key \"a\" is repeated",
        ),
        (sealed(&text.replacen('{', r#"{"event":2,"#, 1)), "the key \"event\" is repeated"),
        (format!("{line}{}", seal.replace(':', ": ")), "broken seal"),
        (format!("{line}{}", seal.replace('}', r#","x":1}"#)), "broken seal"),
        (format!("{line}{}", seal.to_uppercase().replace("SHA", "sha")), "broken seal"),
        (stored.replace('\n', "\r\n"), "doesn't match its seal"),
    ] {
        store.write(&event_path(2), changed).await;
        refused(AppendableTable::open(store.location()).await, ErrorKind::Integrity, words);
    }
}

#[tokio::test]
async fn verify_refuses_a_record_that_contradicts_its_file() {
    for (field, value, words) in [
        ("rows", json!(7), "has 3 rows, but 7 are on record"),
        ("tail_sha256", json!("0".repeat(64)), "has changed"),
    ] {
        let store = Spy::new();
        table_of(store.location(), 1).await;
        forge(&store, 0, |body| first_added(body)[field] = value).await;
        refused(
            AppendableTable::builder(store.location()).verify().await,
            ErrorKind::Integrity,
            words,
        );
    }
}

#[tokio::test]
async fn replay_keeps_the_rules_for_names_and_columns() {
    let store = Spy::new();
    let table = table_of(store.location(), 2).await;
    table.compact(CompactOptions::new().reclaim(true)).await.unwrap();
    table.alter([SchemaChange::drop("qty")]).await.unwrap();
    table.alter([SchemaChange::add("qty", DataType::Int64)]).await.unwrap();
    let original = store.read(&event_path(5)).await;
    let schema = action(&mut body(&store, 5).await, "set_schema").take();
    let with = |position: usize, field: &str, value: Value| {
        let mut schema = schema.clone();
        schema[position][field] = value;
        json!({"set_schema": schema})
    };
    for (instead, words) in [
        (with(2, "id", json!(3)), "takes an id that was used before"),
        (with(2, "nullable", json!(false)), "must be nullable"),
        (with(0, "type", json!("int32")), "doesn't hold every value"),
        (json!({"rollback": {"target": 0}}), "has lost files"),
        (json!({"rollback": {"target": 3}}), "event 3 made no snapshot"),
        (json!({"rollback": {"target": 9}}), "event 9 made no snapshot"),
        (json!({"create_tag": {"target": 2, "name": "\n"}}), "no control characters"),
        (json!({"delete_tag": {"name": "x"}}), "doesn't exist"),
        (json!({"delete_branch": {}}), "main can't be deleted"),
        (json!({"publish": {"name": "main", "target": 4}}), "no branch that can be published"),
        (json!({"warp": {}}), "unknown variant"),
    ] {
        forge(&store, 5, |body| body["actions"] = json!([instead])).await;
        refused(AppendableTable::open(store.location()).await, ErrorKind::Integrity, words);
        store.write(&event_path(5), original.clone()).await;
    }
}

#[tokio::test]
async fn a_soundly_sealed_event_that_breaks_a_rule_is_refused() {
    let store = three_events().await;
    let (original, first) = (store.read(&event_path(2)).await, body(&store, 0).await);
    let old = &first["actions"][2]["add"][0]["id"];
    for (pointer, value, words) in [
        ("/table", json!("0".repeat(32)), "belongs to another table"),
        ("/time", first["time"].clone(), "isn't later than"),
        ("/prev", Value::Null, "doesn't link"),
        ("/branch", json!("other"), "\"other\" doesn't exist"),
        ("/tree", json!("0".repeat(64)), "Merkle root"),
        ("/actions", json!([]), "no actions"),
        ("/actions", first["actions"].clone(), "event 0, and no other"),
        ("/actions/0/replace/entries/0/add/0/bounds_sha256", Value::Null, "lacks a field"),
        ("/actions/0/replace/entries/0/remove", json!([old, old]), "twice"),
        ("/actions/0/replace/entries/0/remove", json!([old]), "compacts 3 rows into 6"),
        ("/actions/0/replace/entries/0/remove/0", json!("0".repeat(32)), "doesn't hold"),
        ("/actions/0/replace/entries/0/add/0/id", old.clone(), "a second time"),
        (
            "/actions/0/replace/entries/0/add/0/id",
            json!("../../../../../../../../etc/hosts"),
            "32 lower-case hex digits",
        ),
        ("/actions/0/replace/entries/0/add/0/size", json!(u64::MAX), "impossible size"),
        ("/actions/0/replace/entries/0/add/0/block_size", json!(0), "impossible block size"),
        ("/actions/0/replace/entries/0/add/0/tail_offset", json!(1 << 30), "tail too short"),
    ] {
        forge(&store, 2, |body| *body.pointer_mut(pointer).unwrap() = value).await;
        refused(AppendableTable::open(store.location()).await, ErrorKind::Integrity, words);
        store.write(&event_path(2), original.clone()).await;
    }
    let live = first_added(&mut body(&store, 1).await)["id"].take();
    forge(&store, 2, |body| body["actions"] = json!([{"reclaim": {"segments": [live]}}])).await;
    refused(AppendableTable::open(store.location()).await, ErrorKind::Integrity, "still in use");
}
