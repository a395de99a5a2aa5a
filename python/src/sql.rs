//! The function `sql`.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::{MemTable, SchemaProvider, TableProvider};
use datafusion::common::{ParamValues, TableReference};
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use ledgerlake::{AppendableTable, Error, Result, SqlSession, TableDirectory, memory_limited};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyMapping, PyTuple};

use crate::batches::{Query, as_a};
use crate::errors::{bad_input, expected};
use crate::filter::scalar;
use crate::options::location;
use crate::outgoing;
use crate::rows::Input;
use crate::runtime::wait;
use crate::snapshot::Snapshot;
use crate::source::{Progress, Read, Source};
use crate::table::{Metadata, Table};

type Provider = BoxFuture<'static, Result<Arc<dyn TableProvider>>>;

fn provider(name: &str, given: &Bound<'_, PyAny>) -> PyResult<Provider> {
    Ok(if let Ok(table) = given.cast::<Table>() {
        std::future::ready(table.get().0.provider()).boxed()
    } else if let Ok(snapshot) = given.cast::<Snapshot>() {
        let (table, point) = (snapshot.get().table.clone(), snapshot.get().info.point.clone());
        async move { table.provider_as_of(point).await }.boxed()
    } else if let Ok(place) = location(given) {
        async move { AppendableTable::open(place).await?.provider() }.boxed()
    } else {
        let name = name.to_owned();
        let in_memory = async move |schema: SchemaRef, batches: BoxStream<'static, Result<_>>| {
            let schema = outgoing::schema(&schema);
            let batches = batches.map(|batch| outgoing::batch(batch?, &schema));
            let rows = MemTable::try_new(schema.clone(), vec![batches.try_collect().await?])?;
            // As a view, since a write would change only this copy. Scans with one name are merged.
            let name = TableReference::bare(format!("rows of {name}"));
            let scan = LogicalPlanBuilder::scan(name, provider_as_source(Arc::new(rows)), None)?;
            Ok(ViewTable::new(scan.build()?, None))
        };
        let table = Input::new(given, &Schema::empty())?.feed(given.py(), in_memory)?;
        std::future::ready(Ok(Arc::new(table) as _)).boxed()
    })
}

fn entries<'py>(given: &Bound<'py, PyMapping>) -> PyResult<Vec<(String, Bound<'py, PyAny>)>> {
    given.items()?.extract()
}

fn values(given: &Bound<'_, PyAny>) -> PyResult<ParamValues> {
    if let Ok(named) = given.cast::<PyMapping>() {
        let named = entries(named)?.into_iter().map(|(name, value)| Ok((name, scalar(&value)?)));
        return Ok(named.collect::<PyResult<HashMap<_, _>>>()?.into());
    }
    if !given.is_instance_of::<PyList>() && !given.is_instance_of::<PyTuple>() {
        return Err(expected("params is a list or a dict", given));
    }
    Ok(given.try_iter()?.map(|value| scalar(&value?)).collect::<PyResult<Vec<_>>>()?.into())
}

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
/// Joins and sorts spill to disk past `memory_limit` bytes. With `without_erased`, a read of the past
/// takes what erasures have left.
#[pyfunction]
#[pyo3(signature = (statement, tables=None, *, catalog=None, params=None, message=None, author=None, metadata=None, idempotency_key=None, memory_limit=None, without_erased=false))]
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
) -> PyResult<Bound<'py, Query>> {
    if idempotency_key.as_deref() == Some("") {
        return Err(bad_input("the idempotency key is empty"));
    }
    let tables = tables.as_ref().map(entries).transpose()?.unwrap_or_default();
    let providers = tables.iter().map(|(name, table)| provider(name, table));
    let providers: Vec<_> = providers.collect::<PyResult<_>>()?;
    let names: Vec<_> = tables.into_iter().map(|(name, _)| name).collect();
    let params = params.as_ref().map(values).transpose()?;
    let catalog = catalog.as_ref().map(location).transpose()?;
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
        let limited = memory_limit.map(|bytes| memory_limited(SessionConfig::new(), bytes));
        let (config, runtime) = limited.transpose()?.unwrap_or_default();
        let mut session = SqlSession::new(SessionContext::new_with_config_rt(config, runtime));
        for (name, value) in settings {
            let (state, name) = (session.context().state_ref(), format!("ledgerlake.{name}"));
            state.write().config_mut().options_mut().set(&name, &value.unwrap_or_default())?;
        }
        for (name, table) in names.iter().zip(providers) {
            session.context().register_table(TableReference::bare(&name[..]), table.await?)?;
        }
        let own = session.context().state().schema_for_ref("any")?;
        if let Some(place) = catalog {
            session = session.with_catalog(TableDirectory::open_or_new(place).await?)?;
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
        source(query).await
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
