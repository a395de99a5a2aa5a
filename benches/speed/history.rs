//! A long ledger with as many segments: committing to it, and opening it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ledgerlake::object_store::local::LocalFileSystem;
use ledgerlake::{AppendableTable, Location, Verify};

use crate::commits::LAST;
use crate::data::{self, trades};
use crate::{Bench, Result, alone, empty, median, settle, timed};

pub const EVENTS: u64 = 100_000;
const RUNS: usize = 11;

/// Appends until the table has that many events, through a store that doesn't sync.
async fn grow(table: &Path, events: u64) -> Result {
    let unsynced = Arc::new(LocalFileSystem::new_with_prefix(table)?);
    let builder = AppendableTable::builder(Location::in_store(unsynced, ""));
    let table = builder.verification(Verify::OnRead).open_or_new().await?;
    for commit in table.head().map_or(0, |head| head + 1)..events {
        table.append(trades(commit)?).await?;
    }
    settle()
}

/// The folder of a table with [`EVENTS`] events, or a few more. It is made once a run.
pub async fn table(bench: &Bench, is_first_use: bool) -> Result<PathBuf> {
    let folder = bench.folder.join("history");
    if !folder.exists() || (is_first_use && !bench.reuse) {
        empty(&folder)?;
    }
    grow(&folder, EVENTS).await?;
    Ok(folder)
}

pub async fn run(bench: &mut Bench) -> Result {
    let folder = table(bench, true).await?;
    let bytes = data::contents(&folder.join("_ledger"))?;
    let (mut opening, mut hashing, mut megabytes) = (Vec::new(), Vec::new(), 0.0_f64);
    for _ in 0..RUNS {
        let cost = alone::measure("find", &folder)?;
        opening.push(cost.ms);
        megabytes = megabytes.max(cost.megabytes);
        hashing.push(data::hashing_ms(&bytes));
    }
    let work = format!("find a row in {EVENTS} segments");
    bench.report.add(&work, median(&opening), ("hashing the events", median(&hashing)), "ms", 5.0);
    bench.report.add("its peak memory", megabytes, ("budget", 300.0), "MB", 1.0);
    let metadata =
        data::megabytes(&folder, |file| file.extension().is_some_and(|end| end != "parquet"))?;
    println!(
        "- {EVENTS} events take {:.1} MB, and all metadata {metadata:.1} MB",
        bytes.len() as f64 / 1e6
    );

    let young = bench.folder.join("young");
    empty(&young)?;
    let tables = [data::writer(&folder).await?, data::writer(&young).await?];
    let mut samples = [Vec::new(), Vec::new()];
    for commit in 0..LAST as u64 {
        for (table, samples) in tables.iter().zip(&mut samples) {
            let rows = trades(EVENTS + commit)?;
            samples.push(timed(async { Ok(table.append(rows).await?) }).await?.0);
        }
    }
    let work = format!("durable append at commit {EVENTS}");
    bench.report.add(&work, median(&samples[0]), ("a new table's", median(&samples[1])), "ms", 1.2);
    Ok(())
}
