//! Cuts the largest parts that a cluster can run out of a plan. The rest runs on the client.

use std::fmt::Write;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::SchemaRef;
use ballista_core::extension::SessionConfigExt;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::common::{TableReference, internal_err};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::eligible::{arrives_unchanged, may_leave, provider_of};
use super::job::{Job, with_stack};
use super::remote_table::RemoteTable;
use super::scans::Scans;
use super::{Cluster, ClusterLogicalCodec};
use crate::engine::forward_async;
use crate::provider::PointProvider;
use crate::scan::StreamExec;

#[derive(Debug)]
pub struct Planner {
    pub cluster: Cluster,
    pub local: Arc<dyn QueryPlanner + Send + Sync>,
}

impl Planner {
    async fn plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.local.create_physical_plan(&self.split(plan, session)?, session).await
    }
}

impl QueryPlanner for Planner {
    forward_async!(Planner, create_physical_plan => plan<'a, 'b>(
        plan: &'a LogicalPlan, session: &'b dyn Session
    ) -> Arc<dyn ExecutionPlan>);
}

impl Planner {
    fn split(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<LogicalPlan> {
        let (mut scans, analyses) = (Scans::new(), matches!(plan, LogicalPlan::Analyze(_)));
        let shipped = plan.clone().transform_up_with_subqueries(|node| match node {
            LogicalPlan::TableScan(scan) => ship(scan, session, &mut scans),
            other => Ok(Transformed::no(other)),
        })?;
        let codec =
            ClusterLogicalCodec::around(session.config().ballista_logical_extension_codec());
        let (scans, mut jobs) = (Arc::new(scans), 0);
        let split = shipped.data.transform_down_with_subqueries(|node| {
            if !may_leave(&node, &codec)? {
                return Ok(Transformed::no(node));
            }
            let sent = crate::engine::veiled(node.clone())?;
            if let Err(error) = with_stack(|| arrives_unchanged(&sent, session, &codec)) {
                let (step, cause) = (node.display().to_string(), error.find_root().message());
                tracing::warn!("the client runs {step:.100}, which can't be sent: {cause:.300}");
                return Ok(Transformed::no(node));
            }
            let (schema, outline) = (node.schema().clone(), outline(&node)?);
            let mut job = Job::new(&self.cluster, session, sent, scans.clone());
            (job.outline, job.analysis) = (outline, analyses.then(OnceLock::new));
            let rows = StreamExec::partitioned(job, schema.inner().clone(), 1);
            jobs += 1;
            let scan = TableScan {
                // Subqueries whose scans have the same names are taken for one.
                table_name: TableReference::bare(format!("job {jobs}")),
                source: provider_as_source(Arc::new(Planned(rows))),
                projection: None,
                projected_schema: schema,
                filters: Vec::new(),
                fetch: None,
                statistics_requests: Default::default(),
            };
            Ok(Transformed::new(LogicalPlan::TableScan(scan), true, TreeNodeRecursion::Jump))
        })?;
        Ok(split.data)
    }
}

/// Puts the segments that a scan needs in the place of its table.
fn ship(
    mut scan: TableScan,
    session: &dyn Session,
    scans: &mut Scans,
) -> Result<Transformed<LogicalPlan>> {
    if let Ok(provider) = source_as_provider(&scan.source)
        && let Some(point) = provider.downcast_ref::<PointProvider>().filter(|point| point.checked)
        // Whether it needs what was erased is found by reading, which nothing here can wait for.
        && let pinned = point.pinned.as_stored_now()
        && pinned.is_settled()
    {
        let point = PointProvider { pinned, ..point.clone() };
        let narrowed =
            point.narrowed(session, scan.projection.as_ref(), &scan.filters, scan.fetch)?;
        if let Some(url) = narrowed.files.store().url() {
            scan.source = provider_as_source(Arc::new(scans.ship(narrowed, url)?));
            // Each stands above the scan too.
            scan.filters.clear();
        } else {
            tracing::warn!("the client reads {}, which has no URL", narrowed.files.store());
        }
    }
    // DataFusion doesn't send a scan's limit. It stands above the scan too.
    scan.fetch = None;
    Ok(Transformed::yes(LogicalPlan::TableScan(scan)))
}

fn outline(plan: &LogicalPlan) -> Result<String> {
    let mut text = plan.display_indent().to_string();
    plan.apply_with_subqueries(|node| {
        if let Some(remote) =
            provider_of(node).as_ref().and_then(|t| t.downcast_ref::<RemoteTable>())
        {
            write!(text, "\n{}: {}", node.display(), remote.sent.table.description)?;
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(text)
}

/// A job, where the client's planner expects a table.
#[derive(Debug)]
struct Planned(Arc<dyn ExecutionPlan>);

impl Planned {
    async fn plan_scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        match projection {
            None => Ok(self.0.clone()),
            Some(_) => internal_err!("a plan was optimised again after it was split"),
        }
    }
}

impl TableProvider for Planned {
    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    forward_async!(Planned, scan => plan_scan);
}
