//! The function `sql`.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::{MemTable, TableProvider};
use datafusion::common::{ParamValues, TableReference};
use datafusion::prelude::SessionContext;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, TryStreamExt, stream};
use ledgerlake::{AppendableTable, Error, Result, SqlSession};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use crate::batches::{Query, as_a};
use crate::errors::{bad_input, expected};
use crate::filter::scalar;
use crate::options::location;
use crate::rows::Input;
use crate::runtime::wait;
use crate::snapshot::Snapshot;
use crate::source::{Progress, Read, Source};
use crate::table::Table;

type Provider = BoxFuture<'static, Result<Arc<dyn TableProvider>>>;

fn provider(given: &Bound<'_, PyAny>) -> PyResult<Provider> {
    Ok(if let Ok(table) = given.cast::<Table>() {
        std::future::ready(table.get().0.provider()).boxed()
    } else if let Ok(snapshot) = given.cast::<Snapshot>() {
        let (table, point) = (snapshot.get().table.clone(), snapshot.get().info.point.clone());
        async move { table.provider_as_of(point).await }.boxed()
    } else if let Ok(place) = location(given) {
        async move { AppendableTable::open(place).await?.provider() }.boxed()
    } else {
        let in_memory = async |schema, batches: BoxStream<'static, _>| {
            Ok(MemTable::try_new(schema, vec![batches.try_collect().await?])?)
        };
        let table = given.extract::<Input>()?.feed(given.py(), in_memory)?;
        std::future::ready(Ok(Arc::new(table) as _)).boxed()
    })
}

fn values(given: &Bound<'_, PyAny>) -> PyResult<ParamValues> {
    if let Ok(named) = given.cast::<PyDict>() {
        let named =
            named.iter().map(|(name, value)| Ok((name.extract::<String>()?, scalar(&value)?)));
        return Ok(named.collect::<PyResult<HashMap<_, _>>>()?.into());
    }
    let listed = given.try_iter().ok().filter(|_| !given.is_instance_of::<PyString>());
    let listed = listed.ok_or_else(|| expected("params is a list or a dict", given))?;
    Ok(listed.map(|value| scalar(&value?)).collect::<PyResult<Vec<_>>>()?.into())
}

/// Runs one statement of DataFusion's SQL, with `AS OF`.
///
/// `tables` gives each name an `AppendableTable`, a `Snapshot`, a table's path or URL, or any
/// Arrow data. `params` has the values of `$1` in a list, or of `$name` in a dict.
///
/// A query runs when its rows are read. A statement that writes runs at once, as one event with
/// this `message` and `idempotency_key`, and its result is the count of rows.
#[pyfunction]
#[pyo3(signature = (statement, tables=None, *, params=None, message=None, idempotency_key=None))]
pub fn sql<'py>(
    py: Python<'py>,
    statement: String,
    tables: Option<HashMap<String, Bound<'py, PyAny>>>,
    params: Option<Bound<'py, PyAny>>,
    message: Option<String>,
    idempotency_key: Option<String>,
) -> PyResult<Bound<'py, Query>> {
    if idempotency_key.as_deref() == Some("") {
        return Err(bad_input("the idempotency key is empty"));
    }
    let tables = tables.into_iter().flatten().map(|(name, table)| Ok((name, provider(&table)?)));
    let tables: Vec<_> = tables.collect::<PyResult<_>>()?;
    let params = params.as_ref().map(values).transpose()?;
    let run = async move {
        let session = SqlSession::new(SessionContext::new());
        for (name, value) in [("message", message), ("idempotency_key", idempotency_key)] {
            let (state, name) = (session.context().state_ref(), format!("ledgerlake.{name}"));
            state.write().config_mut().options_mut().set(&name, &value.unwrap_or_default())?;
        }
        for (name, table) in tables {
            session.context().register_table(TableReference::bare(name), table.await?)?;
        }
        source(match params {
            Some(params) => session.sql_with_params(&statement, params).await?,
            None => session.sql(&statement).await?,
        })
        .await
    };
    as_a(py, Query, wait(py, run)?)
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
