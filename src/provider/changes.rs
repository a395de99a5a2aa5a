//! The change feed as a table, and the two that are worked out from it.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::StreamExt;

use super::SessionOptions;
use super::point::all_inexact;
use crate::engine::forward_async;
use crate::execution::Executor;
use crate::read::{Diff, Feed, Versions};
use crate::scan::StreamExec;
use crate::scan::row_bytes_on_record;

/// Its events are fixed when it is made. `sql::bind` makes its checks.
#[derive(Clone, Debug)]
pub enum ChangesProvider {
    Changes(Arc<Feed>),
    Diff(Arc<Diff>),
    Versions(Arc<Versions>),
}

impl ChangesProvider {
    pub fn feed(&self) -> &Arc<Feed> {
        match self {
            Self::Changes(feed) => feed,
            Self::Diff(diff) => &diff.feed,
            Self::Versions(versions) => &versions.feed,
        }
    }

    /// Whether rows that fail the filter can be left out before they are netted and paired.
    fn may_narrow_by(&self, filter: &Expr) -> bool {
        let columns = self.feed().columns.declared();
        let is_known_early = |name: &str| match (columns.index_of(name), self) {
            (Ok(at), Self::Diff(diff)) => diff.key.is_empty() || diff.key.contains(&at),
            (found, _) => found.is_ok(),
        };
        !filter.is_volatile() && filter.column_refs().iter().all(|it| is_known_early(&it.name))
    }

    async fn plan_scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let filters = Vec::from_iter(filters.iter().filter(|it| self.may_narrow_by(it)).cloned());
        // Netting compares whole rows.
        let read = projection.filter(|_| matches!(self, Self::Changes(_))).map(Vec::as_slice);
        let without_erased = SessionOptions::is_without_erased(session.config_options());
        self.feed().check_erased(read, Some((session, &filters)), without_erased).await?;
        let (feed, all) = (self.feed().narrowed(session, &filters).await?, self.schema());
        let columns = projection.cloned().unwrap_or_else(|| (0..all.fields().len()).collect());
        let (name, ordered_by) = match self {
            Self::Changes(_) => ("LedgerChanges", all.fields().last().map(|it| &it.name()[..])),
            Self::Diff(_) => ("LedgerDiff", None),
            Self::Versions(_) => ("LedgerVersions", None),
        };
        let (total, kept) = (self.feed().segments().len(), feed.segments().len());
        let description =
            format!("{name}: segments_total={total}, segments_skipped={}", total - kept);
        let (schema, this) = (all.project(&columns)?.into(), self.clone());
        let size = (feed.rows(), row_bytes_on_record(&self.feed().segments()));
        Ok(StreamExec::plan(description, (schema, ordered_by), size, move |context| {
            // A receipt's session may not spill, but these sorts give the same rows if they do.
            let runtime =
                Some(context.runtime_env()).filter(|it| it.disk_manager.tmp_files_enabled());
            let batches = match &this {
                Self::Changes(_) => feed.batches(),
                Self::Diff(diff) => diff.rows(&Executor(runtime), feed.batches()),
                Self::Versions(versions) => versions.rows(&Executor(runtime), feed.batches()),
            };
            let columns = columns.clone();
            Ok(batches.map(move |rows| Ok(rows?.project(&columns)?)).boxed())
        }))
    }
}

impl TableProvider for ChangesProvider {
    fn schema(&self) -> SchemaRef {
        match self {
            Self::Changes(feed) => feed.schema.clone(),
            Self::Diff(diff) => diff.schema.clone(),
            Self::Versions(versions) => versions.schema.clone(),
        }
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> EngineResult<Vec<TableProviderFilterPushDown>> {
        all_inexact(filters)
    }

    forward_async!(ChangesProvider, scan => plan_scan);
}
