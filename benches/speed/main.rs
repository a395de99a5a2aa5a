//! The figures in `docs/performance.md`.
//!
//! `cargo bench` runs every part but the slow ones, and `cargo bench -- tpch commits` runs some.
//! With `--reuse`, reads go to the tables that the last run left, which suits a profiler.

mod aging;
mod alone;
#[cfg(all(feature = "cli", feature = "cluster"))]
mod cluster;
mod commits;
mod csv;
mod data;
mod delete;
mod erase;
mod flips;
mod history;
mod import;
mod lineitem;
mod memory;
mod peers;
mod python;
mod reads;
mod remote;
mod report;
mod scripts;
mod tpch;
mod workload;

use std::path::{Path, PathBuf};
use std::time::Instant;

use report::Report;

/// As in the program.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const PROGRAM: &str = env!("CARGO_BIN_EXE_ledgerlake");

const PARTS: [&str; 16] = [
    "tpch", "lineitem", "csv", "json", "import", "lookups", "delete", "daily", "erase", "commits",
    "history", "remote", "python", "wide", "large", "memory",
];
/// These run only when they are named.
const SLOW_PARTS: [&str; 4] = ["flips", "aging", "million", "cluster"];

pub struct Bench {
    folder: PathBuf,
    reuse: bool,
    report: Report,
}

impl Bench {
    /// An empty folder for `name`, and true. With `--reuse`, the last run's and false if it is there.
    fn place(&self, name: &str) -> Result<(PathBuf, bool)> {
        let path = self.folder.join(name);
        let is_new = !(self.reuse && path.exists());
        if is_new {
            empty(&path)?;
        }
        Ok((path, is_new))
    }
}

fn empty(folder: &Path) -> Result {
    if folder.exists() {
        std::fs::remove_dir_all(folder)?;
    }
    Ok(std::fs::create_dir_all(folder)?)
}

/// Writes out what earlier work left unsynced, so that it slows no later work.
fn settle() -> Result {
    std::process::Command::new("sync").status()?;
    Ok(())
}

/// The milliseconds that `run` takes, and its value.
async fn timed<T>(run: impl Future<Output = Result<T>>) -> Result<(f64, T)> {
    let start = Instant::now();
    let value = run.await?;
    Ok((start.elapsed().as_secs_f64() * 1e3, value))
}

fn median(samples: &[f64]) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}

#[tokio::main]
async fn main() -> Result {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    if let [flag, work @ ..] = &arguments[..]
        && flag == alone::FLAG
    {
        return alone::serve(work).await;
    }
    let mut parts: Vec<_> =
        arguments.iter().map(String::as_str).filter(|part| !part.starts_with('-')).collect();
    if parts.is_empty() {
        parts = PARTS.into();
    }
    let bench = &mut Bench {
        folder: Path::new(env!("CARGO_TARGET_TMPDIR")).join("speed"),
        reuse: arguments.iter().any(|flag| flag == "--reuse"),
        report: Report::default(),
    };
    let ran = run(bench, &parts).await;
    // A part that fails doesn't lose the figures of those before it.
    bench.report.print();
    ran
}

async fn run(bench: &mut Bench, parts: &[&str]) -> Result {
    for &part in parts {
        println!("\n## {part}\n");
        let began = Instant::now();
        match part {
            "flips" => flips::run(bench).await?,
            "tpch" => tpch::run(bench).await?,
            "lineitem" => lineitem::run(bench).await?,
            "delete" => delete::run(bench).await?,
            "daily" | "lookups" => scripts::with_package(bench, part)?,
            "json" | "wide" | "large" => scripts::with_program(bench, part)?,
            "erase" => erase::run(bench).await?,
            "import" => import::run(bench).await?,
            "csv" => csv::run(bench).await?,
            "commits" => commits::run(bench).await?,
            "history" => history::run(bench).await?,
            "aging" => aging::run(bench, 100_000).await?,
            "remote" => remote::run(bench).await?,
            "memory" => memory::run(bench)?,
            "python" => python::run(bench).await?,
            #[cfg(all(feature = "cli", feature = "cluster"))]
            "cluster" => cluster::run(bench).await?,
            #[cfg(not(all(feature = "cli", feature = "cluster")))]
            "cluster" => println!("This part needs `--features cluster`."),
            "million" => aging::run(bench, 1_000_000).await?,
            _ => {
                return Err(format!(
                    "there is no part {part:?}, only {PARTS:?} and {SLOW_PARTS:?}"
                )
                .into());
            }
        }
        println!("\nThis part took {} s.", began.elapsed().as_secs());
    }
    Ok(())
}
