//! What released versions stored. `tests/golden` is never changed: a later format gets a folder
//! of its own, and these tests go on reading this one.

mod read;
mod write;

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use ledgerlake::{AppendableTable, ErrorKind, Point, Result, Rows, SqlSession};
use tempfile::TempDir;

use crate::support::ledger::sha256;
use crate::support::{lines, query, scan, trades};

/// More rows than this stand in the answers as their digest.
const LISTED_ROWS: usize = 20;

const CSV: &str = "id,sym,qty\n4,B,40\n5,C,50\n6,A,60\n";

pub fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden/format-1")
}

pub fn copy_into(from: &Path, to: &Path) {
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            fs::create_dir(&to).unwrap();
            copy_into(&from, &to);
        } else {
            fs::copy(from, to).unwrap();
        }
    }
}

fn copy() -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    copy_into(&folder(), copy.path());
    copy
}

fn text(name: &str) -> String {
    fs::read_to_string(folder().join(name)).unwrap()
}

fn keyed_rows() -> Rows {
    Rows::from(trades(7..10)).idempotency_key("rows")
}

fn keyed_replacement() -> Rows {
    Rows::from(trades(9..11)).idempotency_key("replacement")
}

async fn keyed_delete(session: &SqlSession) -> Result<Vec<String>> {
    query(session, "SET ledgerlake.idempotency_key = 'statement'").await?;
    let one = vec![ledgerlake::datafusion::common::ScalarValue::from(1_i64)];
    let delete = session.sql_with_params("DELETE FROM t WHERE id = $1", one).await?;
    Ok(lines(&delete.collect().await?))
}

async fn answer(table: &AppendableTable, point: Point) -> String {
    let schema = table.schema(point.clone()).unwrap();
    let names: Vec<_> = schema.fields().iter().map(|field| field.name().clone()).collect();
    let rows = match scan(table, point).await.map(|batches| lines(&batches)) {
        Err(error) if error.kind() == ErrorKind::Reclaimed => {
            format!("reclaimed by event {}", error.reclaim().unwrap().event)
        }
        Err(error) => panic!("{error}"),
        Ok(rows) if rows.len() <= LISTED_ROWS => rows.join(" | "),
        Ok(rows) => format!("{} rows, {}", rows.len(), sha256(rows.join("\n").as_bytes())),
    };
    format!("({}) {rows}", names.join(", "))
}

/// What the table answers as of each of its first `events`, on `main` and on that event's branch.
async fn answers(table: &AppendableTable, events: usize) -> String {
    let mut text = String::new();
    for event in table.log().into_iter().take(events) {
        let (number, time) = (event.event, event.time.to_rfc3339());
        writeln!(text, "event {number}: {} at {time}, {}", event.operation, event.hash).unwrap();
        let on_main = answer(table, number.into()).await;
        assert_eq!(answer(table, event.time.into()).await, on_main);
        writeln!(text, "  main {on_main}").unwrap();
        if let Some(id) = event.snapshot_id.filter(|_| event.branch != "main") {
            let rows = answer(table, Point::Snapshot(id.to_string())).await;
            writeln!(text, "  {} {rows}", event.branch).unwrap();
        }
    }
    text
}
