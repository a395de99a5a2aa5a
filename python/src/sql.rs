//! The function `sql`.

use std::path::PathBuf;
use std::sync::Arc;

use datafusion::catalog::SchemaProvider;
use datafusion::error::DataFusionError;
use futures::stream;
use ledgerlake::{AppendableTable, Error, Result};
use pyo3::prelude::*;
use pyo3::types::PyMapping;

use crate::batches::{Query, as_a};
use crate::errors::bad_input;
use crate::receipts::{Rest, conclude};
use crate::runtime::wait;
use crate::session::context;
use crate::session::{Inputs, values};
use crate::source::{Progress, Read, Source};
use crate::table::Metadata;
use crate::trust::NewFile;

/// The session ends with the call, and so would a table or a view that is only in memory.
async fn check_nothing_is_lost(schema: &dyn SchemaProvider, given: &[String]) -> Result<()> {
    for name in schema.table_names().into_iter().filter(|name| !given.contains(name)) {
        if schema
            .table(&name)
            .await?
            .and_then(|made| AppendableTable::from_provider(&*made))
            .is_none()
        {
            let problem =
                format!("{name} would end with this call; make a table in a catalog instead");
            return Err(DataFusionError::Plan(problem).into());
        }
    }
    Ok(())
}

/// Runs one statement of DataFusion's SQL, with `AS OF`.
///
/// `tables` gives each name an `AppendableTable`, a `Snapshot`, a table's path or URL, or any
/// Arrow data. `catalog` is a folder or a URL whose tables all go by their names, and in which
/// `CREATE TABLE` makes one. `params` has the values of `$1` in a list, or of `$name` in a dict.
///
/// A query runs when its rows are read. A statement that writes runs at once, as one event with
/// this `message`, `author`, `metadata` and `idempotency_key`, and its result is the count of rows.
/// Joins and sorts spill to disk past `memory_limit` bytes. By default the limit is 40% of the memory,
/// and a join that exceeds it is refused. With `without_erased`, a read of the past
/// takes what erasures have left.
///
/// With `receipt`, a query runs at once, and that file gets what it takes to `reproduce` it. `output` is then a
/// file for the rows, which the receipt names, and the result is their count. `tag_inputs` tags what was read.
#[pyfunction]
#[pyo3(signature = (statement, tables=None, *, catalog=None, params=None, message=None, author=None, metadata=None, idempotency_key=None, memory_limit=None, without_erased=false, receipt=None, output=None, tag_inputs=None))]
#[allow(clippy::too_many_arguments, reason = "they are keywords")]
pub fn sql<'py>(
    py: Python<'py>,
    statement: String,
    tables: Option<Bound<'py, PyMapping>>,
    catalog: Option<Bound<'py, PyAny>>,
    params: Option<Bound<'py, PyAny>>,
    message: Option<String>,
    author: Option<String>,
    metadata: Option<Metadata>,
    idempotency_key: Option<String>,
    memory_limit: Option<u64>,
    without_erased: bool,
    receipt: Option<PathBuf>,
    output: Option<PathBuf>,
    tag_inputs: Option<String>,
) -> PyResult<Bound<'py, Query>> {
    if idempotency_key.as_deref() == Some("") {
        return Err(bad_input("the idempotency key is empty"));
    }
    if receipt.is_none() && (output.is_some() || tag_inputs.is_some()) {
        return Err(bad_input("output and tag_inputs need a receipt"));
    }
    if receipt.is_some() && receipt == output {
        return Err(bad_input("the receipt and the result need a place each"));
    }
    let (inputs, params) = (Inputs::of(tables, catalog)?, params.as_ref().map(values).transpose()?);
    let (names, receipt) = (inputs.names.clone(), receipt.as_deref().map(NewFile::at).transpose()?);
    let is_recorded = receipt.is_some();
    let metadata = metadata
        .map(|metadata| py.import("json")?.call_method1("dumps", (metadata,))?.extract())
        .transpose()?;
    let settings = [
        ("message", message),
        ("author", author),
        ("metadata", metadata),
        ("idempotency_key", idempotency_key),
        ("without_erased", Some(without_erased.to_string())),
    ];
    let run = async move {
        let (session, own) = inputs.session(context(memory_limit)?).await?;
        for (name, value) in settings {
            let (state, name) = (session.context().state_ref(), format!("ledgerlake.{name}"));
            state.write().config_mut().options_mut().set(&name, &value.unwrap_or_default())?;
        }
        if is_recorded {
            let mut recording = session.record(&statement, params).await?;
            if let Some(name) = tag_inputs {
                recording.tag_inputs(&name).await?;
            }
            let rest = match output {
                Some(path) => recording.save(path).await.map(|()| Rest::Count)?,
                None => Rest::Rows,
            };
            return conclude(recording, rest).await.map(|(rows, receipt)| (rows, Some(receipt)));
        }
        let query = match params {
            Some(params) => session.sql_with_params(&statement, params).await?,
            None => session.sql(&statement).await?,
        };
        if session.in_transaction() {
            let problem = "a transaction would end with this call; use `with table.transaction()`";
            return Err(DataFusionError::Plan(problem.to_owned()).into());
        }
        check_nothing_is_lost(&*own, &names).await?;
        Ok((source(query).await?, None))
    };
    let (rows, made) = wait(py, run)?;
    receipt.zip(made).map_or(Ok(()), |(file, made)| file.write(made.to_string().as_bytes()))?;
    as_a(py, Query, rows)
}

async fn source(query: ledgerlake::Query) -> Result<Arc<Source>> {
    // Reading the result again mustn't write again.
    let written = if query.writes() { Some(query.collect().await?) } else { None };
    let query = Arc::new(query);
    Source::new(move || {
        let (query, written, counted) = (query.clone(), written.clone(), query.clone());
        let progress = move || Progress { scans: counted.stats(), ..Progress::default() };
        async move {
            Ok(match written {
                Some(rows) => {
                    let schema = rows.first().map_or_else(|| query.schema(), |rows| rows.schema());
                    Read::of(
                        schema,
                        stream::iter(rows.into_iter().map(Ok::<_, Error>)),
                        move |_| progress(),
                    )
                }
                None => {
                    let rows = query.stream().await?;
                    Read::of(rows.schema(), rows, move |_| progress())
                }
            })
        }
    })
    .await
}
