//! Reads and forges events by `docs/format.md`, without the library.

use bytes::Bytes;
use parquet::file::metadata::{
    FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataReader, ParquetMetaDataWriter,
};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::spy::Spy;

/// The first line of a copy of the newest events.
pub const FROM_EVENT_0: &str = "{\"first\":0}\n";

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub fn event_path(number: u64) -> String {
    format!("_ledger/{:09}/{number:012}.json", number / 1000)
}

pub fn sealed(body: &str) -> String {
    let line = format!("{body}\n");
    format!("{line}{{\"sha256\":\"{}\"}}\n", sha256(line.as_bytes()))
}

pub async fn body_text(store: &Spy, number: u64) -> String {
    let stored = String::from_utf8(store.read(&event_path(number)).await).unwrap();
    stored.lines().next().unwrap().to_owned()
}

pub async fn body(store: &Spy, number: u64) -> Value {
    serde_json::from_str(&body_text(store, number).await).unwrap()
}

/// What the event's action of this name holds. One is added if there is none.
pub fn action<'a>(body: &'a mut Value, name: &str) -> &'a mut Value {
    let actions = body["actions"].as_array_mut().unwrap();
    let at = actions.iter().position(|action| action.get(name).is_some()).unwrap_or_else(|| {
        actions.push(json!({}));
        actions.len() - 1
    });
    &mut actions[at][name]
}

/// The record of the first segment that an append adds.
pub fn first_added(body: &mut Value) -> &mut Value {
    &mut action(body, "add")[0]
}

/// RFC 6962's, over the hashes of events.
pub fn merkle_root(hashes: &[String]) -> Option<String> {
    let (prefix, parts) = match hashes.len() {
        0 => return None,
        1 => ("00", hashes[0].clone()),
        size => {
            let (left, right) = hashes.split_at(size.next_power_of_two() / 2);
            ("01", merkle_root(left)? + &merkle_root(right)?)
        }
    };
    Some(sha256(&hex::decode(format!("{prefix}{parts}")).unwrap()))
}

/// A value of ours in a segment's footer.
pub fn in_footer(file: &[u8], key: &str) -> String {
    let footer =
        ParquetMetaDataReader::new().parse_and_finish(&Bytes::copy_from_slice(file)).unwrap();
    let mut pairs = footer.file_metadata().key_value_metadata().unwrap().iter();
    pairs.find(|pair| pair.key == key).unwrap().value.clone().unwrap()
}

/// The salt and the bounds of the first segment that an append added.
pub async fn bounds(store: &Spy, number: u64) -> Value {
    let file = store.read(&segment_path(store, number).await).await;
    serde_json::from_str(&in_footer(&file, "ledgerlake.bounds")).unwrap()
}

/// Gives that segment, which must be small, other bounds, as a dishonest writer could have.
pub async fn forge_bounds(store: &Spy, number: u64, bounds: &Value) {
    let (path, text) = (segment_path(store, number).await, bounds.to_string());
    let mut file = store.read(&path).await;
    let footer = ParquetMetaDataReader::new().parse_and_finish(&Bytes::from(file.clone())).unwrap();
    let pairs = [
        ("ledgerlake.bounds", text.clone()),
        ("ledgerlake.seed", in_footer(&file, "ledgerlake.seed")),
    ];
    let (old, pairs) =
        (footer.file_metadata(), pairs.map(|(key, value)| KeyValue::new(key.into(), value)));
    let orders = old.column_orders().cloned();
    let new = FileMetaData::new(
        old.version(),
        old.num_rows(),
        None,
        Some(pairs.into()),
        old.schema_descr_ptr(),
        orders,
    );
    let footer = ParquetMetaData::new(new, footer.row_groups().to_vec());
    ParquetMetaDataWriter::new(&mut file, &footer).finish().unwrap();
    forge(store, number, |body| {
        let record = first_added(body);
        (record["sha256"], record["tail_sha256"]) = (sha256(&file).into(), sha256(&file).into());
        (record["size"], record["bounds_sha256"]) =
            (file.len().into(), sha256(text.as_bytes()).into());
    })
    .await;
    store.write(&path, file).await;
}

/// Changes an event, and gives it a correct seal again.
pub async fn forge(store: &Spy, number: u64, change: impl FnOnce(&mut Value)) {
    let mut body = body(store, number).await;
    change(&mut body);
    store.write(&event_path(number), sealed(&body.to_string())).await;
}

/// The path of the first segment that an append added.
pub async fn segment_path(store: &Spy, number: u64) -> String {
    format!("data/{}.parquet", first_added(&mut body(store, number).await)["id"].as_str().unwrap())
}

/// Changes an event, and recomputes every hash from there on. The seals lose any signature.
pub async fn rewrite(store: &Spy, first: u64, change: impl Fn(u64, &mut Value)) {
    let mut hashes: Vec<String> = Vec::new();
    for number in 0..store.paths("_ledger").await.len() as u64 {
        if number >= first {
            forge(store, number, |body| {
                (body["prev"], body["tree"]) = (json!(hashes.last()), json!(merkle_root(&hashes)));
                change(number, body);
            })
            .await;
        }
        hashes.push(sha256((body_text(store, number).await + "\n").as_bytes()));
    }
}

/// Every object of a table, by path.
pub async fn contents(store: &Spy) -> Vec<(String, Vec<u8>)> {
    let mut all = Vec::new();
    for prefix in ["_ledger", "_packs", "_bounds", "_checkpoints", "data"] {
        for path in store.paths(prefix).await {
            all.push((path.clone(), store.read(&path).await));
        }
    }
    all
}
