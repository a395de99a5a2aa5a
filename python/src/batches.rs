//! Rows as Python sees them: a scan, the change feed, or the result of a statement.

use std::sync::{Arc, Mutex};

use arrow_pyarrow::IntoPyArrow;
use datafusion::arrow::array::{
    Array, RecordBatch, RecordBatchIterator, RecordBatchReader, StructArray,
};
use datafusion::arrow::datatypes::Schema;
use datafusion::arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema};
use datafusion::arrow::ffi_stream::FFI_ArrowArrayStream;
use futures::TryStreamExt;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::errors::{bad_input, raise};
use crate::outgoing::{has_order, py_schema, register_types};
use crate::reader::Reader;
use crate::records::{Object, Record};
use crate::runtime::wait;
use crate::source::Source;

/// A lazy stream of verified Arrow batches.
///
/// Iterate over it, call `read_all`, or hand it to anything that takes the Arrow PyCapsule
/// interface. Each of those starts again from the first row.
#[pyclass(module = "ledgerlake", frozen, subclass)]
pub struct Batches(pub Arc<Source>);

pub fn schema_capsule<'py>(py: Python<'py>, schema: &Schema) -> PyResult<Bound<'py, PyCapsule>> {
    register_types(py, schema)?;
    PyCapsule::new_with_value(
        py,
        FFI_ArrowSchema::try_from(schema).map_err(raise)?,
        c"arrow_schema",
    )
}

/// The columns' names, for a `repr`.
pub fn spell_columns(schema: &Schema) -> String {
    const SHOWN: usize = 8;
    let fields = schema.fields();
    let names = fields.iter().take(SHOWN).map(|field| field.name().escape_debug().to_string());
    let more = (fields.len() > SHOWN).then(|| format!("and {} more", fields.len() - SHOWN));
    names.chain(more).collect::<Vec<_>>().join(", ")
}

impl Batches {
    /// These rows as a stream of pyarrow's, for those that have to pass through Python.
    fn reader<'py>(&self, py: Python<'py>) -> Object<'py> {
        let class = py.import("pyarrow")?.getattr("RecordBatchReader")?;
        class.call_method1("from_batches", (self.schema(py)?, self.__iter__(py)?))
    }

    /// `library` is imported first, so that no rows are read if it is missing.
    fn to_frame<'py>(&self, py: Python<'py>, library: &str) -> Object<'py> {
        let module = py.import(format!("ledgerlake._{library}"))?;
        module.call_method1("from_arrow", (self.read_all(py)?,))
    }
}

#[pymethods]
impl Batches {
    /// The columns, as a `pyarrow.Schema`.
    #[getter]
    fn schema<'py>(&self, py: Python<'py>) -> Object<'py> {
        py_schema(py, &self.0.schema)
    }

    /// All the rows, as a `pyarrow.Table`.
    pub fn read_all<'py>(&self, py: Python<'py>) -> Object<'py> {
        if has_order(&self.0.schema) {
            return self.reader(py)?.call_method0("read_all");
        }
        register_types(py, &self.0.schema)?;
        let batches: Vec<_> = wait(py, self.0.batches().try_collect())?;
        let reader = RecordBatchIterator::new(batches.into_iter().map(Ok), self.0.schema.clone());
        let reader: Box<dyn RecordBatchReader + Send> = Box::new(reader);
        reader.into_pyarrow(py)?.call_method0("read_all")
    }

    /// All the rows, as a `pandas.DataFrame` with the index and the dtypes that were appended.
    pub fn to_pandas<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.to_frame(py, "pandas")
    }

    /// All the rows, as a `polars.DataFrame`.
    pub fn to_polars<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.to_frame(py, "polars")
    }

    fn __iter__(&self, py: Python<'_>) -> PyResult<BatchIterator> {
        let schema = self.schema(py)?;
        let restorer = || py.import("ledgerlake._categories")?.call_method1("restorer", (&schema,));
        Ok(BatchIterator {
            reader: Reader::new(self.0.clone()).into(),
            restore_order: has_order(&self.0.schema).then(restorer).transpose()?.map(Bound::unbind),
            schema: schema.unbind(),
            import: py
                .import("pyarrow")?
                .getattr("RecordBatch")?
                .getattr("_import_from_c")?
                .unbind(),
        })
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        schema_capsule(py, &self.0.schema)
    }

    /// The interface lets a producer ignore the schema that is asked for.
    #[pyo3(signature = (requested_schema=None))]
    pub fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // Inside the stream, a name that C can't hold would end the process.
        drop((requested_schema, schema_capsule(py, &self.0.schema)?));
        if has_order(&self.0.schema) {
            return Ok(self.reader(py)?.call_method0("__arrow_c_stream__")?.cast_into()?);
        }
        let stream = FFI_ArrowArrayStream::new(Box::new(Reader::new(self.0.clone())));
        PyCapsule::new_with_value(py, stream, c"arrow_array_stream")
    }

    fn _repr_html_(this: &Bound<'_, Self>) -> PyResult<String> {
        crate::display::first_rows(this.py(), &this.get().0, &this.get_type().name()?.to_string())
    }

    fn __repr__(this: &Bound<'_, Self>) -> PyResult<String> {
        Ok(format!("<{} of {}>", this.get_type().name()?, spell_columns(&this.get().0.schema)))
    }
}

#[pyclass(module = "ledgerlake", frozen)]
struct BatchIterator {
    reader: Mutex<Reader>,
    /// Converted once, and shared by all the batches.
    schema: Py<PyAny>,
    import: Py<PyAny>,
    restore_order: Option<Py<PyAny>>,
}

#[pymethods]
impl BatchIterator {
    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let next = py.detach(|| match self.reader.try_lock() {
            Ok(mut reader) => reader.advance(),
            Err(_) => Err(bad_input("another thread is reading from this iterator")),
        })?;
        let convert = |batch: RecordBatch| {
            let mut rows = FFI_ArrowArray::new(&StructArray::from(batch).into_data());
            let batch = self.import.bind(py).call1((&raw mut rows as usize, &self.schema))?;
            self.restore_order.iter().try_fold(batch, |batch, with| with.bind(py).call1((batch,)))
        };
        next.map_err(raise)?.map(convert).transpose()
    }
}

/// The rows of one point, in segment order and then row order.
#[pyclass(module = "ledgerlake", frozen, extends = Batches)]
pub struct Scan;

#[pymethods]
impl Scan {
    /// The point, and the work of the latest read so far.
    #[getter]
    pub fn stats<'py>(this: &Bound<'py, Self>) -> Object<'py> {
        let stats = this.as_super().get().0.progress().scans.first().cloned();
        stats.record(this.py())
    }
}

/// The result of a statement.
#[pyclass(module = "ledgerlake", frozen, extends = Batches)]
pub struct Query;

#[pymethods]
impl Query {
    /// For each point of each table that is read, the work so far.
    #[getter]
    fn stats<'py>(this: &Bound<'py, Self>) -> Object<'py> {
        let scans = this.as_super().get().0.progress().scans.clone();
        scans.record(this.py())
    }
}

/// The rows that came and went, in event order. No batch spans two events.
#[pyclass(module = "ledgerlake", frozen, extends = Batches)]
pub struct Changes;

#[pymethods]
impl Changes {
    /// The place after the last event whose rows have all been given, to pass to `changes`.
    #[getter]
    fn cursor(this: &Bound<'_, Self>) -> String {
        this.as_super().get().0.progress().cursor.to_string()
    }
}

/// A new object of one of the three classes.
pub fn as_a<T>(py: Python<'_>, class: T, source: Arc<Source>) -> PyResult<Bound<'_, T>>
where
    T: pyo3::PyClass<BaseType = Batches>,
{
    Bound::new(py, PyClassInitializer::from(Batches(source)).add_subclass(class))
}
