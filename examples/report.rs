//! Plays a quarter of a table's life, and writes the auditor's report on it.
//!
//! `cargo run --example report -- audit.html` keeps the page.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use ledgerlake::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use ledgerlake::arrow::datatypes::DataType;
use ledgerlake::chrono::{DateTime, TimeDelta};
use ledgerlake::{
    AppendableTable, CompactOptions, EraseOptions, ExpireOptions, Point, ReportOptions, Result,
    SchemaChange, SigningKey,
};

fn payments(day: i64) -> Result<RecordBatch> {
    let ids = 10_000 * day..10_000 * day + 400 + day * 137 % 300;
    let payers = StringArray::from_iter_values(ids.clone().map(|id| format!("payer {}", id % 997)));
    let columns: [(_, ArrayRef); 2] =
        [("id", Arc::new(Int64Array::from_iter_values(ids))), ("payer", Arc::new(payers))];
    Ok(RecordBatch::try_from_iter(columns)?)
}

#[tokio::main]
async fn main() -> Result<()> {
    let (scratch, key) = (tempfile::tempdir()?, SigningKey::generate("finance")?);
    let (folder, today) = (scratch.path().join("payments"), Arc::new(AtomicI64::new(0)));
    let (new_year, clock) =
        (DateTime::from_timestamp(1_767_247_200, 0).unwrap_or_default(), today.clone());
    let open = AppendableTable::builder(&folder)
        .clock(move || new_year + TimeDelta::days(clock.load(Ordering::Relaxed)))
        .max_clock_skew(Duration::MAX)
        .sign_key(key.clone());
    let loader = open.clone().personal(["payer"]).author("nightly load").open_or_new().await?;
    for day in 0..90 {
        today.store(day, Ordering::Relaxed);
        loader.reload().await?;
        let load = loader.append(payments(day)?).await?;
        let staff = |team, why| {
            let open = open.clone().author(team).message(why).open();
            Box::pin(open)
        };
        match day {
            17 => _ = staff("accounting", "Test payments").await?.delete("id < 30000").await?,
            38 => _ = staff("data team", "A bad extract").await?.rollback(load.event - 5).await?,
            45 => {
                let currency = SchemaChange::add("currency", DataType::Utf8);
                staff("data team", "For payments in euros").await?.alter([currency]).await?;
            }
            59 => {
                let upkeep = staff("upkeep", "Monthly").await?;
                upkeep.compact(CompactOptions::new()).await?;
                upkeep.expire(ExpireOptions::older_than(Duration::from_secs(30 * 86_400))).await?;
            }
            66 => {
                let cells = EraseOptions::new().columns(["payer"]);
                staff("privacy", "Request 812").await?.erase("payer = 'payer 7'", cells).await?;
            }
            74 => {
                _ = staff("accounting", "Cancelled by the bank")
                    .await?
                    .delete("id % 50 = 1")
                    .await?
            }
            _ => {}
        }
    }
    loader.create_tag("q1-close", Point::Latest).await?;

    let auditor = AppendableTable::builder(&folder).anchor(loader.anchor()?);
    let report = auditor.trust_key(key.public_key().clone()).report(ReportOptions::new()).await?;
    println!("{} events are sound", report.verdict?.events);
    Ok(std::env::args_os().nth(1).map_or(Ok(()), |path| std::fs::write(path, report.html))?)
}
