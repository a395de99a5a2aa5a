//! Reads and forges events by `docs/format.md`, without the library.

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::spy::Spy;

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

/// Changes an event, and gives it a correct seal again.
pub async fn forge(store: &Spy, number: u64, change: impl FnOnce(&mut Value)) {
    let mut body = body(store, number).await;
    change(&mut body);
    store.write(&event_path(number), sealed(&body.to_string())).await;
}

/// The path of the first segment that an append added.
pub async fn segment_path(store: &Spy, number: u64) -> String {
    format!("data/{}.parquet", body(store, number).await["add"][0]["id"].as_str().unwrap())
}

/// Changes an event, and recomputes every hash from there on. The seals lose any signature.
pub async fn rewrite(store: &Spy, first: u64, change: impl Fn(u64, &mut Value)) {
    for number in first..store.paths("_ledger").await.len() as u64 {
        let prev = match number.checked_sub(1) {
            Some(before) => Some(sha256((body_text(store, before).await + "\n").as_bytes())),
            None => None,
        };
        forge(store, number, |body| {
            body["prev"] = prev.into();
            change(number, body);
        })
        .await;
    }
}

/// Every object of a table, by path.
pub async fn contents(store: &Spy) -> Vec<(String, Vec<u8>)> {
    let mut all = Vec::new();
    for prefix in ["_ledger", "_packs", "data"] {
        for path in store.paths(prefix).await {
            all.push((path.clone(), store.read(&path).await));
        }
    }
    all
}
