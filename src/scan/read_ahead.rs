//! Fetches the tails of a scan's next segments before DataFusion asks for them.
//!
//! Each partition opens one file at a time. That would cost a round trip for every
//! segment, and a small segment is all tail.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use datafusion::common::runtime::SpawnedTask;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use ledgerlake_core::digest::Id;
use ledgerlake_core::event::Segment;

use crate::runtime::runs;
use crate::segment::Files;
use crate::store::CONCURRENT_REQUESTS;

/// A limit or a top-k sort often ends a scan early, so each partition reads this many alone.
const OPENED_ALONE: usize = 2;
const WINDOW_BYTES: u64 = 4 << 20;
/// Where requests take long, the row groups of larger files are fetched ahead too.
pub const SMALL_FILE_BYTES: u64 = 256 << 10;

/// Gives the bytes hashed for each segment. It goes on while nobody waits, and ends with the plan.
type Fetch = Shared<BoxFuture<'static, Arc<HashMap<Id, u64>>>>;

pub struct ReadAhead {
    files: Files,
    /// Each with whether a reader has come for it.
    records: Vec<(Arc<Segment>, AtomicBool)>,
    /// The positions in `records` that are fetched together.
    windows: Vec<(Vec<usize>, OnceLock<Fetch>)>,
    opened: AtomicUsize,
    opened_alone: usize,
}

impl ReadAhead {
    pub fn new(files: Files, records: Vec<Arc<Segment>>, partitions: usize) -> Self {
        let sizes = records.iter().map(|record| record.tail_bytes()).enumerate();
        let windows =
            runs(sizes, CONCURRENT_REQUESTS, WINDOW_BYTES).map(|window| (window, OnceLock::new()));
        Self {
            files,
            windows: windows.collect(),
            records: records.into_iter().map(|record| (record, false.into())).collect(),
            opened: 0.into(),
            opened_alone: OPENED_ALONE * partitions,
        }
    }

    /// Waits for the window of the segment at `position`, and starts the next. Returns
    /// how many bytes were hashed for it, so that only what a query uses is counted.
    pub async fn ensure_loaded(&self, position: usize) -> u64 {
        let (record, reached) = &self.records[position];
        let window = self.windows.partition_point(|(window, _)| window[0] <= position) - 1;
        let is_early = self.opened.fetch_add(1, Ordering::Relaxed) < self.opened_alone;
        // Many readers may open such a file at once.
        let is_early =
            is_early && !(self.files.store().tuning().is_remote && record.size > SMALL_FILE_BYTES);
        let fetch = if is_early { None } else { self.fetch(window) };
        let is_first = !reached.swap(true, Ordering::Relaxed);
        let Some(fetch) = fetch else {
            return 0;
        };
        self.fetch(window + 1);
        fetch.clone().await.get(&record.id).filter(|_| is_first).copied().unwrap_or(0)
    }

    fn fetch(&self, window: usize) -> Option<&Fetch> {
        let (positions, fetch) = self.windows.get(window)?;
        Some(fetch.get_or_init(|| {
            let records = positions.iter().map(|&position| &self.records[position]);
            let unreached = records.filter(|(_, reached)| !reached.load(Ordering::Relaxed));
            let (files, records) =
                (self.files.clone(), unreached.map(|(record, _)| record.clone()).collect());
            let task = SpawnedTask::spawn(async move { files.preload(records).await });
            task.map(|hashed| Arc::new(hashed.unwrap_or_default())).boxed().shared()
        }))
    }
}
