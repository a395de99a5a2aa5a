//! The memory that work on a large table takes.

use std::path::Path;

use ledgerlake::arrow::array::RecordBatch;
use ledgerlake::arrow::error::ArrowError;
use ledgerlake::arrow::ipc::writer::StreamWriter;
use tpchgen::generators::LineItemGenerator;
use tpchgen_arrow::LineItemArrow;

use crate::alone::{Cost, measure, measure_fed};
use crate::{Bench, Result, empty};

/// The rows then take about 3 GB in memory.
pub const SCALE: f64 = 3.0;

/// The rows are made here, so that what makes them isn't counted.
fn append(
    table: &Path,
    batches: impl Iterator<Item = std::result::Result<RecordBatch, ArrowError>>,
) -> Result<Cost> {
    measure_fed("append", table, |input| {
        let mut batches = batches.peekable();
        let schema =
            batches.peek().and_then(|first| first.as_ref().ok()).ok_or("no rows")?.schema();
        let mut stream = StreamWriter::try_new_buffered(input, &schema)?;
        batches.try_for_each(|batch| stream.write(&batch?))?;
        Ok(stream.finish()?)
    })
}

pub fn run(bench: &mut Bench) -> Result {
    let table = bench.folder.join("memory");
    empty(&table)?;
    let load = append(&table, LineItemArrow::new(LineItemGenerator::new(SCALE, 1, 1)))?;
    for (work, cost) in [("loading", load), ("compacting", measure("compact", &table)?)] {
        let work = format!("peak memory {work} SF{SCALE}");
        bench.report.add(&work, cost.megabytes, ("budget", 512.0), "MB", 1.0);
    }
    println!(
        "- an update of a quarter of the rows peaks at {:.0} MB",
        measure("update", &table)?.megabytes
    );
    empty(&table)
}
