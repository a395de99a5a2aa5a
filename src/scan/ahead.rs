//! Fetches the tails of a scan's next segments before DataFusion asks for them.
//!
//! Each partition opens one file at a time. That would cost a round trip for every
//! segment, and a small segment is all tail.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use datafusion::common::runtime::SpawnedTask;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};

use crate::ledger::Segment;
use crate::segment::Files;
use crate::store::CONCURRENT_REQUESTS;

/// A limit or a top-k sort often ends a scan after its first segments, so they are read alone.
const OPENED_ALONE: usize = 2;
const WINDOW_BYTES: u64 = 4 << 20;

/// It goes on while nobody waits for it, and ends with the plan.
type Fetch = Shared<BoxFuture<'static, ()>>;

pub struct ReadAhead {
    files: Files,
    records: Vec<Arc<Segment>>,
    /// Runs of `records` that are fetched together.
    windows: Vec<(Range<usize>, OnceLock<Fetch>)>,
    opened: AtomicUsize,
}

impl ReadAhead {
    pub fn new(files: Files, records: Vec<Arc<Segment>>) -> Self {
        let windows =
            super::runs(&records, CONCURRENT_REQUESTS, WINDOW_BYTES, |record| record.tail_bytes());
        let windows = windows.map(|window| (window, OnceLock::new())).collect();
        Self { files, records, windows, opened: AtomicUsize::new(0) }
    }

    /// Waits for the window of the segment at `position`, and starts the next.
    /// `note` is told how many bytes each of them hashed.
    pub async fn reach(&self, position: usize, note: impl Fn(u64) + Clone + Send + Sync + 'static) {
        if self.opened.fetch_add(1, Ordering::Relaxed) < OPENED_ALONE {
            return;
        }
        let current = self.windows.partition_point(|(window, _)| window.end <= position);
        let [current, _next] = [current, current + 1].map(|at| {
            let (window, fetch) = self.windows.get(at)?;
            Some(fetch.get_or_init(|| {
                let (files, records, note) =
                    (self.files.clone(), self.records[window.clone()].to_vec(), note.clone());
                let task = SpawnedTask::spawn(async move { note(files.preload(records).await) });
                task.map(drop).boxed().shared()
            }))
        });
        if let Some(fetch) = current {
            fetch.clone().await;
        }
    }
}
