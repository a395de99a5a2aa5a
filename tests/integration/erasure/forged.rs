//! A writer that uses an erasure to change something else, and gives its event the right digests.

use std::ops::Range;

use ledgerlake::ErrorKind;
use serde_json::{Value, json};

use super::*;
use crate::support::ledger::{action, body, forge, in_footer, sha256};
use crate::support::{LEVELS, open, refused, sized};

/// Values that Snappy leaves as they are. None of those that are forged is a bound.
const NAMES: [&str; 5] = ["Aldous", "Kerwin", "Mbogua", "Zygmnt", "Voltch"];
const AMOUNTS: [i64; 5] =
    [-1, 0x1122_3344_5566_7788, 0x2131_4151_6171_8191, 0x1a2b_3c4d_5e6f_7a8b, i64::MAX];

/// A table of one small segment. Event 1 erased the name in its row 3.
struct Honest {
    store: Arc<Spy>,
    path: String,
    file: Vec<u8>,
    event: Value,
    /// Where the file has its bounds.
    bounds: Range<usize>,
}

fn place_of(file: &[u8], part: &[u8]) -> Range<usize> {
    let start = file.windows(part.len()).position(|at| at == part).unwrap();
    start..start + part.len()
}

impl Honest {
    async fn new(filter: &str, options: EraseOptions) -> Self {
        let store = Spy::in_memory();
        let table = AppendableTable::builder(store.location()).personal(["name"]);
        let table = table.open_or_new().await.unwrap();
        let names = Arc::new(StringArray::from(NAMES.to_vec()));
        let amounts = Arc::new(Int64Array::from(AMOUNTS.to_vec()));
        table.append(batch([("name", names), ("amount", amounts)])).await.unwrap();
        table.erase(filter, options).await.unwrap();
        let path =
            store.paths("data").await.into_iter().find(|it| it.ends_with("parquet")).unwrap();
        let (file, event) = (store.read(&path).await, body(&store, 1).await);
        let bounds = place_of(&file, in_footer(&file, "ledgerlake.bounds").as_bytes());
        Self { store, path, file, event, bounds }
    }

    async fn of_one_name() -> Self {
        Self::new("name = 'Zygmnt'", EraseOptions::new().columns(["name"])).await
    }

    async fn forge(&self, change_file: impl FnOnce(&mut [u8]), change: impl FnOnce(&mut Value)) {
        let mut file = self.file.clone();
        change_file(&mut file);
        let seal = |body: &mut Value| {
            *body = self.event.clone();
            let record = &mut action(body, "erase")[0]["file"];
            (record["sha256"], record["tail_sha256"]) =
                (sha256(&file).into(), sha256(&file).into());
            record["bounds_sha256"] = sha256(&file[self.bounds.clone()]).into();
            change(body);
        };
        forge(&self.store, 1, seal).await;
        self.store.write(&self.path, file).await;
    }

    /// `verify` and each read of this column refuse the table.
    async fn assert_caught(&self, column: &str, words: &str) {
        let verified = AppendableTable::builder(self.store.location()).verify().await;
        refused(verified, ErrorKind::Integrity, words);
        for (level, point) in LEVELS.iter().flat_map(|&it| [(it, ""), (it, "AS OF EVENT 0")]) {
            let read = async {
                let table = open(self.store.location(), level).await?.without_erased(true);
                sql(&table, &format!("SELECT {column} FROM t {point}")).await
            };
            refused(read.await, ErrorKind::Integrity, words);
        }
    }
}

fn replace(file: &mut [u8], old: &[u8], new: &[u8]) {
    let place = place_of(file, old);
    file[place].copy_from_slice(new);
}

fn swap(file: &mut [u8], one: &[u8], other: &[u8]) {
    let places = [one, other].map(|part| place_of(file, part));
    for (place, part) in places.into_iter().zip([other, one]) {
        file[place].copy_from_slice(part);
    }
}

#[tokio::test]
async fn a_changed_cell_or_swapped_rows_are_caught() {
    let honest = Honest::of_one_name().await;
    let [one, other] = [1, 2].map(|row| AMOUNTS[row].to_le_bytes());
    let [amount, name] = ["amount", "name"].map(|it| format!("column {it:?} has changed"));

    honest.forge(|file| replace(file, &one, &[7; 8]), |_| {}).await;
    honest.assert_caught("amount", &amount).await;
    honest.forge(|file| replace(file, b"Kerwin", b"Kelvin"), |_| {}).await;
    honest.assert_caught("name", &name).await;
    let swap_rows = |file: &mut [u8]| {
        swap(file, &one, &other);
        swap(file, b"Kerwin", b"Mbogua");
    };
    honest.forge(swap_rows, |_| {}).await;
    honest.assert_caught("name", &name).await;
    honest.forge(|file| replace(file, br#""min":"-1""#, br#""min":"10""#), |_| {}).await;
    honest.assert_caught("amount", "aren't those that the segment's event commits to").await;

    honest.forge(|_| {}, |_| {}).await;
    AppendableTable::builder(honest.store.location()).verify().await.unwrap();
}

#[tokio::test]
async fn an_event_must_say_just_what_was_erased() {
    let honest = Honest::new("name > 'V'", EraseOptions::new().columns(["name"])).await;
    for rows in [json!([[3, 4]]), json!([[2, 5]]), json!([[0, 2]])] {
        honest.forge(|_| {}, |body| action(body, "erase")[0]["rows"] = rows).await;
        honest.assert_caught("name", "column \"name\" has changed").await;
    }
    let honest = Honest::new("name > 'Z'", EraseOptions::new().columns(["name", "amount"])).await;
    honest.forge(|_| {}, |body| action(body, "erase")[0]["columns"] = json!([1])).await;
    honest.assert_caught("amount", "column \"amount\" has changed").await;
}

#[tokio::test]
async fn an_erasure_hides_no_row_that_it_did_not_erase() {
    let honest = Honest::new("name = 'Zygmnt'", EraseOptions::new()).await;
    let path =
        honest.store.paths("data").await.into_iter().find(|it| it.ends_with("marks")).unwrap();
    let mut marks = honest.store.read(&path).await;
    let position = marks.len() - 2;
    assert_eq!(std::mem::replace(&mut marks[position], 1), 3);
    honest.forge(|_| {}, |body| action(body, "mark")[0]["sha256"] = sha256(&marks).into()).await;
    honest.store.write(&path, marks).await;
    let verified = AppendableTable::builder(honest.store.location()).verify().await;
    refused(verified, ErrorKind::Integrity, "hides other rows");
    for level in LEVELS {
        let table = open(honest.store.location(), level).await.unwrap();
        refused(sql(&table, "SELECT count(*) FROM t").await, ErrorKind::Integrity, "hides other");
    }
}

#[tokio::test]
async fn a_checkpoint_can_not_date_an_erasure_back_or_lift_a_guard() {
    let store = Spy::in_memory();
    let table = filled(builder(&store).append_only(true)).await;
    while table.head() < Some(1_000) {
        table.append(people(0..0)).await.unwrap();
    }
    erase_cells(&table).await.unwrap();
    while table.head() < Some(2_000) {
        table.append(people(0..0)).await.unwrap();
    }
    store.remove("_packs/recent.jsonl").await;
    let root = "_checkpoints/000000002000.json";
    let honest = String::from_utf8(store.read(root).await).unwrap();
    for (was, lie) in
        [("{\"event\":1001,\"g", "{\"event\":1,\"g"), ("guarded\":true", "guarded\":false")]
    {
        let state = honest.replace(was, lie);
        assert_ne!(state, honest);
        forge(&store, 2_000, |body| body["checkpoint"] = sha256(state.as_bytes()).into()).await;
        store.write(root, state).await;
        let table = open(store.location(), ledgerlake::Verify::OnRead).await.unwrap();
        refused(rows(&table.without_erased(true), 1).await, ErrorKind::Integrity, "checkpoint");
    }
}

#[tokio::test]
async fn the_files_of_an_export_change_nothing_in_the_table() {
    let [folder, scratch] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let table = filled(AppendableTable::builder(folder.path())).await;
    let options = ledgerlake::ExportOptions::new().without_columns(["name"]);
    table.export_with(1, &table.anchor().unwrap(), scratch.path(), options).await.unwrap();
    let export = AppendableTable::open(scratch.path()).await.unwrap().without_erased(true);
    assert_eq!(sql(&export, "SELECT count(email) FROM t").await.unwrap(), ["10"]);
    refused(rows(&export, 1).await, ErrorKind::Erased, "this export leaves out cells");

    std::fs::copy(scratch.path().join("point.json"), folder.path().join("point.json")).unwrap();
    crate::golden::copy_into(&scratch.path().join("data"), &folder.path().join("data"));
    let table = AppendableTable::open(folder.path()).await.unwrap();
    assert_eq!(sql(&table, "SELECT count(name) FROM t").await.unwrap(), ["10"]);
    table.append(people(20..21)).await.unwrap();
}

#[tokio::test]
async fn no_other_byte_in_a_stand_in_changes_an_answer() {
    let honest = Honest::of_one_name().await;
    let answers = async || {
        let table = open(honest.store.location(), ledgerlake::Verify::OnRead).await?;
        let (session, mut all) = (session(&table), Vec::new());
        for rest in ["* FROM t", "name FROM t WHERE amount < 0", "max(amount), count(name) FROM t"]
        {
            all.push(query(&session, &format!("SELECT {rest}")).await);
        }
        Ok::<_, ledgerlake::Error>(all)
    };
    let (expected, mut caught) = (answers().await.unwrap(), 0);
    for at in (0..honest.file.len()).step_by(sized(5, 1)) {
        honest.forge(|file| file[at] ^= 1 << (at % 3), |_| {}).await;
        for (found, expected) in answers().await.unwrap().into_iter().zip(&expected) {
            match found {
                Ok(rows) => assert_eq!(Some(&rows), expected.as_ref().ok(), "byte {at}"),
                Err(error) => {
                    assert_eq!(error.kind(), ErrorKind::Integrity, "byte {at}: {error}");
                    caught += 1;
                }
            }
        }
    }
    assert!(caught > 300, "{caught}");
}
