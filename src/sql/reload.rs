//! Reloads the tables that ask for it, once for each statement.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::Statement;

use crate::error::Result;
use crate::provider::{LiveProvider, LiveSource, LiveTable, MetadataProvider};

#[derive(Default)]
pub struct Reloads(Vec<Arc<LiveTable>>);

/// What the session's catalogs have under this name.
pub async fn look_up(
    state: &SessionState,
    name: TableReference,
) -> Result<Option<Arc<dyn TableProvider>>> {
    let Ok(schema) = state.schema_for_ref(name.clone()) else {
        return Ok(None);
    };
    Ok(schema.table(name.table()).await?)
}

impl Reloads {
    /// Before planning, so that the statement sees the newest columns and points.
    pub async fn named_in(&mut self, state: &SessionState, statement: &Statement) -> Result<()> {
        for name in state.resolve_table_references(statement)? {
            // Planning looks the name up again, and reports any failure.
            let provider = look_up(state, name).await.ok().flatten();
            if let Some(live) =
                provider.as_ref().and_then(|provider| provider.downcast_ref::<LiveProvider>())
            {
                self.reload(live.live_table().clone()).await?;
            }
        }
        Ok(())
    }

    /// After planning, for the tables inside views.
    pub async fn scanned_in(&mut self, plan: &LogicalPlan) -> Result<()> {
        let mut scanned = Vec::new();
        plan.apply_with_subqueries(|node| {
            if let LogicalPlan::TableScan(scan) = node
                && let Ok(provider) = source_as_provider(&scan.source)
            {
                scanned.extend(
                    provider
                        .downcast_ref::<LiveSource>()
                        .map(|live_source| live_source.live_table.clone()),
                );
                scanned.extend(
                    provider
                        .downcast_ref::<MetadataProvider>()
                        .map(|listing| listing.live_table.clone()),
                );
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        for live_table in scanned {
            self.reload(live_table).await?;
        }
        Ok(())
    }

    async fn reload(&mut self, live_table: Arc<LiveTable>) -> Result<()> {
        if live_table.reloads
            && !self
                .0
                .iter()
                .any(|done| done.table.context.shares_log_with(&live_table.table.context))
        {
            live_table.table.reload().await?;
            self.0.push(live_table);
        }
        Ok(())
    }
}
