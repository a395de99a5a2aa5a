//! The `with` block whose changes are one event.

use ledgerlake::{AppendableTable, EventInfo};
use pyo3::prelude::*;

use crate::errors::{bad_input, raise};
use crate::records::{Object, Record};
use crate::runtime::wait;

/// Makes Python's handle of the library's.
type Wrap = for<'py> fn(Python<'py>, AppendableTable) -> Object<'py>;

/// Gives a `with` block a handle whose changes are committed at its end, as one event.
///
/// That handle reads its own changes. After an exception nothing is committed.
#[pyclass(module = "ledgerlake")]
pub struct Transaction {
    table: AppendableTable,
    wrap: Wrap,
    open: Option<ledgerlake::Transaction>,
    event: Option<EventInfo>,
}

impl Transaction {
    pub fn on(table: AppendableTable, wrap: Wrap) -> Self {
        Self { table, wrap, open: None, event: None }
    }
}

#[pymethods]
impl Transaction {
    fn __enter__<'py>(&mut self, py: Python<'py>) -> Object<'py> {
        if self.open.is_some() {
            return Err(bad_input("this transaction is open already"));
        }
        self.event = None;
        let open = self.open.insert(self.table.transaction().map_err(raise)?);
        (self.wrap)(py, AppendableTable::clone(open))
    }

    #[pyo3(signature = (kind, _error, _traceback, /))]
    fn __exit__(
        &mut self,
        py: Python<'_>,
        kind: Option<Bound<'_, PyAny>>,
        _error: Bound<'_, PyAny>,
        _traceback: Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let open = self.open.take().ok_or_else(|| bad_input("no transaction is open"))?;
        let failed = kind.is_some();
        self.event = wait(py, async move {
            if failed {
                open.rollback().await;
                return Ok(None);
            }
            open.commit().await
        })?;
        Ok(())
    }

    /// The event that the block made. None before its end, or if it changed nothing.
    #[getter]
    fn event<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.event.record(py)
    }
}
