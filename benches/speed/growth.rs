//! How time and memory grow with the rows of a load.

use std::path::Path;

use ledgerlake::arrow::array::RecordBatch;
use ledgerlake::arrow::error::ArrowError;
use ledgerlake::arrow::ipc::writer::StreamWriter;
use tpchgen::generators::LineItemGenerator;
use tpchgen_arrow::LineItemArrow;

use crate::alone::{Cost, measure, measure_fed};
use crate::report::{header, row};
use crate::{Bench, Result, data, empty};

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

pub async fn memory(bench: &mut Bench) -> Result {
    let table = bench.folder.join("memory");
    header(&[
        "`lineitem`",
        "stored MB",
        "load, peak MB",
        "compact into one, peak MB",
        "compact, ms",
        "update that, peak MB",
        "update, ms",
    ]);
    for scale in [1.0, 10.0] {
        empty(&table)?;
        let load = append(&table, LineItemArrow::new(LineItemGenerator::new(scale, 1, 1)))?;
        let (stored, compact) = (data::megabytes(&table, |_| true)?, measure("compact", &table)?);
        let update = measure("update", &table)?;
        let figures =
            [stored, load.megabytes, compact.megabytes, compact.ms, update.megabytes, update.ms];
        row(&format!("SF{scale}"), figures);
        if scale > 1.0 {
            for (work, cost) in [("loading", load), ("compacting", compact)] {
                bench.report.add(
                    &format!("peak memory {work} SF{scale}"),
                    cost.megabytes,
                    ("budget", 512.0),
                    "MB",
                    1.0,
                );
            }
        }
    }
    empty(&table)
}
