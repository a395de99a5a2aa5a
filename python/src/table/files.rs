//! Appending files.

use std::path::PathBuf;

use arrow_pyarrow::FromPyArrow;
use datafusion::arrow::datatypes::Schema;
use ledgerlake::{ImportOptions, UpsertOptions};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict};

use super::{Metadata, Table};
use crate::errors::{bad_input, raise};
use crate::filter::Where;
use crate::options::{max_deletes as most_deletes, one_or_more};
use crate::records::{Object, Record};
use crate::runtime::wait;

fn with(options: ImportOptions, name: &str, value: &Bound<'_, PyAny>) -> PyResult<ImportOptions> {
    Ok(match name {
        "add_columns" => options.add_columns(value.extract()?),
        "strict" => options.strict(value.extract()?),
        "allow_empty" => options.allow_empty(value.extract()?),
        "allow_missing_columns" => options.allow_missing_columns(value.extract()?),
        "idempotency_key" => options.idempotency_key(value.extract::<String>()?),
        "nulls" => one_or_more(value)?.into_iter().fold(options, ImportOptions::null),
        "types" => {
            let schema = value.py().import("pyarrow")?.call_method1("schema", (value,))?;
            options.types(Schema::from_pyarrow_bound(&schema)?.fields().iter().cloned())
        }
        _ => {
            let text = value.to_string();
            let text = if value.is_instance_of::<PyBool>() { text.to_lowercase() } else { text };
            options.with(name, &text).map_err(raise)?
        }
    })
}

#[pymethods]
#[allow(clippy::too_many_arguments, reason = "they are keywords")]
impl Table {
    /// Loads CSV, JSON, Parquet or Arrow files, or folders of them, as one event, as the program's `append` does.
    ///
    /// The options are that command's flags, such as `decimal_mark="comma"`, `nulls=["n/a"]`,
    /// `types={"zip": pa.string()}`, `add_columns` and `idempotency_key`. A `dry_run` says what would be
    /// appended. With `replace_where` it gives None if there is nothing to do.
    #[pyo3(signature = (paths, *, replace_where=None, upsert=false, delete_missing=false, max_deletes=None, dry_run=false, message=None, metadata=None, **options))]
    fn append_files<'py>(
        &self,
        paths: &Bound<'py, PyAny>,
        replace_where: Option<Where>,
        upsert: bool,
        delete_missing: bool,
        max_deletes: Option<Bound<'py, PyAny>>,
        dry_run: bool,
        message: Option<String>,
        metadata: Option<Metadata>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> Object<'py> {
        let (py, table) = (paths.py(), self.noted_with(message, metadata));
        let paths: Vec<PathBuf> =
            paths.extract().map(|it| vec![it]).or_else(|_| paths.extract())?;
        let mut given = options.into_iter().flatten().filter(|(_, value)| !value.is_none());
        let read = given.try_fold(ImportOptions::new(), |to, (name, value)| {
            with(to, &name.to_string(), &value)
        })?;
        if (upsert && replace_where.is_some())
            || (!upsert && delete_missing)
            || (!delete_missing && max_deletes.is_some())
        {
            return Err(bad_input(
                "max_deletes needs delete_missing, that needs upsert, and that excludes replace_where",
            ));
        }
        let most = max_deletes.as_ref().map(most_deletes).transpose()?;
        let keyed = most
            .into_iter()
            .fold(UpsertOptions::new().delete_missing(delete_missing), UpsertOptions::max_deletes);
        let filter = replace_where.map(Where::deliberate).transpose()?;
        if dry_run {
            let preview = async move {
                match upsert {
                    true => table.preview_upsert_files(paths, read, keyed).await,
                    false => table.preview_files(filter, paths, read).await,
                }
            };
            return wait(py, preview)?.record(py);
        }
        let load = async move {
            match filter {
                Some(filter) => table.replace_where_with_files(filter, paths, read).await,
                None if upsert => table.upsert_files(paths, read, keyed).await.map(Some),
                None => table.append_files(paths, read).await.map(Some),
            }
        };
        wait(py, load)?.record(py)
    }
}
