//! Rows from any object that offers the Arrow PyCapsule interface.
//!
//! They are read on the caller's thread. A source may be bound to it, as a cursor of SQLite is,
//! and Python code that still ran elsewhere after Ctrl-C would crash the interpreter's exit.

use std::sync::Arc;

use arrow_pyarrow::FromPyArrow;
use datafusion::arrow::array::{RecordBatch, RecordBatchReader};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::ffi_stream::ArrowArrayStreamReader;
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use ledgerlake::{Error, Result, ScanOptions};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use tokio::sync::mpsc;

use crate::batches::Batches;
use crate::errors::expected;
use crate::runtime::{Signals, block_on, finish, spawn, wait};
use crate::snapshot::Snapshot;
use crate::source::Source;

pub enum Input {
    /// On this direct way, a refusal keeps its kind.
    Ours(Arc<Source>),
    Foreign(ArrowArrayStreamReader),
}

impl FromPyObject<'_, '_> for Input {
    type Error = PyErr;

    fn extract(given: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if let Ok(batches) = given.cast::<Batches>() {
            Ok(Self::Ours(batches.get().0.clone()))
        } else if let Ok(snapshot) = given.cast::<Snapshot>() {
            snapshot.get().source(given.py(), ScanOptions::new()).map(Self::Ours)
        } else if given.hasattr("__arrow_c_stream__")? {
            ArrowArrayStreamReader::from_pyarrow_bound(&given).map(Self::Foreign)
        } else {
            let what = "rows are Arrow data, such as a table of pyarrow, pandas, Polars or DuckDB";
            Err(expected(what, &given))
        }
    }
}

/// The end is a message of its own, so that a caller that gives up doesn't look like it.
type Message = Result<Option<RecordBatch>>;

impl Input {
    /// Like [`wait`], for work that takes these rows.
    pub fn feed<T: Send + 'static, F>(
        self,
        py: Python<'_>,
        work: impl FnOnce(SchemaRef, BoxStream<'static, Result<RecordBatch>>) -> F,
    ) -> PyResult<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let reader = match self {
            Self::Ours(source) => return wait(py, work(source.schema.clone(), source.batches())),
            Self::Foreign(reader) => reader,
        };
        let (sender, messages) = mpsc::channel::<Message>(2);
        let batches = stream::try_unfold(messages, async |mut messages| {
            let next = messages.recv().await.ok_or_else(|| std::io::Error::other("interrupted"))?;
            Ok(next?.map(|batch| (batch, messages)))
        });
        let task = spawn(work(reader.schema(), batches.fuse().boxed()))?;
        py.detach(|| send_all(reader, &sender))?;
        finish(py, task)
    }
}

/// It ends early if the work does.
fn send_all(mut reader: ArrowArrayStreamReader, sender: &mpsc::Sender<Message>) -> PyResult<()> {
    let mut signals = Signals::of_this_thread();
    loop {
        let next = reader.next().transpose().map_err(Error::from);
        // If Ctrl-C hit a source that is written in Python, only its name gets through Arrow.
        if next.as_ref().is_err_and(|error| error.to_string().contains("KeyboardInterrupt")) {
            return Err(PyKeyboardInterrupt::new_err(()));
        }
        let is_last = !matches!(next, Ok(Some(_)));
        if block_on(sender.send(next), &mut signals)?.is_err() || is_last {
            return Ok(());
        }
    }
}
