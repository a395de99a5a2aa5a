//! Segments as a table that has each row's position as one more column.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::{Expr, Operator, TableType};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, Column};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::ProjectionExec;

use super::{Layout, Numbering, Scan};
use crate::engine::forward_async;
use crate::error::Result;

pub struct NumberedRows {
    scan: Scan,
    schema: SchemaRef,
}

impl NumberedRows {
    pub fn new(scan: Scan, numbering: Numbering) -> Self {
        let schema = numbering.schema(&scan.schema);
        Self { scan: Scan { numbering: Some(numbering), ..scan }, schema }
    }

    /// With positions that nobody needs.
    pub fn of(scan: Scan) -> Arc<dyn TableProvider> {
        let numbering = Numbering::of(Numbering::new_name(), &scan.segments);
        Arc::new(Self::new(scan, numbering))
    }

    pub async fn plan_scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let last = self.scan.schema.columns().len();
        let wanted = projection.cloned().unwrap_or_else(|| (0..=last).collect());
        let scan = Scan {
            layout: Layout::Parallel(session.config().target_partitions()),
            parquet: session.config_options().execution.parquet.clone(),
            ..self.scan.clone()
        };
        Ok(self.project(scan, &wanted, last).await?)
    }

    async fn project(
        &self,
        scan: Scan,
        wanted: &[usize],
        last: usize,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let mut read = Vec::from_iter(wanted.iter().copied().filter(|&at| at != last));
        let own = read.len();
        read.extend((own < wanted.len()).then_some([last, last + 1]).into_iter().flatten());
        let plan = Scan { projection: Some(read), ..scan }.into_plan().await?;
        let (schema, mut next) = (plan.schema(), 0..own);
        let column =
            |at| Arc::new(Column::new(schema.field(at).name(), at)) as Arc<dyn PhysicalExpr>;
        let values = wanted.iter().map(|&at| {
            let value = match (at != last).then(|| next.next()).flatten() {
                Some(read) => column(read),
                None => Arc::new(BinaryExpr::new(column(own), Operator::Plus, column(own + 1))),
            };
            (value, self.schema.field(at).name().clone())
        });
        Ok(Arc::new(ProjectionExec::try_new(Vec::from_iter(values), plan)?))
    }
}

impl fmt::Debug for NumberedRows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.scan.fmt(f)
    }
}

impl TableProvider for NumberedRows {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    forward_async!(NumberedRows, scan => plan_scan);
}
