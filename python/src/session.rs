//! The tables and the parameters of a statement.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::{MemTable, SchemaProvider, TableProvider};
use datafusion::common::{ParamValues, TableReference};
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::prelude::SessionContext;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt};
use ledgerlake::{AppendableTable, Location, Result, SqlSession, TableDirectory};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyMapping, PyTuple};

use crate::errors::expected;
use crate::filter::scalar;
use crate::options::location;
use crate::outgoing;
use crate::rows::Input;
use crate::snapshot::Snapshot;
use crate::table::Table;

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

pub fn entries<'py>(given: &Bound<'py, PyMapping>) -> PyResult<Vec<(String, Bound<'py, PyAny>)>> {
    given.items()?.extract()
}

pub fn values(given: &Bound<'_, PyAny>) -> PyResult<ParamValues> {
    if let Ok(named) = given.cast::<PyMapping>() {
        let named = entries(named)?.into_iter().map(|(name, value)| Ok((name, scalar(&value)?)));
        return Ok(named.collect::<PyResult<HashMap<_, _>>>()?.into());
    }
    if !given.is_instance_of::<PyList>() && !given.is_instance_of::<PyTuple>() {
        return Err(expected("params is a list or a dict", given));
    }
    Ok(given.try_iter()?.map(|value| scalar(&value?)).collect::<PyResult<Vec<_>>>()?.into())
}

pub struct Inputs {
    pub names: Vec<String>,
    providers: Vec<Provider>,
    catalog: Option<Location>,
}

impl Inputs {
    pub fn of(
        tables: Option<Bound<'_, PyMapping>>,
        catalog: Option<Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let tables = tables.as_ref().map(entries).transpose()?.unwrap_or_default();
        Ok(Self {
            providers: tables
                .iter()
                .map(|(name, table)| provider(name, table))
                .collect::<PyResult<_>>()?,
            names: tables.into_iter().map(|(name, _)| name).collect(),
            catalog: catalog.as_ref().map(location).transpose()?,
        })
    }

    /// With the schema that holds the given tables.
    pub async fn session(
        self,
        context: SessionContext,
    ) -> Result<(SqlSession, Arc<dyn SchemaProvider>)> {
        let session = SqlSession::new(context);
        for (name, table) in self.names.iter().zip(self.providers) {
            session.context().register_table(TableReference::bare(&name[..]), table.await?)?;
        }
        let own = session.context().state().schema_for_ref("any")?;
        Ok(match self.catalog {
            Some(place) => (session.with_catalog(TableDirectory::open_or_new(place).await?)?, own),
            None => (session, own),
        })
    }
}

pub fn context(memory_limit: Option<u64>) -> Result<SessionContext> {
    let (config, runtime) = ledgerlake::memory_limited(Default::default(), memory_limit)?;
    Ok(SessionContext::new_with_config_rt(config, runtime))
}
