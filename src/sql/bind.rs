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
use crate::error::Result;
use crate::history::Point;
use crate::provider::{ChangesProvider, Follower, PointProvider};
use crate::table::{Feed, Reading};

/// The plan over pinned tables, and one reading for each distinct point.
pub async fn bind(
    plan: LogicalPlan,
    remote: Option<(&dyn Remote, &SessionState)>,
) -> Result<(LogicalPlan, Vec<Reading>)> {
    let mut pins = Pins::default();
    let bound = plan.transform_up_with_subqueries(|node| {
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
    for reading in &pins.readings {
        match remote {
            Some((remote, state)) => remote.check(state, reading).await?,
            None => reading.check().await?,
        }
    }
    for feed in &pins.feeds {
        feed.check().await?;
    }
    Ok((bound.data, pins.readings))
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
    readings: Vec<Reading>,
    /// The state that each handle had when the statement first named it.
    newest: Vec<Reading>,
    feeds: Vec<Arc<Feed>>,
}

impl Pins {
    /// `None` for a scan of some other kind of table.
    fn pin(&mut self, scan: &TableScan) -> Result<Option<PointProvider>> {
        let Ok(provider) = source_as_provider(&scan.source) else {
            return Ok(None);
        };
        let (reading, schema) = if let Some(Follower { followed, schema }) = provider.downcast_ref()
        {
            let newest = || followed.table.reading(Point::Latest);
            (
                find_or_add(&mut self.newest, |known| known.table.is(&followed.table), newest)?,
                schema.clone(),
            )
        } else if let Some(point) = provider.downcast_ref::<PointProvider>() {
            (point.reading.recounted(), point.schema.clone())
        } else {
            self.feeds.extend(
                provider.downcast_ref::<ChangesProvider>().map(|changes| changes.0.clone()),
            );
            return Ok(None);
        };
        let identity = |reading: &Reading| {
            // Two unsettled times may yet come to mean different states.
            let unsettled = (!reading.resolved.settled).then(|| reading.resolved.point.clone());
            (reading.resolved.node, reading.resolved.as_of_event, unsettled)
        };
        let is_same = |known: &Reading| {
            known.table.shares_ledger_with(&reading.table) && identity(known) == identity(&reading)
        };
        let reading = find_or_add(&mut self.readings, is_same, || Ok(reading.clone()))?;
        let point = PointProvider { schema, checked: true, ..PointProvider::new(reading) };
        // Which columns are read is known only at the scan, and there may be none.
        point.check_columns(Some(&[]))?;
        Ok(Some(point))
    }
}

fn find_or_add(
    known: &mut Vec<Reading>,
    is_wanted: impl Fn(&Reading) -> bool,
    make: impl FnOnce() -> Result<Reading>,
) -> Result<Reading> {
    if let Some(found) = known.iter().find(|reading| is_wanted(reading)) {
        return Ok(found.clone());
    }
    let made = make()?;
    known.push(made.clone());
    Ok(made)
}
