//! Rows that can be read any number of times.
//!
//! DuckDB, for one, asks for a stream again for each query. One that could be read only once
//! would then give no rows, and no error.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::record_batch::RecordBatch;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, Stream, StreamExt, TryFutureExt, TryStreamExt, stream};
use ledgerlake::{Cursor, Error, Result, ScanStats};

use crate::outgoing;

/// How far a read has come.
#[derive(Clone, Default)]
pub struct Progress {
    pub scans: Vec<ScanStats>,
    pub cursor: Cursor,
}

/// A batch, or the end. The progress travels with it, so that reading ahead moves no cursor.
pub type Chunk = (Option<RecordBatch>, Progress);

/// One read, with its checks before the first row made.
pub struct Read {
    schema: SchemaRef,
    start: Progress,
    chunks: BoxStream<'static, Result<Chunk>>,
}

impl Read {
    pub fn of<S, E>(
        schema: SchemaRef,
        batches: S,
        progress: impl Fn(&S) -> Progress + Send + 'static,
    ) -> Self
    where
        S: Stream<Item = Result<RecordBatch, E>> + Send + Unpin + 'static,
        E: Into<Error>,
    {
        let (start, schema) = (progress(&batches), outgoing::schema(&schema));
        let chunks = stream::try_unfold(Some((batches, progress, schema.clone())), async |state| {
            let Some((mut batches, progress, schema)) = state else {
                return Ok(None);
            };
            let batch = batches.try_next().await.map_err(Into::into)?;
            let batch = batch.map(|batch| outgoing::batch(batch, &schema)).transpose()?;
            let (goes_on, step) = (batch.is_some(), (batch, progress(&batches)));
            Ok(Some((step, goes_on.then_some((batches, progress, schema)))))
        });
        Self { schema, start, chunks: chunks.boxed() }
    }
}

pub struct Source {
    pub schema: SchemaRef,
    open: Box<dyn Fn() -> BoxFuture<'static, Result<Read>> + Send + Sync>,
    /// The first read is opened at once, so that its refusal is raised with its own class.
    first: Mutex<Option<Read>>,
    progress: Mutex<Progress>,
}

impl Source {
    /// Each call of `open` must give the same rows.
    pub async fn new<F>(open: impl Fn() -> F + Send + Sync + 'static) -> Result<Arc<Self>>
    where
        F: Future<Output = Result<Read>> + Send + 'static,
    {
        let first = open().await?;
        Ok(Arc::new(Self {
            schema: first.schema.clone(),
            progress: first.start.clone().into(),
            first: Some(first).into(),
            open: Box::new(move || open().boxed()),
        }))
    }

    /// Of the batch that was last handed out, by any read.
    pub fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn hand_out(&self, (batch, progress): Chunk) -> Option<RecordBatch> {
        *self.progress() = progress;
        batch
    }

    /// A read from the start. It does nothing until it is polled.
    pub fn chunks(self: &Arc<Self>) -> BoxStream<'static, Result<Chunk>> {
        let source = self.clone();
        let read = async move {
            let first = source.first.lock().unwrap_or_else(PoisonError::into_inner).take();
            match first {
                Some(first) => Ok(first),
                None => (source.open)().await,
            }
        };
        read.map_ok(|read| read.chunks).try_flatten_stream().boxed()
    }

    pub fn batches(self: &Arc<Self>) -> BoxStream<'static, Result<RecordBatch>> {
        let source = self.clone();
        self.chunks()
            .try_filter_map(move |step| std::future::ready(Ok(source.hand_out(step))))
            .boxed()
    }
}
