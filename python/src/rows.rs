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
use crate::errors::bad_input;
use crate::runtime::{Signals, block_on, finish, spawn, wait};
use crate::snapshot::Snapshot;
use crate::source::Source;
use crate::{foreign, outgoing};

pub enum Input<'py> {
    /// On this direct way, a refusal keeps its kind.
    Ours(Arc<Source>),
    /// A `pyarrow.RecordBatchReader`. pyarrow knows the other producers' habits, and a Python
    /// source's exceptions come through it as they are.
    Foreign(Bound<'py, PyAny>),
}

impl<'py> Input<'py> {
    /// `known` has the columns of the table that the rows are for.
    pub fn new(given: &Bound<'py, PyAny>, known: &Schema) -> PyResult<Self> {
        if let Ok(batches) = given.cast::<Batches>() {
            Ok(Self::Ours(batches.get().0.clone()))
        } else if let Ok(snapshot) = given.cast::<Snapshot>() {
            snapshot.get().source(given.py(), ScanOptions::new()).map(Self::Ours)
        } else {
            let known = outgoing::py_schema(given.py(), known)?;
            let module = given.py().import("ledgerlake._rows")?;
            module.call_method1("reader", (given, known)).map(Self::Foreign)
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
