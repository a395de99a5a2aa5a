//! The time and memory of loading `lineitem` as one stream, and of compacting it.

use ledgerlake::{AppendableTable, CompactOptions, Point, Result, Rows};
use tpchgen::generators::LineItemGenerator;
use tpchgen_arrow::LineItemArrow;

use crate::timed;

/// `field` of Linux's account of this process, in MiB.
fn memory_mib(field: &str) -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib =
        status.lines().find_map(|line| line.strip_prefix(field))?.split_whitespace().next()?;
    Some(kib.parse::<u64>().ok()? >> 10)
}

pub async fn run() -> Result<()> {
    // The generator keeps 300 MiB of text, which isn't ours to count.
    let _ = LineItemGenerator::new(1.0, 1, 1);
    let before = memory_mib("VmRSS:");
    let grown = || {
        memory_mib("VmHWM:")
            .zip(before)
            .map_or("unknown".to_owned(), |(most, before)| format!("{} MiB", most - before))
    };

    println!("\n| work | time | size | most memory so far |\n| --- | --- | --- | --- |");
    for scale in [1.0, 4.0] {
        let folder = tempfile::tempdir()?;
        let table = AppendableTable::builder(folder.path()).open_or_new().await?;
        let report = async |work: &str, seconds: f64| -> Result<()> {
            let bytes: u64 =
                table.segments_as_of(Point::Latest).await?.iter().map(|segment| segment.size).sum();
            println!("| {work} | {seconds:.1} s | {} MiB | {} |", bytes >> 20, grown());
            Ok(())
        };
        let rows = Rows::from_reader(LineItemArrow::new(LineItemGenerator::new(scale, 1, 1)));
        report(
            &format!("generate and append scale factor {scale}"),
            timed(table.append(rows)).await?.0.as_secs_f64(),
        )
        .await?;
        let into_one = CompactOptions::new().target_bytes(4 << 30);
        report(
            "compact that into one segment",
            timed(table.compact(into_one)).await?.0.as_secs_f64(),
        )
        .await?;
    }
    Ok(())
}
