//! How time and memory grow with the rows of a load, and with the columns of a table.

use std::path::Path;
use std::sync::Arc;

use ledgerlake::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use ledgerlake::arrow::error::ArrowError;
use ledgerlake::arrow::ipc::writer::StreamWriter;
use tpchgen::generators::LineItemGenerator;
use tpchgen_arrow::LineItemArrow;

use crate::alone::{Cost, measure, measure_fed};
use crate::report::{growth_row, header, row};
use crate::{Bench, Result, data, empty};

const WIDE_APPENDS: usize = 10;
const WIDE_ROWS: i64 = 2_000;
pub const WIDE_TABLE_ROWS: u64 = WIDE_APPENDS as u64 * WIDE_ROWS as u64;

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

pub async fn wide(bench: &mut Bench) -> Result {
    let table = bench.folder.join("wide");
    header(&[
        "columns",
        "append, ms",
        "peak MB",
        "read one, ms",
        "peak MB",
        "read all, ms",
        "peak MB",
        "compact, ms",
        "peak MB",
    ]);
    let mut rows_of_figures = Vec::new();
    for columns in [250, 1_000, 4_000] {
        empty(&table)?;
        let column = |number: i64| {
            let values = (0..WIDE_ROWS).map(|row| (row * 7_919 + number) % 1_009);
            (format!("c{number}"), Arc::new(Int64Array::from_iter_values(values)) as ArrayRef)
        };
        let rows = RecordBatch::try_from_iter((0..columns).map(column))?;
        let appends = (0..WIDE_APPENDS).map(|_| append(&table, [Ok(rows.clone())].into_iter()));
        let mut costs = vec![Cost::typical(appends)?];
        for work in ["one column", "all columns"] {
            costs.push(Cost::typical((0..5).map(|_| measure(work, &table)))?);
        }
        let handle = data::writer(&table).await?;
        let (appended, mut compactions) = (handle.head().ok_or("no table")?, Vec::new());
        for _ in 0..5 {
            compactions.push(measure("compact", &table));
            handle.reload().await?;
            handle.rollback(appended).await?;
        }
        costs.push(Cost::typical(compactions.into_iter())?);
        let figures: Vec<_> = costs.iter().flat_map(|cost| [cost.ms, cost.megabytes]).collect();
        row(&columns.to_string(), figures.clone());
        rows_of_figures.push(figures);
    }
    growth_row(4, &rows_of_figures);
    empty(&table)
}
