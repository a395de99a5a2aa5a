//! The segments of one scan, as a table that travels from the client to the scheduler.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Statistics;
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::{hash_plan, partitioned_scan, wire};
use crate::engine::forward_async;
use crate::error::Result;

pub struct RemoteTable {
    pub sent: wire::RemoteTable,
    schema: SchemaRef,
}

/// The columns that a scan of `table` has before any projection.
pub fn schema_of(table: &wire::Table) -> Result<SchemaRef> {
    Ok(if table.is_only_hashed() {
        hash_plan::schema()
    } else {
        table.schema(0)?.declared().clone()
    })
}

impl RemoteTable {
    pub fn new(sent: wire::RemoteTable) -> Result<Self> {
        Ok(Self { schema: schema_of(&sent.table)?, sent })
    }

    async fn plan_scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let statistics = match &self.sent.statistics {
            Some(statistics) => statistics.try_into()?,
            None => Statistics::new_unknown(&self.schema),
        };
        let scan =
            partitioned_scan::scan(&self.sent, self.schema(), session.config().target_partitions());
        let scan = scan.with_statistics(statistics).with_limit(limit);
        Ok(partitioned_scan::plan(scan.with_projection_indices(projection.cloned())?))
    }
}

impl std::fmt::Debug for RemoteTable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Shipment").field(&self.sent.table.description).finish()
    }
}

/// It takes no filters: they stand above it, and reach the scan in the physical plan.
impl TableProvider for RemoteTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    forward_async!(RemoteTable, scan => plan_scan);
}
