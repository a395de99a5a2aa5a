//! Erasing one person from all history.

mod forged;
mod histories;
#[cfg(feature = "cli")]
mod program;
mod races;
mod reads;
mod rules;
mod traces;
mod versions;

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use ledgerlake::arrow::array::{Int64Array, RecordBatch, StringArray};
use ledgerlake::{AppendableTable, EraseOptions, Erased, Point, Result, TableBuilder};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use crate::support::ledger::contents;
use crate::support::spy::Spy;
use crate::support::{batch, lines, query, scan, session};

/// The person with the id 7. Each sorts after all the others, and so is a bound.
const NAME: &str = "Zygmunt Quixote";
const EMAIL: &str = "zq1729@wombat.test";
const SPENT: i64 = 918_273_645_546_372_819;
/// That of the person with the id 8. A short one would turn up among a file's random bytes.
const OTHER_EMAIL: &str = "e8@numbat.test";

/// Rows of `id`, `name`, `email` and `spent`.
pub fn people(ids: Range<i64>) -> RecordBatch {
    let text = |own: &str, other: fn(i64) -> String| {
        let all = ids.clone().map(|id| if id == 7 { own.to_owned() } else { other(id) });
        Arc::new(StringArray::from_iter_values(all))
    };
    let spent = ids.clone().map(|id| if id == 7 { SPENT } else { id * 10 });
    batch([
        ("id", Arc::new(Int64Array::from_iter_values(ids.clone()))),
        ("name", text(NAME, |id| format!("N{id}"))),
        (
            "email",
            text(EMAIL, |id| if id == 8 { OTHER_EMAIL.to_owned() } else { format!("e{id}") }),
        ),
        ("spent", Arc::new(Int64Array::from_iter_values(spent))),
    ])
}

fn builder(store: &Arc<Spy>) -> TableBuilder {
    AppendableTable::builder(store.location()).personal(["name", "email"])
}

/// Event 0 has the people 0 to 4, and event 1 has 5 to 9.
async fn filled(builder: TableBuilder) -> AppendableTable {
    let table = builder.open_or_new().await.unwrap();
    table.append(people(0..5)).await.unwrap();
    table.append(people(5..10)).await.unwrap();
    table
}

async fn customers() -> (Arc<Spy>, AppendableTable) {
    let store = Spy::new();
    let table = filled(builder(&store)).await;
    (store, table)
}

fn cells() -> EraseOptions {
    EraseOptions::new().columns(["name", "email"])
}

async fn erase_cells(table: &AppendableTable) -> Result<Erased> {
    table.erase("id = 7", cells()).await
}

async fn erase_row(table: &AppendableTable) -> Result<Erased> {
    table.erase("id = 7", EraseOptions::new()).await
}

async fn sql(table: &AppendableTable, sql: &str) -> Result<Vec<String>> {
    query(&session(table), sql).await
}

async fn rows(table: &AppendableTable, point: impl Into<Point>) -> Result<Vec<String>> {
    Ok(lines(&scan(table, point).await?))
}

/// The paths of the objects that have any of these values, in their bytes or once they are decoded.
async fn holding(store: &Spy, values: &[&str]) -> Vec<String> {
    let holds = |(_, bytes): &(String, Vec<u8>)| {
        let reader = ParquetRecordBatchReaderBuilder::try_new(Bytes::from(bytes.clone()));
        let batches = reader.into_iter().flat_map(|it| it.build().unwrap().map(Result::unwrap));
        let decoded = lines(&Vec::from_iter(batches)).join(" ");
        let has = |part: &[u8]| bytes.windows(part.len()).any(|at| at == part);
        values.iter().any(|value| {
            decoded.contains(value)
                || has(value.as_bytes())
                || value.parse().is_ok_and(|number: i64| has(&number.to_le_bytes()))
        })
    };
    contents(store).await.into_iter().filter(holds).map(|(path, _)| path).collect()
}

/// Asserts that the person's name and address are gone, and that all else checks out.
async fn assert_gone(store: &Arc<Spy>) {
    assert_eq!(holding(store, &[NAME, EMAIL]).await, [""; 0]);
    let sound = AppendableTable::builder(store.location()).verify_deep().await.unwrap();
    assert!(sound.erasures.iter().all(|erasure| erasure.undeleted_files.is_empty()));
}
