//! Ctrl-C and `kill`. The table is sound wherever the work stops. This only gives it a moment
//! to abort its uploads, whose parts a store would go on keeping, and to remove half an output.

use std::time::{Duration, Instant};

use signal_hook::consts::SIGINT;
use tokio::runtime::Handle;
use tokio::task::{JoinError, JoinHandle};

use crate::progress;
use crate::terminal::note;

const GRACE: Duration = Duration::from_secs(2);

pub const MAY_LAND: &str = "a commit that was under way may still land, but only whole";

/// With `is_shell`, the work answers Ctrl-C itself.
pub async fn wait_for<T>(
    mut work: JoinHandle<T>,
    may_write: bool,
    is_shell: bool,
) -> Result<T, JoinError> {
    let signal = tokio::select! {
        biased;
        ran = &mut work => return ran,
        Ok(()) = tokio::signal::ctrl_c(), if !is_shell => SIGINT,
        Some(signal) = terminated(), if !is_shell => signal,
    };
    work.abort();
    progress::end();
    if may_write {
        note(&format!("interrupted: {MAY_LAND}"));
    }
    let began = Instant::now();
    while Handle::current().metrics().num_alive_tasks() > 0 && began.elapsed() < GRACE {
        // Not on the runtime's timer, whose thread may be waiting for input.
        std::thread::sleep(Duration::from_millis(5));
    }
    // A shell ends its script only if the signal itself ended us.
    let _ = signal_hook::low_level::emulate_default_handler(signal);
    std::process::exit(128 + signal)
}

#[cfg(unix)]
async fn terminated() -> Option<i32> {
    use tokio::signal::unix::{SignalKind, signal};
    signal(SignalKind::terminate()).ok()?.recv().await.map(|()| signal_hook::consts::SIGTERM)
}

#[cfg(not(unix))]
async fn terminated() -> Option<i32> {
    None
}
