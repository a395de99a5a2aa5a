//! The figures in `docs/performance.md`.
//!
//! `cargo bench` runs all the parts, and `cargo bench -- scans` one of them.

mod ledger;
mod load;
mod scans;

use std::time::{Duration, Instant};

use ledgerlake::Result;

/// As in the program.
#[cfg(feature = "cli")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

async fn timed<T>(run: impl Future<Output = Result<T>>) -> Result<(Duration, T)> {
    let start = Instant::now();
    let value = run.await?;
    Ok((start.elapsed(), value))
}

fn median_ms(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e3
}

#[tokio::main]
async fn main() -> Result<()> {
    let parts: Vec<_> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let is_wanted = |part: &str| parts.is_empty() || parts.iter().any(|wanted| wanted == part);
    // First, since it reports the most memory that the process has held.
    if is_wanted("load") {
        load::run().await?;
    }
    if is_wanted("scans") {
        scans::run().await?;
    }
    if is_wanted("ledger") {
        ledger::run().await?;
    }
    Ok(())
}
