//! Events and packs.

use std::time::Duration;

use ledgerlake::arrow::datatypes::DataType;
use ledgerlake::{CompactOptions, ErrorKind, ExpireOptions, Location, Point, Rows, SchemaChange};

use crate::{Objects, sealed, segment};

/// The input is the bodies of a ledger's events, one on each line.
pub async fn events(input: &[u8]) {
    let objects = Objects::with_events(sealed(&String::from_utf8_lossy(input))).await;
    let verified = objects.table().verify().await;
    let table = match objects.table().open().await {
        Ok(table) => table,
        Err(error) => {
            use ErrorKind::{Integrity, NewerFormat, NoSuchTable};
            assert!(matches!(error.kind(), Integrity | NewerFormat | NoSuchTable), "{error}");
            return assert!(verified.is_err());
        }
    };
    table.snapshots().await.unwrap();
    for event in table.log().await.unwrap() {
        table.schema(event.event).await.unwrap();
        assert_eq!(
            table.schema(event.time).await.unwrap(),
            table.schema(event.event).await.unwrap()
        );
    }
    table.expire(ExpireOptions::older_than(Duration::ZERO).dry_run(true)).await.unwrap();
    let _ = table.plan(Point::Latest, "n > 1 AND s < 'b' AND f = 0.5").await;
    let _ = table.provider().map(|provider| provider.statistics());
    let _ = table.changes(ledgerlake::Cursor::default(), None).await;
    let copy = Location::memory();
    if objects.table().salvage(&copy).await.is_ok() {
        ledgerlake::AppendableTable::builder(copy).verify().await.unwrap();
    }
}

/// A ledger with every operation, and its first few events.
pub async fn event_seeds() -> Vec<Vec<u8>> {
    let objects = Objects::default();
    let table = objects.table().author("a").metadata("k", "v").open_or_new().await.unwrap();
    table.append(segment::rows(2)).await.unwrap();
    table.append(Rows::from(segment::rows(1)).idempotency_key("k")).await.unwrap();
    table.compact(CompactOptions::new().sort_by("n").reclaim(true)).await.unwrap();
    table.create_tag("t", 2).await.unwrap();
    table.create_branch("b", 2).await.unwrap();
    let changes = [SchemaChange::widen("n", DataType::Decimal128(30, 2)), SchemaChange::drop("l")];
    table.on_branch("b").alter(changes).await.unwrap();
    table.publish("b").await.unwrap();
    table.delete_branch("b").await.unwrap();
    table.rollback(2).await.unwrap();
    table.delete_tag("t").await.unwrap();
    let append = table.append(segment::rows(2)).await.unwrap().event;
    table.compact(CompactOptions::new()).await.unwrap();
    table.revert(append).await.unwrap();
    table.replace_where("true", segment::rows(1)).await.unwrap();
    table.retain_at_least(Duration::from_secs(1)).await.unwrap();
    let (mut lines, mut seeds) = (String::new(), Vec::new());
    for number in 0..table.log().await.unwrap().len() {
        let mut body = objects.body(number).await;
        if number > 0 {
            body["prev"] = "@".into();
        }
        lines += &format!("{body}\n");
        seeds.push(lines.clone().into());
    }
    seeds
}

/// 26 events, the same in every run.
fn bodies() -> String {
    let first = r#"null,"settings":{"bounds":{"first":1}},"schema":[{"id":1,"name":"n","type":"int8","nullable":true}]"#;
    let body = |event: usize| {
        let (id, prev) = ("0".repeat(32), if event == 0 { first } else { r#""@""# });
        format!(
            r#"{{"format":1,"table":"{id}","event":{event},"prev":{prev},"commit":"{id}","time":"2026-03-01T00:00:{event:02}.000000Z","operation":"append","branch":"main"}}"#
        )
    };
    (0..26).map(|event| body(event) + "\n").collect()
}

/// The input is a pack, or after an `S` the bodies to seal for one. No pack may change the log.
pub async fn packs(input: &[u8]) {
    let objects = Objects::with_events(sealed(&bodies())).await;
    let expected = objects.table().open().await.unwrap().log().await.unwrap();
    let pack = match input.strip_prefix(b"S") {
        Some(bodies) => sealed(&String::from_utf8_lossy(bodies)).concat().into(),
        None => input.to_vec(),
    };
    let is_true = pack == true_pack();
    objects.put("_packs/000000000000-000000000024.jsonl", pack).await;
    assert_eq!(objects.table().open().await.unwrap().log().await.unwrap(), expected);
    match objects.table().verify().await {
        Ok(_) => assert!(is_true),
        Err(error) => assert!(!is_true && error.kind() == ErrorKind::Integrity, "{error}"),
    }
}

fn true_pack() -> Vec<u8> {
    sealed(&bodies())[..25].concat().into()
}

pub fn pack_seeds() -> Vec<Vec<u8>> {
    let packed: String = bodies().split_inclusive('\n').take(25).collect();
    vec![true_pack(), format!("S{packed}").into()]
}
