//! What is too large to write is also refused on reading, and what is allowed comes back.

use ledgerlake::arrow::datatypes::{DataType, Field, Schema};
use ledgerlake::{AppendableTable, ErrorKind, Location, Rows};
use serde_json::{Value, json};

use crate::support::ledger::{action, body_text, event_path, forge, sealed};
use crate::support::spy::Spy;
use crate::support::{new_table, refused, table_of, trades};

fn keys(count: usize) -> Value {
    (0..count).map(|key| (key.to_string(), Value::from(""))).collect()
}

#[tokio::test]
async fn notes_and_names_are_written_up_to_their_limits_and_no_further() {
    let store = Spy::new();
    let table = table_of(store.location(), 1).await;
    for over in [0, 1] {
        let text = |limit: usize| "x".repeat(limit + over);
        let keyed = (0..1_000 + over)
            .fold(table.clone(), |table, key| table.with_metadata(key.to_string(), ""));
        let column = Schema::new(vec![Field::new(text(4_096), DataType::Int8, true)]);
        let outcomes = [
            (
                table.with_author(text(1_024)).append(trades(0..1)).await.map(drop),
                "the author has 1025 bytes",
            ),
            (
                table.with_message(text(1 << 20)).append(trades(0..1)).await.map(drop),
                "the limit is 1048576",
            ),
            (
                table.with_metadata("", text(1 << 20)).create_tag("t", 0).await.map(drop),
                "the metadata has",
            ),
            (keyed.append(trades(0..1)).await.map(drop), "1001 keys"),
            (
                table.append(Rows::from(trades(0..1)).idempotency_key(text(1_024))).await.map(drop),
                "key has 1025",
            ),
            (table.create_branch(&text(255), 0).await.map(drop), "1 to 255 bytes"),
            (
                AppendableTable::create(Location::memory(), &column).await.map(drop),
                "limit of 4096 bytes",
            ),
        ];
        for (outcome, words) in outcomes {
            match over {
                0 => outcome.unwrap(),
                _ => drop(refused(outcome, ErrorKind::BadInput, words)),
            }
        }
    }
    assert_eq!(new_table(store.location()).await.log().await.unwrap(), table.log().await.unwrap());
    assert_eq!(store.paths("data").await.len(), 5);
}

#[tokio::test]
async fn an_event_too_large_to_read_is_not_written() {
    let metadata = [(String::new(), "x".repeat(64 << 20))].into();
    let schema = Schema::new(vec![Field::new("a", DataType::Int8, true).with_metadata(metadata)]);
    refused(
        AppendableTable::create(Location::memory(), &schema).await,
        ErrorKind::BadInput,
        "the limit is 67108864",
    );
}

#[tokio::test]
async fn a_sealed_event_past_a_limit_is_refused_in_a_few_words() {
    let store = Spy::new();
    table_of(store.location(), 1).await;
    let (original, text) = (store.read(&event_path(0)).await, body_text(&store, 0).await);
    let long = || Value::from("x".repeat(2 << 20));
    let column =
        |id: usize| json!({"id": id, "name": id.to_string(), "type": "int8", "nullable": true});
    let annotated = |id| {
        let mut column = column(id);
        column["metadata"] = keys(1_000);
        column
    };
    let nested = (2..35).fold(column(1), |inner, id| {
        json!({"id": id, "name": "s", "type": "struct", "nullable": true, "children": [inner]})
    });
    let mut wide_tail = action(&mut serde_json::from_str(&text).unwrap(), "add").take();
    wide_tail[0]["size"] = (1_u64 << 40).into();
    for (field, value, words) in [
        ("message", long(), "the limit is 1048576"),
        ("author", long(), "the limit is 1024"),
        ("operation", long(), "unknown variant"),
        ("metadata", keys(1_001), "1000"),
        ("unknown", keys(1_001), "limit of 1000 keys"),
        ("writer_features", vec!["f"; 65].into(), "64"),
        ("reader_features", vec![""; 400_000].into(), "limit of 64 items"),
        ("set_schema", (1..=100_001).map(column).collect(), "limit of 100000 columns"),
        ("set_schema", (1..=202).map(annotated).collect(), "limit of 200000 keys"),
        ("set_schema", json!([nested]), "more than 32 levels deep"),
        (
            "set_schema",
            json!([{"id": 1, "name": long(), "type": "int8", "nullable": true}]),
            "limit of 4096 bytes",
        ),
        (
            "replace",
            json!({"entries": vec![json!({"remove": [], "add": []}); 100_001]}),
            "limit of 100000 items",
        ),
        ("add", wide_tail, "a tail past the limit"),
    ] {
        forge(&store, 0, |body| match field {
            "set_schema" | "replace" | "add" => *action(body, field) = value,
            _ => body[field] = value,
        })
        .await;
        let error =
            refused(AppendableTable::open(store.location()).await, ErrorKind::Integrity, words);
        assert!(error.to_string().len() < 500, "{field}");
        store.write(&event_path(0), original.clone()).await;
    }
    let deep = text.replacen('{', &format!("{{\"x\":{},", "[".repeat(100_000)), 1);
    for (stored, words) in
        [(sealed(&deep), "recursion limit"), (" ".repeat((64 << 20) + 1), "the limit is 67108864")]
    {
        store.write(&event_path(0), stored).await;
        refused(AppendableTable::open(store.location()).await, ErrorKind::Integrity, words);
    }
}

#[tokio::test]
async fn a_table_grows_to_five_thousand_columns_and_no_further() {
    let column = |n: usize| Field::new(format!("c{n}"), DataType::Int8, true);
    let create = async |columns: usize| {
        let schema = Schema::new(Vec::from_iter((0..columns).map(column)));
        AppendableTable::builder(Location::memory()).create(&schema).await
    };
    refused(create(5_001).await, ErrorKind::BadInput, "5001 columns");
    let table = create(5_000).await.unwrap();
    let more = ledgerlake::SchemaChange::add("more", DataType::Int8);
    refused(table.alter([more]).await, ErrorKind::BadInput, "the limit is 5000");
}
