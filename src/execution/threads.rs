//! The threads of the program and of the Python package.

use std::time::Duration;

use tokio::runtime::Builder;

use super::allowance::mappable_bytes;
use crate::runtime::cores;

/// Planning recurses as deep as a query nests. Only the pages that are used cost memory.
const STACK_BYTES: usize = 256 << 20;
/// `ulimit` counts whole stacks. The deepest statement takes about 28 MB in a release build.
const LIMITED_STACK_BYTES: usize = 48 << 20;
/// Stacks get a quarter of such a limit, but there are at least this many.
const LEAST_THREADS: usize = 6;
/// Each thread holds on to memory that it has freed, until it ends.
const IDLE_TIME: Duration = Duration::from_millis(20);

/// Gives a runtime threads that can plan any statement, and that fit in the memory allowed.
pub fn fit_threads(builder: &mut Builder) -> &mut Builder {
    builder.thread_keep_alive(IDLE_TIME).thread_stack_size(STACK_BYTES);
    if let Some(bytes) = mappable_bytes().and_then(|it| usize::try_from(it).ok()) {
        let threads = (bytes / 4 / LIMITED_STACK_BYTES).max(LEAST_THREADS);
        let workers = cores().min(threads / 3);
        builder.thread_stack_size(LIMITED_STACK_BYTES);
        builder.worker_threads(workers).max_blocking_threads(threads - workers);
    }
    builder
}
