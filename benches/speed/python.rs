//! Scans through the Python package, beside the same scans in Rust.

use std::path::{Path, PathBuf};
use std::process::Command;

use futures::TryStreamExt;
use ledgerlake::arrow::array::RecordBatch;
use ledgerlake::{Point, Rows, ScanOptions};
use tpchgen::generators::LineItemGenerator;
use tpchgen_arrow::LineItemArrow;

use crate::data::{self, LINEITEM_APPENDS};
use crate::memory::SCALE;
use crate::peers::{SOURCE, install, succeed};
use crate::{Bench, Result, empty, median, settle, timed};

const TURNS: usize = 3;
const RUNS: usize = 4;

/// Each run's milliseconds, the rows, and the process's peak in MB.
fn in_python(
    python: &Path,
    table: &Path,
    way: &str,
    runs: usize,
) -> Result<(Vec<f64>, usize, f64)> {
    let script = Path::new(SOURCE).join("scan.py");
    let ran =
        Command::new(python).arg(script).arg(table).args([way, &runs.to_string()]).output()?;
    serde_json::from_slice(&ran.stdout).map_err(|_| String::from_utf8_lossy(&ran.stderr).into())
}

async fn in_rust(table: &Path, way: &str) -> Result<usize> {
    let scan = data::writer(table).await?.scan_as_of(Point::Latest, ScanOptions::new()).await?;
    Ok(match way {
        "whole" => scan.into_batches().await?.0.iter().map(RecordBatch::num_rows).sum(),
        _ => scan.try_fold(0, async |rows, batch| Ok(rows + batch.num_rows())).await?,
    })
}

/// Builds the package into the peers' environment, in the same build folder as this program.
pub fn install_package(folder: &Path) -> Result<PathBuf> {
    let (python, target) = (install(folder)?, Path::new(env!("CARGO_TARGET_TMPDIR")).join(".."));
    let mut pip = Command::new(&python);
    pip.args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check"]);
    pip.args(["--no-deps", "--force-reinstall", "./python"]);
    // Cargo sets these for this program. ring's build script watches them, so with them
    // everything above ring would be built again, now and by the next `cargo bench`.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            pip.env_remove(name);
        }
    }
    pip.env("MATURIN_PEP517_ARGS", "--features _checkout");
    succeed(pip.env("CARGO_TARGET_DIR", std::fs::canonicalize(target)?)).map(|()| python)
}

async fn load(table: &Path, scale: f64) -> Result<usize> {
    empty(table)?;
    let (writer, mut rows) = (data::writer(table).await?, 0);
    for part in 1..=LINEITEM_APPENDS {
        let part = LineItemArrow::new(LineItemGenerator::new(scale, part, LINEITEM_APPENDS));
        rows += writer.append(Rows::from_reader(part)).await?.added_records as usize;
    }
    settle().map(|()| rows)
}

pub async fn run(bench: &mut Bench) -> Result {
    let (python, table) = (install_package(&bench.folder)?, bench.folder.join("from-python"));
    let rows = load(&table, 1.0).await?;
    for (way, work) in
        [("loop", "in a loop"), ("capsule", "as a C stream"), ("whole", "into one table")]
    {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..TURNS {
            let (ms, read, _) = in_python(&python, &table, way, RUNS)?;
            assert_eq!(read, rows);
            ours.extend(ms);
            for _ in 0..RUNS {
                let (ms, read) = timed(in_rust(&table, way)).await?;
                assert_eq!(read, rows);
                theirs.push(ms);
            }
        }
        let work = format!("scan `lineitem` from Python, {work}");
        bench.report.add(&work, median(&ours), ("Rust", median(&theirs)), "ms", 1.1);
    }
    let rows = load(&table, SCALE).await?;
    let mut peak = 0.0_f64;
    for way in ["loop", "capsule"] {
        let (_, read, megabytes) = in_python(&python, &table, way, 1)?;
        assert_eq!(read, rows);
        peak = peak.max(megabytes);
    }
    bench.report.add(
        &format!("peak memory streaming SF{SCALE} in Python"),
        peak,
        ("budget", 512.0),
        "MB",
        1.0,
    );
    empty(&table)
}
