//! Cuts work into shares, and spreads it over the cores.

use std::num::NonZeroUsize;
use std::sync::{Arc, LazyLock, Mutex, PoisonError, mpsc};
use std::{iter, thread};

use tokio::runtime::Handle;

use crate::error::{Error, ErrorKind, Result};

/// Less than this takes about as long to encode as a thread takes to wake.
const BYTES_PER_THREAD: usize = 128 << 10;

/// Asked only once, since on Linux each asking reads several files.
pub fn cores() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, NonZeroUsize::get));
    *CORES
}

/// Cuts items, each with its size, into runs that end at `count` items or once they have `bytes`.
pub fn runs<I>(
    items: impl IntoIterator<Item = (I, u64)>,
    count: usize,
    bytes: u64,
) -> impl Iterator<Item = Vec<I>> {
    let mut items = items.into_iter();
    iter::from_fn(move || {
        let (mut run, mut taken) = (Vec::new(), 0_u64);
        while run.len() < count
            && taken < bytes
            && let Some((item, size)) = items.next()
        {
            run.push(item);
            taken = taken.saturating_add(size);
        }
        (!run.is_empty()).then_some(run)
    })
}

/// Does every job, on this thread and on as many of the runtime's blocking threads as their
/// sizes in bytes call for. Each takes the largest job left when it is free, so that all end at
/// about the same time. A helper that starts late finds nothing to do, and isn't waited for.
pub fn in_parallel<J: Send + 'static, T: Send + 'static>(
    jobs: Vec<(J, usize)>,
    work: fn(J) -> Result<T>,
) -> Result<Vec<T>> {
    let bytes: usize = jobs.iter().map(|(_, bytes)| bytes).sum();
    let (count, threads) = (jobs.len(), (bytes / BYTES_PER_THREAD).min(jobs.len()).min(cores()));
    let (Ok(runtime), 2..) = (Handle::try_current(), threads) else {
        return jobs.into_iter().map(|(job, _)| work(job)).collect();
    };
    // Each job has a sender of its own, so the results end with the last job, also if one panics.
    let (sender, results) = mpsc::channel();
    let mut jobs: Vec<_> =
        jobs.into_iter().enumerate().zip(iter::repeat_n(sender, count)).collect();
    jobs.sort_by_key(|((_, (_, bytes)), _)| *bytes);
    let jobs = Arc::new(Mutex::new(jobs));
    let drain = move || {
        let next = || jobs.lock().unwrap_or_else(PoisonError::into_inner).pop();
        while let Some(((position, (job, _)), sender)) = next() {
            let _ = sender.send((position, work(job)));
        }
    };
    for _ in 1..threads {
        runtime.spawn_blocking(drain.clone());
    }
    drain();
    let mut results: Vec<_> = results.into_iter().collect();
    if results.len() < count {
        return Err(Error::new(ErrorKind::Other, "a worker thread panicked"));
    }
    results.sort_by_key(|(position, _)| *position);
    results.into_iter().map(|(_, result)| result).collect()
}
