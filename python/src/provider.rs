//! A snapshot as a table in the DataFusion Python package, which has its own copy of DataFusion.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Statistics};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionConfig;
use datafusion_ffi::table_provider::FFI_TableProvider;
use pyo3::exceptions::PyImportError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use tokio::runtime::Handle;

use crate::codec::codec;
use crate::forward::forward_async;
use crate::runtime::runtime;

/// The layout of what crosses changes with each major version, so nothing crosses before this.
fn check_version(py: Python<'_>) -> PyResult<()> {
    let theirs: String = py.import("datafusion")?.getattr("__version__")?.extract()?;
    let ours = datafusion_ffi::version();
    if theirs.split('.').next() == Some(&ours.to_string()) {
        return Ok(());
    }
    Err(PyImportError::new_err(format!(
        "this ledgerlake is built for DataFusion {ours}, but datafusion {theirs} is installed; \
         install datafusion=={ours}.*, or give the snapshot to SessionContext.from_arrow"
    )))
}

pub fn export(py: Python<'_>, table: Arc<dyn TableProvider>) -> PyResult<Bound<'_, PyCapsule>> {
    check_version(py)?;
    let runtime = runtime()?.handle().clone();
    let guest = Arc::new(Guest { table, runtime: runtime.clone() });
    let provider = FFI_TableProvider::new_with_ffi_codec(guest, true, Some(runtime), codec());
    PyCapsule::new_with_value(py, provider, c"datafusion_table_provider")
}

/// Plans each scan in this module's own runtime and session. The host's runtime is unknown to our
/// copy of Tokio, and its session gives expressions that pruning can't look into.
#[derive(Debug)]
struct Guest {
    table: Arc<dyn TableProvider>,
    runtime: Handle,
}

impl TableProvider for Guest {
    fn schema(&self) -> SchemaRef {
        self.table.schema()
    }

    fn table_type(&self) -> TableType {
        self.table.table_type()
    }

    fn statistics(&self) -> Option<Statistics> {
        self.table.statistics()
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        self.table.supports_filters_pushdown(filters)
    }

    forward_async!(Guest, scan => plan_scan);
}

impl Guest {
    async fn plan_scan(
        &self,
        host: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let config = SessionConfig::new().with_target_partitions(host.config().target_partitions());
        let session = SessionStateBuilder::new().with_config(config).build();
        let (table, projection) = (self.table.clone(), projection.cloned());
        // A limit counts the rows that pass every filter, also one that is left out here.
        let limit = limit.filter(|_| filters.is_empty());
        let known = filters.iter().filter(|filter| !calls_function(filter));
        let filters: Vec<_> = known.cloned().map(unnormalize_col).collect();
        let plan = async move {
            let scan = table.scan(&session, projection.as_ref(), &filters, limit).await?;
            complete(scan, &session, filters)
        };
        let task = {
            let _entered = self.runtime.enter();
            SpawnedTask::spawn(plan)
        };
        task.join().await.map_err(|panic| DataFusionError::ExecutionJoin(panic.into()))?
    }
}

/// The host's function may not be ours of that name, or may follow the host's settings.
fn calls_function(filter: &Expr) -> bool {
    let is_call = |part: &Expr| {
        Ok(match part {
            Expr::ScalarFunction(call) => call.name() != "get_field",
            other => matches!(other, Expr::HigherOrderFunction(_)),
        })
    };
    filter.exists(is_call).unwrap_or(true)
}

/// Does what the host's optimiser can't do to a foreign plan.
fn complete(
    scan: Arc<dyn ExecutionPlan>,
    session: &dyn Session,
    filters: Vec<Expr>,
) -> Result<Arc<dyn ExecutionPlan>> {
    let Some(source) = scan.downcast_ref::<DataSourceExec>().map(DataSourceExec::data_source)
    else {
        return Ok(scan);
    };
    // The host applies each filter to the rows, so one that is left out only skips less.
    let columns = DFSchema::try_from(scan.schema())?;
    let filters =
        filters.into_iter().flat_map(|filter| session.create_physical_expr(filter, &columns));
    let pushed = source.try_pushdown_filters(filters.collect(), session.config_options())?;
    let source = pushed.updated_node.unwrap_or_else(|| source.clone());
    // Partitions otherwise share one queue of files. The host can't refill that when it runs the
    // plan again, as a recursive query does, and would then get no rows.
    Ok(Arc::new(DataSourceExec::new(source.with_preserve_order(true).unwrap_or(source))))
}
