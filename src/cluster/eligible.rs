//! Which plans Ballista 55 runs as one process would.

use std::sync::Arc;

use datafusion::catalog::{Session, TableProvider};
use datafusion::common::plan_err;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::datasource::listing::ListingTable;
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction};
use datafusion::logical_expr::{
    Expr, FetchType, JoinType, Limit, LogicalPlan, ReversedUDAF, ReversedUDWF, SkipType, TableScan,
    Window, WindowFunctionDefinition,
};
use datafusion::optimizer::scalar_subquery_to_join::ScalarSubqueryToJoin;
use datafusion::optimizer::{Optimizer, OptimizerContext};
use datafusion_proto::bytes::{
    logical_plan_from_bytes_with_extension_codec, logical_plan_to_bytes_with_extension_codec,
};
use datafusion_proto::logical_plan::LogicalExtensionCodec;

use super::remote_table::RemoteTable;

/// Protobuf reads messages 100 deep, and each step of a plan takes two.
const MAX_DEPTH: usize = 50;

/// Whether `plan` reads a table, and the cluster has all that it reads and would do the same.
pub fn may_leave(plan: &LogicalPlan, codec: &dyn LogicalExtensionCodec) -> Result<bool> {
    if matches!(plan, LogicalPlan::Subquery(_)) || !is_within(plan, MAX_DEPTH)? {
        return Ok(false);
    }
    let mut reads = false;
    let walked = plan.apply_with_subqueries(|node| {
        reads |= matches!(node, LogicalPlan::TableScan(_));
        Ok(go_on_if(is_sound(node, codec)?))
    })?;
    Ok(reads && walked != TreeNodeRecursion::Stop)
}

fn go_on_if(holds: bool) -> TreeNodeRecursion {
    if holds { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Stop }
}

fn is_within(plan: &LogicalPlan, depth: usize) -> Result<bool> {
    let mut visit = |below: &LogicalPlan| Ok(go_on_if(depth > 1 && is_within(below, depth - 1)?));
    let walked = plan.apply_children(&mut visit)?.visit_sibling(|| plan.apply_subqueries(visit))?;
    Ok(walked != TreeNodeRecursion::Stop)
}

fn is_sound(step: &LogicalPlan, codec: &dyn LogicalExtensionCodec) -> Result<bool> {
    use LogicalPlan::*;
    let has_subquery =
        step.apply_subqueries(|_| Ok(TreeNodeRecursion::Stop))? == TreeNodeRecursion::Stop;
    Ok(match step {
        Filter(_) | Projection(_) => true,
        _ if has_subquery => false,
        Dml(_) | Copy(_) | Ddl(_) | Statement(_) | DescribeTable(_) => false,
        Explain(_) | Analyze(_) | RecursiveQuery(_) => false,
        // A task gets no partition of the other branches. A sort there then panics, and the
        // scheduler drops a status whose metrics it doesn't expect, and waits for ever.
        Union(_) => false,
        // Without keys each task has all of one side, and decides alone which rows had no match.
        Join(join) if join.on.is_empty() => join.join_type == JoinType::Inner,
        // It would be one task, and refused unless one side is small.
        Join(join) => !join.null_aware,
        // The scheduler turns it into such a join, which also wouldn't refuse a second row.
        Subquery(inner) => is_one_row_in_one_task(&inner.subquery),
        Window(window) => keeps_its_meaning(window)?,
        Limit(limit) => fits_32_bits(limit)?,
        TableScan(scan) => provider_of(step).is_some_and(|table| is_shared(scan, table, codec)),
        // It stays with its limit, or the client could sort its rows again in between.
        Sort(sort) => sort.fetch.is_none_or(|rows| u32::try_from(rows).is_ok()),
        Aggregate(_) | Distinct(_) | Repartition(_) | SubqueryAlias(_) | Unnest(_) => true,
        Values(_) | EmptyRelation(_) | Extension(_) => true,
    })
}

fn is_one_row_in_one_task(plan: &LogicalPlan) -> bool {
    use LogicalPlan::*;
    match plan {
        Filter(_) | Projection(_) | SubqueryAlias(_) => {
            plan.inputs().into_iter().all(is_one_row_in_one_task)
        }
        Aggregate(aggregate) => aggregate.group_expr.is_empty(),
        Limit(limit) => matches!(limit.get_fetch_type(), Ok(FetchType::Literal(Some(..=1)))),
        Sort(sort) => sort.fetch.is_some_and(|rows| rows <= 1),
        _ => false,
    }
}

/// A window function reaches an executor without its `FILTER` and `IGNORE NULLS`, and without
/// the note that it was turned round to suit rows that come in the opposite order.
fn keeps_its_meaning(window: &Window) -> Result<bool> {
    let may_be_sorted = window.input.exists(|step| {
        use LogicalPlan::*;
        Ok(match step {
            Filter(_) | Projection(_) | SubqueryAlias(_) | Aggregate(_) => false,
            _ => !provider_of(step).is_some_and(|table| table.is::<RemoteTable>()),
        })
    })?;
    let is_changed = |call: &WindowFunction| {
        let has_direction = match &call.fun {
            WindowFunctionDefinition::AggregateUDF(function) => {
                matches!(function.reverse_udf(), ReversedUDAF::Reversed(_))
            }
            WindowFunctionDefinition::WindowUDF(function) => {
                matches!(function.reverse_expr(), ReversedUDWF::Reversed(_))
            }
        };
        call.params.filter.is_some()
            || call.params.null_treatment == Some(NullTreatment::IgnoreNulls)
            || (has_direction && may_be_sorted)
    };
    for expr in &window.window_expr {
        if expr.exists(|part| Ok(matches!(part, Expr::WindowFunction(call) if is_changed(call))))? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Larger numbers are cut short on their way to an executor.
fn fits_32_bits(limit: &Limit) -> Result<bool> {
    Ok(match (limit.get_skip_type()?, limit.get_fetch_type()?) {
        (SkipType::Literal(skip), FetchType::Literal(Some(fetch))) => {
            u32::try_from(skip.saturating_add(fetch)).is_ok()
        }
        _ => false,
    })
}

pub fn provider_of(step: &LogicalPlan) -> Option<Arc<dyn TableProvider>> {
    match step {
        LogicalPlan::TableScan(scan) => source_as_provider(&scan.source).ok(),
        _ => None,
    }
}

/// Another machine may have other files at a local path, or none, and only a ledger would tell.
fn is_shared(
    scan: &TableScan,
    table: Arc<dyn TableProvider>,
    codec: &dyn LogicalExtensionCodec,
) -> bool {
    match table.downcast_ref::<ListingTable>() {
        Some(files) => files.table_paths().iter().all(|url| url.scheme() != "file"),
        None if table.is::<RemoteTable>() => true,
        None => codec.try_encode_table_provider(&scan.table_name, table, &mut Vec::new()).is_ok(),
    }
}

/// DataFusion can't write every plan, and reads some back as others.
pub fn arrives_unchanged(
    plan: &LogicalPlan,
    session: &dyn Session,
    codec: &dyn LogicalExtensionCodec,
) -> Result<()> {
    let bytes = logical_plan_to_bytes_with_extension_codec(plan, codec)?;
    let arrived = logical_plan_from_bytes_with_extension_codec(&bytes, &session.task_ctx(), codec)?;
    join_subqueries(arrived.clone())?;
    let (sent, arrived) = (plan, &arrived);
    let types = |plan: &LogicalPlan| -> Vec<_> {
        plan.schema().fields().iter().map(|field| field.data_type().clone()).collect()
    };
    let [sent_text, arrived_text] = [sent, arrived].map(|plan| plan.display_indent().to_string());
    match sent_text.lines().zip(arrived_text.lines()).find(|(sent, arrived)| sent != arrived) {
        None if sent_text == arrived_text && types(sent) == types(arrived) => Ok(()),
        None => plan_err!("it would arrive with other columns"),
        Some((_, line)) => plan_err!("it would arrive as {}", line.trim()),
    }
}

/// As the scheduler will. It fails where two columns then have one name.
fn join_subqueries(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut options = ConfigOptions::new();
    options.optimizer.enable_physical_uncorrelated_scalar_subquery = false;
    let context = OptimizerContext::new_with_config_options(options.into()).with_max_passes(1);
    let rule = Arc::new(ScalarSubqueryToJoin::new());
    Optimizer::with_rules(vec![rule]).optimize(plan, &context, |_, _| {})
}
