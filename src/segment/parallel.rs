//! Spreads the columns of one batch over the cores.

use std::num::NonZeroUsize;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::thread;

use crate::error::{Error, ErrorKind, Result};

/// Asked only once, since on Linux each asking reads several files.
pub fn cores() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, NonZeroUsize::get));
    *CORES
}

/// Does every job, on this thread and up to `threads - 1` others. Each takes the
/// next job when it is free, since columns differ widely in what they cost.
pub fn in_parallel<J>(
    jobs: impl ExactSizeIterator<Item = J> + Send,
    threads: usize,
    work: impl Fn(J) -> Result<()> + Sync,
) -> Result<()> {
    let threads = threads.min(jobs.len()).min(cores());
    let jobs = Mutex::new(jobs);
    let drain = || {
        std::iter::from_fn(|| jobs.lock().unwrap_or_else(PoisonError::into_inner).next())
            .try_for_each(&work)
    };
    thread::scope(|scope| {
        // A thread that can't be started leaves its share to the others.
        let others: Vec<_> = (1..threads)
            .filter_map(|_| thread::Builder::new().spawn_scoped(scope, drain).ok())
            .collect();
        let panicked = |_| Err(Error::new(ErrorKind::Other, "the Parquet encoder panicked"));
        others
            .into_iter()
            .fold(drain(), |outcome, other| outcome.and(other.join().unwrap_or_else(panicked)))
    })
}
