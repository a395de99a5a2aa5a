//! Batches are bounded in bytes, however well their rows compress.

use std::sync::Arc;

use futures::{Stream, TryStreamExt};
use ledgerlake::arrow::array::{Int64Array, RecordBatch, StringArray};
use ledgerlake::datafusion::prelude::SessionConfig;
use ledgerlake::output::{Encoder, Format};
use ledgerlake::{AppendableTable, Error, Location, Result, ScanOptions};
use parquet::file::metadata::ParquetMetaDataReader;

use crate::support::ledger::{body, first_added};
use crate::support::spy::Spy;
use crate::support::{batch, new_table, query, session, session_with};

const ROWS: usize = 600;
const ROW_BYTES: usize = 100_000;

async fn documents(location: Location) -> Result<AppendableTable> {
    let table = new_table(location).await;
    let docs = StringArray::new_repeated("x".repeat(ROW_BYTES), ROWS);
    let ids = Int64Array::from_iter_values(0..ROWS as i64);
    table.append(batch([("id", Arc::new(ids)), ("doc", Arc::new(docs))])).await?;
    Ok(table)
}

async fn batch_sizes<E: Into<Error>>(
    rows: impl Stream<Item = Result<RecordBatch, E>>,
) -> Result<Vec<usize>> {
    rows.map_ok(|it| it.num_rows()).map_err(Into::into).try_collect().await
}

#[track_caller]
fn assert_small(sizes: Vec<usize>, rows: usize, work: &str) {
    assert_eq!(sizes.iter().sum::<usize>(), rows, "{work}");
    assert!(sizes.iter().all(|rows| rows * ROW_BYTES < 20 << 20), "{work}: {sizes:?}");
}

#[tokio::test]
async fn each_step_that_large_rows_pass_gives_few_at_a_time() -> Result<()> {
    let store = Spy::in_memory();
    let table = documents(store.location()).await?;
    assert_eq!(first_added(&mut body(&store, 0).await)["row_bytes"], 1 << 17);
    assert_small(batch_sizes(table.scan_as_of(0, ScanOptions::new()).await?).await?, ROWS, "scan");
    let filtered = table.scan_as_of(0, ScanOptions::new().filter("id % 3 > 0")).await?;
    assert_small(batch_sizes(filtered).await?, 400, "filter");
    let sql = session_with(&table, SessionConfig::new().with_target_partitions(3));
    for (statement, rows) in [
        ("SELECT * FROM t WHERE id % 3 > 0", 400),
        ("SELECT * FROM t ORDER BY id DESC", ROWS),
        ("SELECT a.doc FROM t a JOIN t b ON a.id = b.id + 1", ROWS - 1),
        ("SELECT * FROM ledger_changes('t', -1) WHERE id % 3 > 0", 400),
        ("SELECT * FROM t FOR SYSTEM_TIME ALL", ROWS),
    ] {
        assert_small(
            batch_sizes(sql.sql(statement).await?.stream().await?).await?,
            rows,
            statement,
        );
    }
    // The other columns keep their usual batches.
    assert_eq!(batch_sizes(sql.sql("SELECT id FROM t").await?.stream().await?).await?, [ROWS]);
    Ok(())
}

#[tokio::test]
async fn edits_and_receipts_of_large_rows_are_right() -> Result<()> {
    let table = documents(Location::memory()).await?;
    let sql = session(&table);
    query(&sql, "DELETE FROM t WHERE id = 7").await?;
    query(&sql, "UPDATE t SET doc = doc || 'y' WHERE id % 2 = 0").await?;
    let total = (ROWS - 1) * ROW_BYTES + ROWS / 2;
    assert_eq!(query(&sql, "SELECT sum(length(doc)) FROM t").await?, [total.to_string()]);
    let recording = sql.record("SELECT * FROM t WHERE id % 3 > 0", None).await?;
    assert_small(batch_sizes(recording).await?, 399, "a receipt");
    Ok(())
}

#[tokio::test]
async fn a_parquet_result_ends_its_row_groups_by_their_decoded_size() -> Result<()> {
    let docs = StringArray::new_repeated("x".repeat(ROW_BYTES), 100);
    let (rows, mut file) = (batch([("doc", Arc::new(docs))]), Vec::new());
    let mut encoder = Encoder::new(Format::Parquet, &rows.schema(), false)?;
    for _ in 0..15 {
        file.extend(encoder.encode(&rows)?);
    }
    file.extend(encoder.finish()?);
    let footer = ParquetMetaDataReader::new().parse_and_finish(&bytes::Bytes::from(file)).unwrap();
    assert_eq!(Vec::from_iter(footer.row_groups().iter().map(|it| it.num_rows())), [1400, 100]);
    Ok(())
}
