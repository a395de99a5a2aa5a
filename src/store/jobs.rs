//! Doing one job on many objects.
//!
//! A remote store answers slowly, so it gets many requests at once. A folder answers
//! in less time than it takes to hand a request to a blocking thread, so there each
//! thread takes a run of jobs, with a store whose calls simply block.

use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use tokio::task::spawn_blocking;

use super::Store;
use crate::error::{Error, Result};
use crate::runtime::{cores, runs};

/// How many requests one operation has in flight at most.
pub const CONCURRENT_REQUESTS: usize = 32;

const RUN_JOBS: usize = 64;
/// Less than a large pack of small events, so that each such pack gets a core.
const RUN_BYTES: u64 = 256 << 10;

/// Work on this much is too short to hold up an async thread.
const SHORT_WORK_BYTES: u64 = 64 << 10;

impl Store {
    /// Does `job` for each item, and yields the outcomes in order. Each item comes with
    /// about how many bytes its job reads. A job must wait only for the store that it is given.
    pub fn each<I, T, F>(
        &self,
        items: impl Iterator<Item = (I, u64)> + Send + 'static,
        job: impl Fn(Self, I) -> F + Send + Sync + 'static,
    ) -> BoxStream<'static, (I, Result<T>)>
    where
        I: Clone + Send + 'static,
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let Some(backend) = self.backend.blocking() else {
            // On tasks, so that no request times out while the caller is busy with another.
            let store = self.clone();
            let spawn = move |(item, _): (I, u64)| {
                let task = SpawnedTask::spawn(job(store.clone(), item.clone()));
                task.map(|outcome| (item, outcome.unwrap_or_else(|panic| Err(panic.into()))))
            };
            return stream::iter(items).map(spawn).buffered(CONCURRENT_REQUESTS).boxed();
        };
        let (store, job) = (Self { backend, blocks: true }, Arc::new(job));
        let spawn = move |run: Vec<I>| {
            let (store, job, all) = (store.clone(), job.clone(), run.clone());
            let finish = move |item: I| {
                (item.clone(), futures::executor::block_on(job(store.clone(), item)))
            };
            spawn_blocking(move || run.into_iter().map(finish).collect()).map(|outcomes| {
                stream::iter(outcomes.unwrap_or_else(|panic| {
                    let error = Error::from(panic);
                    all.into_iter().map(|item| (item, Err(error.clone()))).collect::<Vec<_>>()
                }))
            })
        };
        stream::iter(runs(items, RUN_JOBS, RUN_BYTES))
            .map(spawn)
            .buffered(2 * cores())
            .flatten()
            .boxed()
    }

    /// Many at a time.
    pub async fn delete_all(&self, paths: Vec<String>) -> Result<()> {
        let delete = |path: String| async move { self.delete(&path).await };
        stream::iter(paths).map(Ok).try_for_each_concurrent(CONCURRENT_REQUESTS, delete).await
    }

    /// Does work that blocks, away from the async threads.
    pub async fn block<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if self.blocks { work() } else { spawn_blocking(work).await? }
    }

    /// Computes with about this many bytes, away from the async threads unless they are few.
    pub async fn compute<T: Send + 'static>(
        &self,
        bytes: u64,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if bytes <= SHORT_WORK_BYTES { work() } else { self.block(work).await }
    }
}
