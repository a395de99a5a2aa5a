//! Appends twice, reads each point, compacts, and sees a reclaimed point refused.
//!
//! Run it with `cargo run --example time_travel`.

use std::sync::Arc;

use ledgerlake::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use ledgerlake::arrow::util::pretty::print_batches;
use ledgerlake::{AppendableTable, CompactOptions, ErrorKind, Result, ScanOptions};

fn trades(rows: &[(&str, i64)]) -> Result<RecordBatch> {
    let sym: ArrayRef = Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.0)));
    let qty: ArrayRef = Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.1)));
    Ok(RecordBatch::try_from_iter([("sym", sym), ("qty", qty)])?)
}

#[tokio::main]
async fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let table = AppendableTable::builder(folder.path()).open_or_new().await?;
    table.with_message("January").append(trades(&[("AAPL", 150), ("MSFT", 80)])?).await?;
    table.with_message("February").append(trades(&[("NVDA", 120)])?).await?;

    for event in table.log() {
        let scan = table.scan_as_of(event.event, ScanOptions::new().filter("qty > 100")).await?;
        let (rows, stats) = scan.into_batches().await?;
        println!("as of event {} ({} bytes verified):", event.event, stats.bytes_verified);
        print_batches(&rows)?;
    }

    table.compact(CompactOptions::new().reclaim(true)).await?;
    let refusal = table.segments_as_of(0).await.expect_err("event 0 has lost its file");
    assert_eq!(refusal.kind(), ErrorKind::Reclaimed);
    println!("{refusal}");
    Ok(())
}
