//! Cuts work into shares, and spreads it over the cores.

use std::cmp::Reverse;
use std::num::NonZeroUsize;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::thread;

use crate::error::{Error, ErrorKind, Result};

/// Less than this takes about as long to encode as a thread takes to start.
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
    std::iter::from_fn(move || {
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

/// Does every job, on this thread and as many others as their sizes in bytes call for.
/// Each takes the largest job left when it is free, so that all end at about the same time.
pub fn in_parallel<J: Send>(
    mut jobs: Vec<(J, usize)>,
    work: impl Fn(J) -> Result<()> + Sync,
) -> Result<()> {
    let bytes: usize = jobs.iter().map(|(_, bytes)| bytes).sum();
    let threads = (bytes / BYTES_PER_THREAD).min(jobs.len()).min(cores());
    jobs.sort_by_key(|&(_, bytes)| Reverse(bytes));
    let jobs = Mutex::new(jobs.into_iter().map(|(job, _)| job));
    let drain = || {
        std::iter::from_fn(|| jobs.lock().unwrap_or_else(PoisonError::into_inner).next())
            .try_for_each(&work)
    };
    thread::scope(|scope| {
        // A thread that can't be started leaves its share to the others.
        let others: Vec<_> = (1..threads)
            .filter_map(|_| thread::Builder::new().spawn_scoped(scope, drain).ok())
            .collect();
        let panicked = |_| Err(Error::new(ErrorKind::Other, "a worker thread panicked"));
        others
            .into_iter()
            .fold(drain(), |outcome, other| outcome.and(other.join().unwrap_or_else(panicked)))
    })
}
