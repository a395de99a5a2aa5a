//! Ctrl-C and `kill`. The table is sound wherever the work stops. This only gives it a moment
//! to abort its uploads, whose parts a store would go on keeping, and to remove half an output.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use signal_hook::consts::SIGINT;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::task::{JoinError, JoinHandle};

use super::progress;
use super::stderr::note;
use crate::output;

const GRACE: Duration = Duration::from_secs(2);

pub const MAY_LAND: &str = "a commit that was under way may still land, but only whole";

static STOP: Notify = Notify::const_new();
/// Whether the shell is in a statement, and whether Ctrl-C has come since that began.
static IS_RUNNING: AtomicBool = AtomicBool::new(false);
static IS_STOPPING: AtomicBool = AtomicBool::new(false);

/// Runs one statement of the shell. `None` if Ctrl-C stopped it.
pub async fn unless_stopped<T>(statement: impl Future<Output = T>) -> Option<T> {
    let stop = STOP.notified();
    IS_RUNNING.store(true, Ordering::Relaxed);
    let outcome = tokio::select! {
        biased;
        () = stop => None,
        outcome = statement => Some(outcome),
    };
    IS_RUNNING.store(false, Ordering::Relaxed);
    IS_STOPPING.store(false, Ordering::Relaxed);
    outcome
}

/// This needs a runtime other than the `workers`, since a query can keep all of those busy.
///
/// Ctrl-C ends the program, except for the first during one of the shell's statements.
pub async fn wait_for<T>(
    mut work: JoinHandle<T>,
    workers: &Handle,
    may_write: bool,
    is_shell: bool,
) -> Result<T, JoinError> {
    let signal = loop {
        let is_stopping = || IS_STOPPING.load(Ordering::Relaxed);
        let is_slow = async {
            tokio::time::sleep(GRACE).await;
            if is_stopping() {
                note("\nthis step takes a while to stop; Ctrl-C again leaves the shell");
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            ran = &mut work => return ran,
            Ok(()) = tokio::signal::ctrl_c() => {}
            Some(signal) = terminated(), if !is_shell => break signal,
            () = is_slow => {}
        }
        if !IS_RUNNING.load(Ordering::Relaxed) || IS_STOPPING.swap(true, Ordering::Relaxed) {
            break SIGINT;
        }
        STOP.notify_waiters();
    };
    work.abort();
    progress::end();
    if may_write {
        note(&format!("interrupted: {MAY_LAND}"));
    }
    let began = Instant::now();
    while workers.metrics().num_alive_tasks() > 0 && began.elapsed() < GRACE {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    output::remove_unfinished();
    // A shell ends its script only if the signal itself ended us.
    let _ = signal_hook::low_level::emulate_default_handler(signal);
    std::process::exit(128 + signal)
}

/// Ends at Ctrl-C or `kill`.
#[cfg(feature = "cluster")]
pub async fn any() {
    tokio::select! {
        Ok(()) = tokio::signal::ctrl_c() => {}
        Some(_) = terminated() => {}
        else => std::future::pending().await,
    }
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
