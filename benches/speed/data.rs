//! The rows that every side is given, and ways to look at a table's files.

use std::fs::{self, File};
use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ledgerlake::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use ledgerlake::arrow::ipc::writer::StreamWriter;
use ledgerlake::{AppendableTable, Location, Verify};
use tpchgen::generators::LineItemGenerator;
use tpchgen_arrow::LineItemArrow;

use crate::Result;

pub const LINEITEM_APPENDS: i32 = 20;
pub const TRADE_ROWS: i64 = 100;

/// One of the appends of `lineitem` at scale factor 1, counted from 1.
pub fn lineitem(part: i32) -> LineItemArrow {
    LineItemArrow::new(LineItemGenerator::new(1.0, part, LINEITEM_APPENDS))
}

pub fn trades(commit: u64) -> Result<RecordBatch> {
    let first = commit.cast_signed() * TRADE_ROWS;
    let ids = first..first + TRADE_ROWS;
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

/// A handle at `on-read`, as the program's writers have.
pub async fn writer(location: impl Into<Location>) -> Result<AppendableTable> {
    Ok(AppendableTable::builder(location).verification(Verify::OnRead).open_or_new().await?)
}

/// Saves the commits' batches as an Arrow stream, and returns each commit's rows in it.
pub fn save(path: &Path, commits: &[Vec<RecordBatch>]) -> Result<Vec<(usize, usize)>> {
    let mut stream =
        StreamWriter::try_new(BufWriter::new(File::create(path)?), commits[0][0].schema_ref())?;
    commits.iter().flatten().try_for_each(|batch| stream.write(batch))?;
    stream.finish()?;
    let mut end = 0;
    let range = |batches: &Vec<RecordBatch>| {
        let start = end;
        end += batches.iter().map(RecordBatch::num_rows).sum::<usize>();
        (start, end)
    };
    Ok(commits.iter().map(range).collect())
}

pub fn files_under(path: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        match entry.file_type()?.is_dir() {
            true => files.extend(files_under(&entry.path())?),
            false => files.push(entry.path()),
        }
    }
    Ok(files)
}

/// The size of the files under `path` that are `counted`.
pub fn megabytes(path: &Path, counted: fn(&Path) -> bool) -> Result<f64> {
    let files = files_under(path)?.into_iter().filter(|file| counted(file));
    files.map(|file| Ok(file.metadata()?.len() as f64 / 1e6)).sum()
}

/// All the bytes under `path`.
pub fn contents(path: &Path) -> Result<Vec<u8>> {
    Ok(files_under(path)?.iter().map(fs::read).collect::<std::io::Result<Vec<_>>>()?.concat())
}

/// The milliseconds that one core takes for the SHA-256 of bytes in memory.
pub fn hashing_ms(bytes: &[u8]) -> f64 {
    use sha2::Digest;
    let start = std::time::Instant::now();
    std::hint::black_box(sha2::Sha256::digest(bytes));
    start.elapsed().as_secs_f64() * 1e3
}
