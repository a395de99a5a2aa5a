//! Runs the library's futures while Python waits.

use std::pin::pin;
use std::sync::{Mutex, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use datafusion::common::runtime::SpawnedTask;
use pyo3::prelude::*;
use tokio::runtime::{Builder, Runtime};

use crate::errors::raise;
use crate::logging;

/// How long Ctrl-C may go unnoticed.
const SIGNAL_CHECK: Duration = Duration::from_millis(50);

/// A forked process has none of its parent's threads, so it gets a runtime of its own.
pub fn runtime() -> PyResult<&'static Runtime> {
    static CURRENT: Mutex<Option<(u32, &'static Runtime)>> = Mutex::new(None);
    let mut current = CURRENT.lock().unwrap_or_else(PoisonError::into_inner);
    let process = std::process::id();
    if let Some((_, runtime)) = current.filter(|(owner, _)| *owner == process) {
        return Ok(runtime);
    }
    let mut builder = Builder::new_multi_thread();
    ledgerlake::fit_threads(&mut builder).thread_name("ledgerlake").enable_all();
    Ok(current.insert((process, Box::leak(Box::new(builder.build()?)))).1)
}

/// The task ends when the result is dropped.
pub fn spawn<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> PyResult<SpawnedTask<T>> {
    let _entered = runtime()?.enter();
    Ok(SpawnedTask::spawn(work))
}

/// Looks for Ctrl-C now and then.
pub struct Signals {
    /// Any other thread that took the GIL might wait for this one, which waits for it.
    thread: ThreadId,
    checked: Instant,
}

impl Signals {
    pub fn of_this_thread() -> Self {
        Self { thread: thread::current().id(), checked: Instant::now() }
    }

    fn check(&mut self) -> PyResult<()> {
        if self.checked.elapsed() < SIGNAL_CHECK || thread::current().id() != self.thread {
            return Ok(());
        }
        self.checked = Instant::now();
        // A daemon thread may get here while the interpreter ends.
        Python::try_attach(|py| py.check_signals()).unwrap_or(Ok(()))
    }
}

/// Blocks this thread, and gives up if a signal's handler raises.
pub fn block_on<T>(work: impl Future<Output = T>, signals: &mut Signals) -> PyResult<T> {
    let (runtime, mut work) = (runtime()?, pin!(work));
    loop {
        // Outside the runtime, since a handler may call us in turn.
        signals.check()?;
        let turn = async { tokio::time::timeout(SIGNAL_CHECK, work.as_mut()).await };
        if let Ok(done) = runtime.block_on(turn) {
            return Ok(done);
        }
    }
}

/// Does `work` without the GIL. Ctrl-C drops it.
pub fn wait<T: Send + 'static>(
    py: Python<'_>,
    work: impl Future<Output = ledgerlake::Result<T>> + Send + 'static,
) -> PyResult<T> {
    finish(py, spawn(work)?)
}

pub fn finish<T: Send + 'static>(
    py: Python<'_>,
    task: SpawnedTask<ledgerlake::Result<T>>,
) -> PyResult<T> {
    let done = py.detach(|| block_on(task.join(), &mut Signals::of_this_thread()))?;
    logging::flush(py)?;
    done.map_err(raise)?.map_err(raise)
}
