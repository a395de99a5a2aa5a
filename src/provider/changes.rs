//! The change feed as a table.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::StreamExt;

use crate::engine::forward_async;
use crate::read::Feed;
use crate::scan::StreamExec;

/// Its events are fixed when it is made. `sql::bind` makes its checks.
#[derive(Debug)]
pub struct ChangesProvider(pub Arc<Feed>);

impl ChangesProvider {
    async fn plan_scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let (feed, all) = (self.0.clone(), self.0.schema.fields());
        let columns = projection.cloned().unwrap_or_else(|| (0..all.len()).collect());
        let (schema, event) = (feed.schema.project(&columns)?.into(), all[all.len() - 1].name());
        Ok(StreamExec::plan("LedgerChanges".to_owned(), (schema, event), feed.rows(), move |_| {
            let columns = columns.clone();
            let batches = feed.read().filter_map(|(_, next)| std::future::ready(next.transpose()));
            Ok(batches.map(move |rows| Ok(rows?.project(&columns)?)).boxed())
        }))
    }
}

impl TableProvider for ChangesProvider {
    fn schema(&self) -> SchemaRef {
        self.0.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    forward_async!(ChangesProvider, scan => plan_scan);
}
