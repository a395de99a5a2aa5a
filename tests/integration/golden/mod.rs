//! What released versions stored. A released format's folder in `tests/golden` is never changed.

mod read;
mod write;

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use ledgerlake::arrow::array::RecordBatch;
use ledgerlake::arrow::datatypes::{DataType, Field};
use ledgerlake::datafusion::prelude::{Expr, col, lit};
use ledgerlake::{AppendableTable, ErrorKind, Point, Result, Rows, SqlSession};
use tempfile::TempDir;

use crate::support::ledger::sha256;
use crate::support::{lines, query, scan, trades};

/// More rows than this stand in the answers as their digest.
const LISTED_ROWS: usize = 20;

const CSV: &str = "id,sym,qty\n4,B,40\n5,C,50\n6,A,60\n";

/// The files of one format.
#[derive(Clone, Copy)]
pub struct Golden(pub u8);

pub const FORMATS: [Golden; 2] = [Golden(1), Golden(2)];

impl Golden {
    /// Cargo runs tests in the package's folder. A path fixed at compile time could be that of another
    /// checkout which shares the build folder.
    pub fn folder(self) -> PathBuf {
        std::path::absolute(format!("tests/golden/format-{}", self.0)).unwrap()
    }

    fn copy(self) -> TempDir {
        let copy = tempfile::tempdir().unwrap();
        copy_into(&self.folder(), copy.path());
        copy
    }

    fn text(self, name: &str) -> String {
        fs::read_to_string(self.folder().join(name)).unwrap()
    }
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

fn keyed_rows() -> Rows {
    Rows::from(trades(7..10)).idempotency_key("rows")
}

fn keyed_replacement() -> Rows {
    Rows::from(trades(9..11)).idempotency_key("replacement")
}

/// Every kind of node that a keyed filter may have. It passes the id 601 alone.
fn keyed_filter() -> Expr {
    let (id, many) = (|| col("id"), || vec![lit(1_i64), lit(2_i64)]);
    let near = id().gt(lit(0)).and(id().gt_eq(lit(601))).and(id().lt(lit(602)));
    let near = near.and(id().lt_eq(lit(601))).and(id().between(lit(600), lit(602)));
    let far = id().in_list(many(), false).or(id().is_null()).or(id().eq(lit(3)));
    let other = id().not_between(lit(1), lit(2)).and(id().in_list(many(), true));
    near.and(!far).and(other).and(id().is_not_null()).and(id().not_eq(lit(0)))
}

/// Writes a folder whose one file has a column in its path.
fn partitioned(scratch: &Path) -> PathBuf {
    fs::create_dir_all(scratch.join("parts/sym=Z")).unwrap();
    fs::write(scratch.join("parts/sym=Z/rows.csv"), "id,qty\n700,7\n").unwrap();
    scratch.join("parts")
}

/// Enough rows for dictionaries and a page index.
fn repeated(rows: &RecordBatch) -> Vec<RecordBatch> {
    vec![rows.clone(); 100]
}

async fn keyed_delete(session: &SqlSession) -> Result<Vec<String>> {
    query(session, "SET ledgerlake.idempotency_key = 'statement'").await?;
    let one = vec![ledgerlake::datafusion::common::ScalarValue::from(1_i64)];
    let delete = session.sql_with_params("DELETE FROM t WHERE id = $1", one).await?;
    Ok(lines(&delete.collect().await?))
}

/// Arrow's own spelling of a type may change.
fn column(field: &Field) -> String {
    let kind = match field.data_type() {
        DataType::Int32 => "int".to_owned(),
        DataType::Int64 => "bigint".to_owned(),
        DataType::Utf8 => "text".to_owned(),
        DataType::Decimal128(digits, scale) => format!("decimal({digits},{scale})"),
        DataType::Struct(fields) => {
            format!("({})", fields.iter().map(|field| column(field)).collect::<Vec<_>>().join(", "))
        }
        other => panic!("no answer has the type {other}"),
    };
    format!("{} {kind}{}", field.name(), if field.is_nullable() { "" } else { " not null" })
}

async fn answer(table: &AppendableTable, point: Point) -> String {
    let schema = table.schema(point.clone()).await.unwrap();
    let names: Vec<_> = schema.fields().iter().map(|field| column(field)).collect();
    let rows = match scan(table, point.clone()).await.map(|batches| lines(&batches)) {
        Err(error) if error.kind() == ErrorKind::Reclaimed => {
            format!("reclaimed by event {}", error.reclaim().unwrap().event)
        }
        Err(error) if error.kind() == ErrorKind::Erased => {
            let left = scan(&table.without_erased(true), point).await.unwrap();
            format!(
                "erased by event {}, but {}",
                error.erased_by().unwrap(),
                lines(&left).join(" | ")
            )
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
    for event in table.log().await.unwrap().into_iter().take(events) {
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

/// Of each name and each byte under it.
fn digest_of(path: &Path) -> String {
    let Ok(entries) = fs::read_dir(path) else {
        return sha256(&fs::read(path).unwrap());
    };
    let line = |entry: fs::DirEntry| {
        format!("{} {}\n", entry.file_name().display(), digest_of(&entry.path()))
    };
    let mut lines = Vec::from_iter(entries.map(Result::unwrap).map(line));
    lines.sort();
    sha256(lines.concat().as_bytes())
}

#[test]
fn the_files_of_released_formats_are_unchanged() {
    let frozen = [
        "a7b747715c026d2a743e1d60809a6db12673169626bf2cc0017c5a749814cbe5",
        "758c53b6eea368b14e30b7b6c9de7b712c7859ed0528a373a1cfdc6cb5eb86f6",
    ];
    assert_eq!(FORMATS.map(|golden| digest_of(&golden.folder())), frozen);
}
