//! Rows from any object that offers the Arrow PyCapsule interface.
//!
//! They are read on the caller's thread. A source may be bound to it, as a cursor of SQLite is,
//! and Python code that still ran elsewhere after Ctrl-C would crash the interpreter's exit.

use std::sync::Arc;

use arrow_pyarrow::FromPyArrow;
use datafusion::arrow::array::{ArrayData, RecordBatch};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use ledgerlake::{Error, Result, ScanOptions};
use pyo3::prelude::*;
use tokio::sync::mpsc;

use crate::batches::Batches;
use crate::errors::{bad_input, expected};
use crate::foreign;
use crate::runtime::{Signals, block_on, finish, spawn, wait};
use crate::snapshot::Snapshot;
use crate::source::Source;

pub enum Input<'py> {
    /// On this direct way, a refusal keeps its kind.
    Ours(Arc<Source>),
    /// A `pyarrow.RecordBatchReader`. pyarrow knows the other producers' habits, and a Python
    /// source's exceptions come through it as they are.
    Foreign(Bound<'py, PyAny>),
}

impl<'py> FromPyObject<'_, 'py> for Input<'py> {
    type Error = PyErr;

    fn extract(given: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let class = given.py().import("pyarrow")?.getattr("RecordBatchReader")?;
        if let Ok(batches) = given.cast::<Batches>() {
            Ok(Self::Ours(batches.get().0.clone()))
        } else if let Ok(snapshot) = given.cast::<Snapshot>() {
            snapshot.get().source(given.py(), ScanOptions::new()).map(Self::Ours)
        } else if given.is_instance(&class)? {
            Ok(Self::Foreign(given.to_owned()))
        } else if given.hasattr("__arrow_c_stream__")? {
            class.call_method1("from_stream", (given,)).map(Self::Foreign)
        } else {
            let what = "rows are Arrow data, such as a table of pyarrow, pandas, Polars or DuckDB";
            Err(expected(what, &given))
        }
    }
}

/// The end is a message of its own, so that a caller that gives up doesn't look like it.
type Message = Result<Option<RecordBatch>>;

impl Input<'_> {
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
        let schema = Arc::new(Schema::from_pyarrow_bound(&reader.getattr("schema")?)?);
        let task = spawn(work(schema.clone(), batches.fuse().boxed()))?;
        let sent = send_all(&reader, &schema, sender);
        // After an exception too, so that the work removes the files that it has written.
        let done = finish(py, task);
        sent.and(done)
    }
}

/// It ends early if the work does.
fn send_all(
    reader: &Bound<'_, PyAny>,
    schema: &SchemaRef,
    sender: mpsc::Sender<Message>,
) -> PyResult<()> {
    let (py, mut signals) = (reader.py(), Signals::of_this_thread());
    let mut send = |message| Ok::<_, PyErr>(block_on(sender.send(message), &mut signals)?.is_ok());
    for batch in reader.try_iter()? {
        let rows =
            ArrayData::from_pyarrow_bound(&batch?).map_err(|error| bad_input(error.to_string()))?;
        if !py.detach(|| send(foreign::batch(rows, schema).map(Some).map_err(Error::from)))? {
            return Ok(());
        }
    }
    py.detach(|| send(Ok(None))).map(drop)
}
