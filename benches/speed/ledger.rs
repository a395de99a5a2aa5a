//! What a long history of small commits costs.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ledgerlake::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use ledgerlake::{AppendableTable, Point, Result, ScanOptions, Verify};

use crate::{median_ms, timed};

const COMMITS: i64 = 2_000;
const ROWS: i64 = 100;
const RUNS: usize = 11;

fn trades(commit: i64) -> Result<RecordBatch> {
    let ids = commit * ROWS..(commit + 1) * ROWS;
    let sym = StringArray::from_iter_values(
        ids.clone().map(|id| ["AAPL", "MSFT", "NVDA"][id as usize % 3]),
    );
    let qty = Int64Array::from_iter_values(ids.clone().map(|id| id * 7 % 1_000));
    let columns: [(_, ArrayRef); 3] = [
        ("id", Arc::new(Int64Array::from_iter_values(ids))),
        ("sym", Arc::new(sym)),
        ("qty", Arc::new(qty)),
    ];
    Ok(RecordBatch::try_from_iter(columns)?)
}

/// The least that a durable commit takes: two new files, each synced with its folder.
fn bare_syncs(folder: &Path, commit: i64) -> Result<()> {
    for name in ["segment", "event"] {
        let mut file = File::create_new(folder.join(format!("{name}-{commit}")))?;
        file.write_all(&[0; 1024])?;
        file.sync_all()?;
        File::open(folder)?.sync_all()?;
    }
    Ok(())
}

fn bytes_under(path: &Path) -> Result<u64> {
    if path.is_file() {
        return Ok(path.metadata()?.len());
    }
    fs::read_dir(path)?.map(|entry| bytes_under(&entry?.path())).sum()
}

/// Opens the table anew, and reads the rows that `options` leave.
async fn open_and_read(
    folder: &Path,
    level: Verify,
    options: &ScanOptions,
    expected: i64,
) -> Result<f64> {
    let mut took = Vec::new();
    for _ in 0..RUNS {
        let (time, (batches, _)) = timed(async {
            let table = AppendableTable::builder(folder).verification(level).open().await?;
            table.scan_as_of(Point::Latest, options.clone()).await?.into_batches().await
        })
        .await?;
        assert_eq!(batches.iter().map(RecordBatch::num_rows).sum::<usize>(), expected as usize);
        took.push(time);
    }
    Ok(median_ms(took))
}

pub async fn run() -> Result<()> {
    let (folder, bare) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let table = AppendableTable::builder(folder.path()).open_or_new().await?;
    let (mut ours, mut floor): (Vec<Duration>, Vec<Duration>) = Default::default();
    for commit in 0..COMMITS {
        ours.push(timed(table.append(trades(commit)?)).await?.0);
        floor.push(timed(async { bare_syncs(bare.path(), commit) }).await?.0);
    }
    let last = |times: Vec<Duration>| median_ms(times[times.len() - 200..].to_vec());
    println!("\n| after {COMMITS} commits of {ROWS} rows | |\n| --- | --- |");
    println!(
        "| a durable append | {:.2} ms |\n| the bare syncs of two files | {:.2} ms |",
        last(ours),
        last(floor)
    );
    let metadata =
        bytes_under(&folder.path().join("_ledger"))? + bytes_under(&folder.path().join("_packs"))?;
    println!("| events and packs | {:.1} MB |", metadata as f64 / 1e6);
    let reads = [
        ("find one row by id", ScanOptions::new().filter("id = 123456"), 1),
        ("read every row", ScanOptions::new(), COMMITS * ROWS),
    ];
    for (work, options, rows) in &reads {
        for level in [Verify::OnRead, Verify::Full] {
            println!(
                "| open and {work}, `{level}` | {:.0} ms |",
                open_and_read(folder.path(), level, options, *rows).await?
            );
        }
    }
    Ok(())
}
