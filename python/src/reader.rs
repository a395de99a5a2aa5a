//! One read of a source, for a caller that blocks.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchReader};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::error::ArrowError;
use datafusion::common::runtime::SpawnedTask;
use futures::StreamExt;
use ledgerlake::Result;
use pyo3::prelude::*;
use tokio::sync::mpsc;

use crate::runtime::{Signals, block_on, spawn};
use crate::source::{Chunk, Source};

/// Enough that neither side waits for the other after each batch.
const BATCHES_AHEAD: usize = 4;

enum State {
    Unstarted,
    Running {
        chunks: mpsc::Receiver<Result<Chunk>>,
        _task: SpawnedTask<()>,
    },
    /// A failure stays, so that asking again never looks like the end.
    Over(Result<()>),
}

pub struct Reader {
    source: Arc<Source>,
    state: State,
    signals: Signals,
}

impl Reader {
    pub fn new(source: Arc<Source>) -> Self {
        Self { source, state: State::Unstarted, signals: Signals::of_this_thread() }
    }

    /// The outer error is a signal's, after which the read can go on.
    pub fn advance(&mut self) -> PyResult<Result<Option<RecordBatch>>> {
        let chunks = match &mut self.state {
            State::Unstarted => return self.start().and_then(|()| self.advance()),
            State::Running { chunks, .. } => chunks,
            State::Over(outcome) => return Ok(outcome.clone().map(|()| None)),
        };
        let lost = || Err(std::io::Error::other("the read ended before its last row").into());
        let step = block_on(chunks.recv(), &mut self.signals)?.unwrap_or_else(lost);
        let next = step.map(|step| self.source.hand_out(step));
        if !matches!(next, Ok(Some(_))) {
            self.state = State::Over(next.clone().map(drop));
        }
        Ok(next)
    }

    fn start(&mut self) -> PyResult<()> {
        let (mut read, (sender, chunks)) = (self.source.chunks(), mpsc::channel(BATCHES_AHEAD));
        let task = spawn(async move {
            while let Some(step) = read.next().await
                && sender.send(step).await.is_ok()
            {}
        })?;
        self.state = State::Running { chunks, _task: task };
        Ok(())
    }
}

/// For Arrow's C interface, which carries an error only as text.
impl Iterator for Reader {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let message = match self.advance() {
            Ok(Ok(batch)) => return batch.map(Ok),
            Ok(Err(refusal)) => refusal.to_string(),
            Err(error) => format!("interrupted by {error}"),
        };
        // It becomes a C string, and Arrow would abort on a NUL.
        Some(Err(ArrowError::ExternalError(message.replace('\0', "\\0").into())))
    }
}

impl RecordBatchReader for Reader {
    fn schema(&self) -> SchemaRef {
        self.source.schema.clone()
    }
}
