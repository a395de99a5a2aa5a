//! Appends twice, reads the first point in both ways, compacts, and sees a reclaimed point refused.
//!
//! Run it with `cargo run --example time_travel`.

use std::sync::Arc;

use ledgerlake::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use ledgerlake::arrow::util::pretty::print_batches;
use ledgerlake::datafusion::prelude::SessionContext;
use ledgerlake::{AppendableTable, CompactOptions, ErrorKind, Result, ScanOptions, SqlSession};

fn rows(rows: &[(&str, i64)]) -> Result<RecordBatch> {
    let sym: ArrayRef = Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.0)));
    let qty: ArrayRef = Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.1)));
    Ok(RecordBatch::try_from_iter([("sym", sym), ("qty", qty)])?)
}

#[tokio::main]
async fn main() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    let writer = AppendableTable::builder(folder).open_or_new().await?;
    writer.with_message("January").append(rows(&[("AAPL", 150), ("MSFT", 80)])?).await?;
    writer.with_message("February").append(rows(&[("NVDA", 120)])?).await?;

    let trades = AppendableTable::open(folder).await?;

    // As Arrow batches, in a fixed row order.
    let options = ScanOptions::new().filter("qty > 100").select(["sym", "qty"]);
    let (batches, stats) = trades.scan_as_of(0, options).await?.into_batches().await?;
    assert_eq!(stats.as_of_event, Some(0));

    // Or in SQL, in a DataFusion context of your own.
    let context = SessionContext::new();
    context.register_table("trades", trades.provider()?)?;
    let query = SqlSession::new(context).sql("SELECT * FROM trades AS OF EVENT 0").await?;
    query.dataframe().show().await?;

    print_batches(&batches)?;
    trades.compact(CompactOptions::new().reclaim(true)).await?;
    let refusal = trades.segments_as_of(0).await.expect_err("event 0 has lost its file");
    assert_eq!(refusal.kind(), ErrorKind::Reclaimed);
    println!("{refusal}");
    Ok(())
}
