//! The types in which rows are handed to Python, and its own rows to a query.

use std::sync::Arc;

use arrow_pyarrow::ToPyArrow;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use ledgerlake::Result;
use pyo3::exceptions::PyImportError;
use pyo3::prelude::*;

/// Where an ordered dictionary lists its entries. `_categories.py` puts them back in each batch.
const CATEGORIES: &str = "ledgerlake:categories";

/// Dictionaries get keys of at least 32 bits, since pyarrow joins the batches' dictionaries
/// into one, and no views, which neither it nor Parquet's writer can handle there. Only those
/// whose order is on record are marked as ordered.
pub fn schema(given: &Schema) -> SchemaRef {
    let fields = given.fields().iter().map(|field| {
        widened(field).with_dict_is_ordered(field.metadata().contains_key(CATEGORIES))
    });
    Arc::new(Schema::new_with_metadata(fields.collect::<Vec<_>>(), given.metadata().clone()))
}

fn widened(field: &FieldRef) -> Field {
    use DataType as T;
    let inner = |field| Arc::new(widened(field));
    Field::clone(field).with_data_type(match field.data_type() {
        T::Dictionary(keys, values) => T::Dictionary(
            match **keys {
                T::Int8 | T::Int16 => T::Int32.into(),
                T::UInt8 | T::UInt16 => T::UInt32.into(),
                _ => keys.clone(),
            },
            if **values == T::Utf8View { T::LargeUtf8.into() } else { values.clone() },
        ),
        T::List(item) => T::List(inner(item)),
        T::LargeList(item) => T::LargeList(inner(item)),
        T::ListView(item) => T::ListView(inner(item)),
        T::LargeListView(item) => T::LargeListView(inner(item)),
        T::FixedSizeList(item, size) => T::FixedSizeList(inner(item), *size),
        T::Map(entries, sorted) => T::Map(inner(entries), *sorted),
        T::Struct(fields) => T::Struct(fields.iter().map(inner).collect()),
        other => other.clone(),
    })
}

/// `schema` is what [`schema`] made of the batch's own.
pub fn batch(batch: RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = || batch.columns().iter().zip(schema.fields());
    if columns().all(|(column, field)| column.data_type() == field.data_type()) {
        return Ok(batch);
    }
    let columns = columns().map(|(column, field)| cast(column, field.data_type()));
    Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_, _>>()?)?)
}

pub fn has_order(schema: &Schema) -> bool {
    schema.fields().iter().any(|field| field.dict_is_ordered() == Some(true))
}

pub fn py_schema<'py>(py: Python<'py>, schema: &Schema) -> PyResult<Bound<'py, PyAny>> {
    register_types(py, schema)?;
    schema.to_pyarrow(py)
}

/// pandas tells pyarrow of its periods and intervals only when it first converts one. Until
/// then they would be read as integers and structs.
pub fn register_types(py: Python<'_>, schema: &Schema) -> PyResult<()> {
    let mut names = schema.flattened_fields().into_iter().filter_map(Field::extension_type_name);
    if names.any(|name| name.starts_with("pandas."))
        && let Err(error) = py.import("pandas.core.arrays.arrow.extension_types")
        && !error.is_instance_of::<PyImportError>(py)
    {
        return Err(error);
    }
    Ok(())
}
