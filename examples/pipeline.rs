//! An incremental Arrow pipeline: it keeps a journal of the large trades that came and went.
//!
//! The cursor is committed in the same event as the rows that it covers. So the pipeline may be
//! stopped at any moment, and each change still reaches the journal exactly once. Run one at a time.
//!
//! `cargo run --example pipeline` shows that on a scratch table.
//! `cargo run --example pipeline -- TRADES JOURNAL` catches up on tables of yours.

use std::sync::Arc;

use futures::TryStreamExt;
use ledgerlake::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use ledgerlake::arrow::compute::filter_record_batch;
use ledgerlake::arrow::compute::kernels::cmp::gt_eq;
use ledgerlake::{AppendableTable, Cursor, Location, Point, Result, ScanOptions};

const CURSOR: &str = "trades.cursor";

fn large(changes: &RecordBatch) -> Result<RecordBatch> {
    let qty = changes.column(changes.schema_ref().index_of("qty")?);
    Ok(filter_record_batch(changes, &gt_eq(qty, &Int64Array::new_scalar(100))?)?)
}

/// Works through at most `most` events of the trades, and says how many there were.
async fn catch_up(trades: &Location, journal: &Location, most: usize) -> Result<usize> {
    let trades = AppendableTable::open(trades).await?;
    let journal = AppendableTable::builder(journal).open_or_new().await?;
    let (mut rows, mut done) = (Vec::new(), 0);

    let saved =
        journal.log().await?.into_iter().rev().find_map(|mut event| event.metadata.remove(CURSOR));
    let saved: Cursor = saved.map_or(Ok(Cursor::default()), |text| text.parse())?;
    let mut changes = trades.changes(saved, None).await?;
    while done < most {
        let before = changes.cursor();
        let Some(batch) = changes.try_next().await? else { break };
        rows.push(large(&batch)?);
        // It moves with the last batch of an event.
        if changes.cursor() != before {
            let noted = journal.with_metadata(CURSOR, changes.cursor().to_string());
            noted.append(std::mem::take(&mut rows)).await?;
            done += 1;
        }
    }
    Ok(done)
}

#[tokio::main]
async fn main() -> Result<()> {
    if let [trades, journal] = &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        let done = catch_up(&trades.into(), &journal.into(), usize::MAX).await?;
        println!("worked through {done} events");
        return Ok(());
    }
    let (source, sink) = (Location::memory(), Location::memory());
    let rows = |qty: Vec<i64>| {
        RecordBatch::try_from_iter([("qty", Arc::new(Int64Array::from(qty)) as ArrayRef)])
    };
    let trades = AppendableTable::builder(&source).open_or_new().await?;
    trades.append(rows(vec![50, 200])?).await?;
    trades.append(rows(vec![300])?).await?;

    // The first run is stopped early, and more happens before the second.
    assert_eq!(catch_up(&source, &sink, 1).await?, 1);
    trades.compact(Default::default()).await?;
    trades.delete("qty = 200").await?;
    assert_eq!(catch_up(&source, &sink, usize::MAX).await?, 2);
    assert_eq!(catch_up(&source, &sink, usize::MAX).await?, 0);

    let journal = AppendableTable::open(sink).await?;
    let (rows, _) =
        journal.scan_as_of(Point::Latest, ScanOptions::new()).await?.into_batches().await?;
    ledgerlake::arrow::util::pretty::print_batches(&rows)?;
    assert_eq!(rows.iter().map(RecordBatch::num_rows).sum::<usize>(), 3);
    Ok(())
}
