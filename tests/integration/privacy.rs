//! Once rows are deleted and expired, nothing under the table tells of their values.

use std::fs;
use std::path::Path;
use std::time::Duration;

use ledgerlake::arrow::array::{Date32Array, Int64Array, RecordBatch, StringArray};
use ledgerlake::{
    AppendableTable, CompactOptions, ErrorKind, ExpireOptions, ImportOptions, Point, Rows,
    SchemaChange, Verify,
};

use crate::golden::{Golden, copy_into};
use crate::support::ledger::{contents, event_path, sha256};
use crate::support::spy::Spy;
use crate::support::{batch, new_table, open, query, refused, session};

const EMAIL: &str = "zebulon@example.org";
const NUMBER: i64 = 918_273_645_546_372_819;
/// 2031-07-19.
const DAY: i32 = 22_479;

fn person(email: &str, number: i64, day: i32) -> RecordBatch {
    batch([
        ("email", std::sync::Arc::new(StringArray::from(vec![email]))),
        ("number", std::sync::Arc::new(Int64Array::from(vec![number]))),
        ("born", std::sync::Arc::new(Date32Array::from(vec![day]))),
    ])
}

fn planted() -> RecordBatch {
    person(EMAIL, NUMBER, DAY)
}

async fn add_others(table: &AppendableTable, count: i64) {
    for number in 0..count {
        table.append(person("ann@example.org", number, 1)).await.unwrap();
    }
}

/// The planted values as Parquet, bounds and paths have them, and `more`. Hex counts for each.
fn traces(more: &[String]) -> Vec<Vec<u8>> {
    let texts = [EMAIL.to_owned(), NUMBER.to_string(), format!("\"{DAY}\""), "2031-07-19".into()];
    let mut all: Vec<_> = texts.iter().chain(more).map(|text| text.clone().into_bytes()).collect();
    all.push(NUMBER.to_le_bytes().into());
    all.extend(more.iter().filter_map(|digest| hex::decode(digest).ok()));
    all.extend(all.clone().into_iter().map(|bytes| hex::encode(bytes).into_bytes()));
    all
}

/// The folders that have a file with any of the traces.
pub fn found(files: &[(String, Vec<u8>)], traces: &[Vec<u8>]) -> Vec<String> {
    let has = |bytes: &[u8]| traces.iter().any(|it| bytes.windows(it.len()).any(|at| at == it));
    let files = files.iter().filter(|(path, bytes)| has(bytes) || has(path.as_bytes()));
    let mut folders: Vec<_> = files.map(|it| it.0.split('/').next().unwrap().to_owned()).collect();
    folders.dedup();
    folders
}

pub fn files_in(root: &Path, folder: &Path) -> Vec<(String, Vec<u8>)> {
    let read = |path: std::path::PathBuf| match path.is_dir() {
        true => files_in(root, &path),
        false => {
            let name = path.strip_prefix(root).unwrap().to_str().unwrap();
            vec![(name.to_owned(), fs::read(&path).unwrap())]
        }
    };
    fs::read_dir(folder).unwrap().flat_map(|entry| read(entry.unwrap().path())).collect()
}

async fn expire(table: &AppendableTable) {
    table.expire(ExpireOptions::older_than(Duration::ZERO)).await.unwrap();
}

#[tokio::test]
async fn a_deleted_row_leaves_no_value_and_no_digest_of_its_inputs() {
    let (store, scratch) = (Spy::new(), tempfile::tempdir().unwrap());
    let table = new_table(store.location()).await;
    table.append(Rows::from(planted()).idempotency_key("rows")).await.unwrap();
    let (folder, text) =
        (format!("parts/email={EMAIL}"), format!("number,born\n{NUMBER},2031-07-19\n"));
    fs::create_dir_all(scratch.path().join(&folder)).unwrap();
    fs::write(scratch.path().join(folder).join("a.csv"), &text).unwrap();
    let keyed = ImportOptions::new().idempotency_key("file");
    table.append_files([scratch.path().join("parts")], keyed).await.unwrap();
    add_others(&table, 25).await;
    table.compact(CompactOptions::new()).await.unwrap();
    let (sql, delete) = (session(&table), format!("DELETE FROM t WHERE email = '{EMAIL}'"));
    query(&sql, "SET ledgerlake.idempotency_key = 'statement'").await.unwrap();
    assert_eq!(query(&sql, &delete).await.unwrap(), ["2"]);
    add_others(&table, 25).await;

    let digest = sha256(text.as_bytes());
    let input = async || new_table(store.location()).await.log().await.unwrap()[1].inputs.remove(0);
    let before = input().await;
    assert_eq!(
        (&*before.name, before.sha256.unwrap().to_string()),
        ("parts/email=*/a.csv", digest.clone())
    );
    let traces = traces(&[digest, sha256(delete.as_bytes())]);
    assert_eq!(found(&contents(&store).await, &traces), ["_bounds", "data"]);

    expire(&new_table(store.location()).await).await;
    assert_eq!(found(&contents(&store).await, &traces), [""; 0]);
    assert_eq!(input().await.sha256, None);
    assert_eq!(query(&sql, &delete).await.unwrap(), ["2"], "it is still a repeat");
    table.verify_deep().await.unwrap();
}

#[tokio::test]
async fn a_checkpoint_that_listed_a_deleted_row_tells_nothing_of_it() {
    let store = Spy::in_memory();
    let table = new_table(store.location()).await;
    table.append(planted()).await.unwrap();
    add_others(&table, 40).await;
    while table.head() < Some(1_000) {
        table.append(planted().slice(0, 0)).await.unwrap();
    }
    assert_eq!(found(&contents(&store).await, &traces(&[])), ["_bounds", "data"]);
    let table = open(store.location(), Verify::OnRead).await.unwrap();
    table.delete(format!("email = '{EMAIL}'")).await.unwrap();
    expire(&table).await;
    // A writer that knows only the newest window mends the copies without those bounds.
    store.remove("_bounds/000000000000-000000000999.jsonl").await;
    let table = open(store.location(), Verify::OnRead).await.unwrap();
    add_others(&table, 25).await;
    assert_eq!(store.paths("_bounds").await.len(), 2);
    assert_eq!(found(&contents(&store).await, &traces(&[])), [""; 0]);
}

#[tokio::test]
async fn a_key_whose_digest_is_gone_still_refuses_input_of_another_length() {
    let store = Spy::new();
    let keyed = |email| Rows::from(person(email, 1, 1)).idempotency_key("day 1");
    let table = new_table(store.location()).await;
    table.append(keyed("ann@example.org")).await.unwrap();
    let path = store.paths("data").await.remove(0);
    let file = store.read(&path).await;
    store.remove(&path).await;
    let unreadable = new_table(store.location()).await.append(keyed("bob@example.org")).await;
    refused(unreadable, ErrorKind::Integrity, "is missing");

    store.write(&path, file).await;
    add_others(&table, 1).await;
    table.compact(CompactOptions::new().reclaim(true)).await.unwrap();
    assert!(table.append(keyed("ann@example.org")).await.unwrap().repeat.is_some());
    refused(table.append(keyed(EMAIL)).await, ErrorKind::Conflict, "for other input");
    let sql = session(&table);
    query(&sql, "SET ledgerlake.idempotency_key = 'day 1'").await.unwrap();
    refused(query(&sql, "DELETE FROM t").await, ErrorKind::Conflict, "for other input");
}

#[tokio::test]
async fn a_statement_on_a_segment_of_format_1_leaves_no_digest() {
    let copy = tempfile::tempdir().unwrap();
    copy_into(&Golden(1).folder().join("types"), copy.path());
    let sql = session(&new_table(copy.path()).await);
    query(&sql, "SET ledgerlake.idempotency_key = 'erase'").await.unwrap();
    for _ in 0..2 {
        assert_eq!(query(&sql, "DELETE FROM t").await.unwrap(), ["303"]);
    }
    let event = fs::read_to_string(copy.path().join(event_path(2))).unwrap();
    assert!(event.contains(r#""idempotency":{"key":"erase","input_bytes":13}"#), "{event}");
}

#[tokio::test]
async fn equal_rows_give_no_equal_digests() {
    let mut ledgers = Vec::new();
    for store in [Spy::new(), Spy::new()] {
        let rows = Rows::from(planted()).idempotency_key("rows");
        new_table(store.location()).await.append(rows).await.unwrap();
        let event = crate::support::ledger::body_text(&store, 0).await;
        let digests = event.split('"').filter(|word| word.len() == 64).map(str::to_owned);
        ledgers.push(Vec::from_iter(digests));
    }
    assert_eq!(ledgers[0].len(), 5);
    assert!(ledgers[0].iter().all(|digest| !ledgers[1].contains(digest)));
}

#[tokio::test]
async fn a_slow_writer_does_not_copy_reclaimed_bounds_back() {
    let store = Spy::new();
    let table = new_table(store.location()).await;
    table.append(planted()).await.unwrap();
    add_others(&table, 23).await;
    let forget = async {
        let other = new_table(store.location()).await;
        other.delete("born > '2000-01-01'").await.unwrap();
        expire(&other).await;
    };
    store.race("put _bounds", add_others(&table, 1), forget).await;
    assert_eq!(store.paths("_bounds").await.len(), 1);
    assert_eq!(found(&contents(&store).await, &traces(&[])), [""; 0]);
}

#[tokio::test]
async fn a_dropped_column_goes_with_the_next_compaction_and_expiry() {
    let store = Spy::new();
    let table = new_table(store.location()).await;
    table.append(person(EMAIL, 1, 1)).await.unwrap();
    table.alter([SchemaChange::drop("email")]).await.unwrap();
    assert!(table.compact(CompactOptions::new()).await.unwrap().event.is_some());
    assert!(table.compact(CompactOptions::new()).await.unwrap().event.is_none());
    expire(&table).await;
    assert_eq!(found(&contents(&store).await, &traces(&[])), [""; 0]);
}

#[tokio::test]
async fn an_export_tells_nothing_of_other_points() {
    let (table, scratch) = (new_table(Spy::new().location()).await, tempfile::tempdir().unwrap());
    table.append(planted()).await.unwrap();
    add_others(&table, 25).await;
    table.revert(0).await.unwrap();
    for (point, name, expected) in [(Point::Latest, "now", false), (0.into(), "then", true)] {
        let folder = scratch.path().join(name);
        table.export(point, &table.anchor().unwrap(), &folder).await.unwrap();
        assert_eq!(!found(&files_in(&folder, &folder), &traces(&[])).is_empty(), expected);
    }
}
