//! One point of a table.

use std::collections::BTreeMap;

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use ledgerlake::{AppendableTable, Point, PointInfo, ScanOptions, ScanStream};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::batches::{Batches, Scan, as_a, schema_capsule, spell_columns};
use crate::filter::{Names, Where};
use crate::records::Object;
use crate::runtime::wait;
use crate::source::{Progress, Read, Source};
use crate::{display, outgoing, provider};

/// One state of a table, which no later commit changes.
///
/// It is Arrow data to pyarrow, pandas, Polars and DuckDB, and a table to DataFusion.
#[pyclass(module = "ledgerlake", frozen)]
pub struct Snapshot {
    pub table: AppendableTable,
    pub info: PointInfo,
    schema: SchemaRef,
}

impl Snapshot {
    pub fn new(py: Python<'_>, table: &AppendableTable, point: Point) -> PyResult<Self> {
        let handle = table.clone();
        let (schema, info) = wait(py, async move {
            let info = handle.resolve(point).await?;
            Ok((outgoing::schema(&*handle.schema(info.point.clone()).await?), info))
        })?;
        Ok(Self { table: table.clone(), info, schema })
    }

    pub fn source(&self, py: Python<'_>, options: ScanOptions) -> PyResult<Arc<Source>> {
        let (table, PointInfo { point, settled, .. }) = (self.table.clone(), self.info.clone());
        // The scan is of the fixed point, and doesn't know that a time was asked for.
        let progress = move |scan: &ScanStream| {
            let mut stats = scan.stats();
            stats.settled = settled;
            Progress { scans: vec![stats], ..Progress::default() }
        };
        let open = move || {
            let (table, point, options) = (table.clone(), point.clone(), options.clone());
            async move {
                let scan = table.scan_as_of(point, options).await?;
                Ok(Read::of(scan.schema(), scan, progress))
            }
        };
        wait(py, Source::new(open))
    }
}

#[pymethods]
impl Snapshot {
    /// The hash of the event that made it.
    #[getter]
    fn snapshot_id(&self) -> String {
        self.info.snapshot_id.to_string()
    }

    /// The event asked for, or one that gives the same read. None if it was never on `main`.
    #[getter]
    fn as_of_event(&self) -> Option<u64> {
        self.info.as_of_event
    }

    /// False for a time after the newest event, which a commit in flight may yet precede.
    #[getter]
    fn settled(&self) -> bool {
        self.info.settled
    }

    /// How many rows it has.
    #[getter]
    fn total_records(&self) -> u64 {
        self.info.total_records
    }

    /// The columns, as a `pyarrow.Schema`.
    #[getter]
    fn schema<'py>(&self, py: Python<'py>) -> Object<'py> {
        outgoing::py_schema(py, &self.schema)
    }

    /// The properties, as a dict.
    #[getter]
    fn properties(&self, py: Python<'_>) -> PyResult<BTreeMap<String, String>> {
        let (table, point) = (self.table.clone(), self.info.point.clone());
        wait(py, async move { table.properties(point).await })
    }

    /// Like `AppendableTable.scan`.
    #[pyo3(signature = (*, r#where=None, select=None, limit=None))]
    pub fn scan<'py>(
        &self,
        py: Python<'py>,
        r#where: Option<Where>,
        select: Option<Names>,
        limit: Option<usize>,
    ) -> PyResult<Bound<'py, Scan>> {
        let filter = r#where.map(|given| given.filter);
        let options = filter.into_iter().fold(ScanOptions::new(), ScanOptions::filter);
        let options = select.map(|names| names.0).into_iter().fold(options, ScanOptions::select);
        as_a(py, Scan, self.source(py, limit.into_iter().fold(options, ScanOptions::limit))?)
    }

    /// All the rows, as a `pandas.DataFrame` with the index and the dtypes that were appended.
    pub fn to_pandas<'py>(&self, py: Python<'py>) -> Object<'py> {
        Batches(self.source(py, ScanOptions::new())?).to_pandas(py)
    }

    /// All the rows, as a `polars.DataFrame`.
    pub fn to_polars<'py>(&self, py: Python<'py>) -> Object<'py> {
        Batches(self.source(py, ScanOptions::new())?).to_polars(py)
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        schema_capsule(py, &self.schema)
    }

    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        Batches(self.source(py, ScanOptions::new())?).__arrow_c_stream__(py, requested_schema)
    }

    /// Older versions of DataFusion give no session, and should still be told what is wrong.
    #[pyo3(signature = (session=None))]
    fn __datafusion_table_provider__<'py>(
        &self,
        py: Python<'py>,
        session: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        drop(session);
        let (table, point) = (self.table.clone(), self.info.point.clone());
        provider::export(py, wait(py, async move { table.provider_as_of(point).await })?)
    }

    pub fn _repr_html_(&self, py: Python<'_>) -> PyResult<String> {
        let rows = self.source(py, ScanOptions::new().limit(display::ROWS + 1))?;
        let event =
            self.info.as_of_event.map(|event| format!(" as of event {event}")).unwrap_or_default();
        let total = ledgerlake::output::count(self.info.total_records, "row");
        display::first_rows(py, &rows, &format!("{}{event}: {total}", self.table.location()))
    }

    fn __repr__(&self) -> String {
        let PointInfo { snapshot_id, as_of_event, total_records, .. } = &self.info;
        let event = as_of_event.map(|event| format!(" as of event {event}")).unwrap_or_default();
        let (place, columns) = (self.table.location(), spell_columns(&self.schema));
        format!(
            "<Snapshot {snapshot_id:.12} of {place:?}{event}: {total_records} rows of {columns}>"
        )
    }
}
