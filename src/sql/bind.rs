//! Pins each ledger table of a plan to one state, and checks it.
//!
//! This runs on the plan as written. The optimiser removes the scan from
//! `LIMIT 0` and `WHERE false`, and those must be refused like any other read.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};

use super::Remote;
use super::transaction::OpenTransaction;
use crate::error::Result;
use crate::provider::{ChangesProvider, LiveSource, PointProvider};
use crate::read::{Feed, PinnedSnapshot};

/// Pins the tables of a statement's plans, and gives one reading for each distinct point.
pub async fn bind<'a>(
    plans: impl IntoIterator<Item = &'a mut LogicalPlan>,
    state: &SessionState,
    remote: Option<&dyn Remote>,
) -> Result<Vec<PinnedSnapshot>> {
    let mut pins = Pins { transaction: OpenTransaction::of(state), ..Pins::default() };
    for plan in plans {
        let bound = std::mem::take(plan).transform_up_with_subqueries(|node| {
            if is_plain_aggregate(&node) {
                return node.transform_down(allow_exact_extremes);
            }
            let LogicalPlan::TableScan(mut scan) = node else {
                return Ok(Transformed::no(node));
            };
            let changed =
                pins.pin(&scan)?.map(|point| scan.source = provider_as_source(Arc::new(point)));
            Ok(Transformed::new_transformed(LogicalPlan::TableScan(scan), changed.is_some()))
        })?;
        *plan = bound.data;
    }
    for pinned in &pins.snapshots {
        match remote {
            Some(remote) => remote.check(state, pinned).await?,
            None => pinned.check().await?,
        }
    }
    for feed in &pins.feeds {
        feed.check().await?;
        pins.snapshots.extend(feed.points());
    }
    Ok(pins.snapshots)
}

/// Whether this is like `SELECT min(a), count(*) FROM t`, with no expression
/// between the table and the aggregates.
fn is_plain_aggregate(node: &LogicalPlan) -> bool {
    let LogicalPlan::Aggregate(aggregate) = node else {
        return false;
    };
    let mut input = &*aggregate.input;
    while let LogicalPlan::SubqueryAlias(alias) = input {
        input = &alias.input;
    }
    let is_plain = |expr: &Expr| {
        let computed = |part: &Expr| {
            Ok(!matches!(
                part,
                Expr::Alias(_) | Expr::AggregateFunction(_) | Expr::Column(_) | Expr::Literal(..)
            ))
        };
        matches!(expr.exists(computed), Ok(false))
    };
    matches!(input, LogicalPlan::TableScan(_))
        && aggregate.group_expr.is_empty()
        && aggregate.aggr_expr.iter().all(is_plain)
}

fn allow_exact_extremes(
    mut node: LogicalPlan,
) -> datafusion::error::Result<Transformed<LogicalPlan>> {
    if let LogicalPlan::TableScan(scan) = &mut node
        && let Ok(provider) = source_as_provider(&scan.source)
        && let Some(mut point) = provider.downcast_ref::<PointProvider>().cloned()
    {
        point.exact_extremes = true;
        scan.source = provider_as_source(Arc::new(point));
    }
    Ok(Transformed::yes(node))
}

#[derive(Default)]
struct Pins {
    snapshots: Vec<PinnedSnapshot>,
    /// The state that each handle had when the statement first named it.
    newest: Vec<PinnedSnapshot>,
    feeds: Vec<Arc<Feed>>,
    transaction: Option<Arc<OpenTransaction>>,
}

impl Pins {
    /// `None` for a scan of some other kind of table.
    fn pin(&mut self, scan: &TableScan) -> Result<Option<PointProvider>> {
        let Ok(provider) = source_as_provider(&scan.source) else {
            return Ok(None);
        };
        let (pinned, schema) = if let Some(LiveSource { live_table, schema }) =
            provider.downcast_ref()
        {
            // A view has its tables from before the transaction.
            let joined = self.transaction.as_ref().map(|open| open.join(live_table)).transpose()?;
            let live_table = joined.as_ref().map_or(live_table, |it| it.live_table());
            let newest = || PinnedSnapshot::latest(&live_table.table.context);
            (
                find_or_add(
                    &mut self.newest,
                    |known| known.table.reads_same_as(&live_table.table.context),
                    newest,
                )?,
                schema.clone(),
            )
        } else if let Some(point) = provider.downcast_ref::<PointProvider>() {
            (point.pinned.recounted(), point.schema.clone())
        } else {
            self.feeds.extend(
                provider.downcast_ref::<ChangesProvider>().map(|changes| changes.feed().clone()),
            );
            return Ok(None);
        };
        let identity = |pinned: &PinnedSnapshot| {
            // Two unsettled times may yet come to mean different states.
            let unsettled = (!pinned.resolved.settled).then(|| pinned.resolved.point.clone());
            (Arc::as_ptr(&pinned.resolved.node).addr(), pinned.resolved.as_of_event, unsettled)
        };
        let last_erasure = pinned.table.log().state(|state| state.last_erasure());
        let erasures_seen =
            |pinned: &PinnedSnapshot| last_erasure.min(Some(pinned.resolved.seen()));
        let is_same = |known: &PinnedSnapshot| {
            known.table.shares_log_with(&pinned.table)
                && known.table.without_erased == pinned.table.without_erased
                && erasures_seen(known) == erasures_seen(&pinned)
                && identity(known) == identity(&pinned)
        };
        let pinned = find_or_add(&mut self.snapshots, is_same, || Ok(pinned.clone()))?;
        let point = PointProvider { schema, checked: true, ..PointProvider::new(pinned) };
        // Which columns are read is known only at the scan, and there may be none.
        point.check_columns(Some(&[]))?;
        Ok(Some(point))
    }
}

fn find_or_add(
    known: &mut Vec<PinnedSnapshot>,
    is_wanted: impl Fn(&PinnedSnapshot) -> bool,
    make: impl FnOnce() -> Result<PinnedSnapshot>,
) -> Result<PinnedSnapshot> {
    if let Some(found) = known.iter().find(|pinned| is_wanted(pinned)) {
        return Ok(found.clone());
    }
    let made = make()?;
    known.push(made.clone());
    Ok(made)
}
