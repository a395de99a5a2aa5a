//! Small tables, and ways to look at what they return.

#[cfg(all(feature = "s3", feature = "gcs", feature = "azure"))]
pub mod bucket;
pub mod clock;
pub mod ledger;
pub mod model;
pub mod place;
pub mod random;
#[cfg(all(feature = "s3", feature = "gcs", feature = "azure"))]
pub mod server;
#[cfg(feature = "cli")]
pub mod shell;
pub mod spy;

use std::ops::Range;
use std::sync::Arc;

use ledgerlake::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use ledgerlake::arrow::datatypes::Int64Type;
use ledgerlake::arrow::util::display::{ArrayFormatter, FormatOptions};
use ledgerlake::datafusion::prelude::{SessionConfig, SessionContext};
use ledgerlake::{
    AppendableTable, Error, ErrorKind, Location, Point, Result, ScanOptions, SqlSession, Verify,
};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

pub const LEVELS: [Verify; 2] = [Verify::Full, Verify::OnRead];

/// Slow tests take a sample, unless `LEDGERLAKE_EXHAUSTIVE` is set.
pub fn sized<T>(sample: T, whole: T) -> T {
    if std::env::var_os("LEDGERLAKE_EXHAUSTIVE").is_some() { whole } else { sample }
}

/// `LEDGERLAKE_SEEDS=100..200 cargo test` runs the random tests with other seeds.
pub fn seeds(default: Range<u64>) -> Range<u64> {
    let chosen = std::env::var("LEDGERLAKE_SEEDS").ok();
    let range = chosen.as_ref().and_then(|range| range.split_once(".."));
    range.map_or(default, |(from, to)| from.parse().unwrap()..to.parse().unwrap())
}

pub fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true)))
        .unwrap()
}

/// Rows of `id`, `sym` (A, B or C by turns) and `qty` (ten times the id).
pub fn trades(ids: Range<i64>) -> RecordBatch {
    batch([
        ("id", Arc::new(Int64Array::from_iter_values(ids.clone()))),
        (
            "sym",
            Arc::new(StringArray::from_iter_values(
                ids.clone().map(|id| ["A", "B", "C"][id as usize % 3]),
            )),
        ),
        ("qty", Arc::new(Int64Array::from_iter_values(ids.map(|id| id * 10)))),
    ])
}

/// Trades that fill several blocks.
pub fn noisy_trades() -> RecordBatch {
    let (rows, rng) = (trades(3..30_000), &mut StdRng::seed_from_u64(0));
    let noise = Int64Array::from_iter_values((0..rows.num_rows()).map(|_| rng.random()));
    batch([
        ("id", rows.column(0).clone()),
        ("sym", rows.column(1).clone()),
        ("qty", Arc::new(noise)),
    ])
}

pub async fn new_table(location: impl Into<Location>) -> AppendableTable {
    AppendableTable::builder(location).open_or_new().await.unwrap()
}

/// A table whose event n appended the trades with the ids 3n, 3n + 1 and 3n + 2.
pub async fn table_of(location: impl Into<Location>, appends: i64) -> AppendableTable {
    let table = new_table(location).await;
    for n in 0..appends {
        table.append(trades(3 * n..3 * n + 3)).await.unwrap();
    }
    table
}

/// Adds empty appends through event 24, so that the segments' bounds have a copy.
pub async fn fill_first_pack(location: impl Into<Location>) {
    let table = new_table(location).await;
    while table.head() < Some(24) {
        table
            .append(RecordBatch::new_empty(table.schema(Point::Latest).await.unwrap()))
            .await
            .unwrap();
    }
}

pub async fn open(location: impl Into<Location>, level: Verify) -> Result<AppendableTable> {
    AppendableTable::builder(location).verification(level).open().await
}

/// A session in which `table` is called `t`.
pub fn session(table: &AppendableTable) -> SqlSession {
    session_with(table, SessionConfig::new())
}

pub fn session_with(table: &AppendableTable, config: SessionConfig) -> SqlSession {
    let context = SessionContext::new_with_config(config);
    context.register_table("t", table.provider().unwrap()).unwrap();
    SqlSession::new(context)
}

pub fn cells(batches: &[RecordBatch]) -> Vec<Vec<String>> {
    let options = FormatOptions::new().with_null("NULL");
    let rows = batches.iter().flat_map(|batch| {
        let columns: Vec<_> = batch
            .columns()
            .iter()
            .map(|column| ArrayFormatter::try_new(column, &options).unwrap())
            .collect();
        (0..batch.num_rows())
            .map(move |row| columns.iter().map(|column| column.value(row).to_string()).collect())
    });
    rows.collect()
}

/// Each row as its values with a space between.
pub fn lines(batches: &[RecordBatch]) -> Vec<String> {
    cells(batches).iter().map(|row| row.join(" ")).collect()
}

pub async fn query(session: &SqlSession, sql: &str) -> Result<Vec<String>> {
    Ok(lines(&session.sql(sql).await?.collect().await?))
}

pub async fn scan(table: &AppendableTable, point: impl Into<Point>) -> Result<Vec<RecordBatch>> {
    Ok(table.scan_as_of(point, ScanOptions::new()).await?.into_batches().await?.0)
}

/// The first column at `point`, in the table's order.
pub async fn ids(table: &AppendableTable, point: impl Into<Point>) -> Result<Vec<i64>> {
    let batches = scan(table, point).await?;
    Ok(batches
        .iter()
        .flat_map(|batch| batch.column(0).as_primitive::<Int64Type>().values().to_vec())
        .collect())
}

pub fn up_to(end: i64) -> Vec<i64> {
    (0..end).collect()
}

/// Asserts a failure of this kind whose message has these words.
#[track_caller]
pub fn refused<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind, words: &str) -> Error {
    let error = result.expect_err(words);
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(words), "{words:?} isn't in: {error}");
    error
}
