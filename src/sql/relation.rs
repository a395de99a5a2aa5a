//! Plans a table that has a version clause as a scan of that point.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::common::{ParamValues, TableReference};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::TableFactor;

use super::clause::misplaced;
use super::parse::{Parsed, clause_number};
use super::value;
use crate::error::{Error, Result};
use crate::history::Point;
use crate::provider::{LiveProvider, PointProvider};
use crate::table::AppendableTable;

/// Plans the statement. A clause that planning doesn't reach is an error.
pub async fn plan(
    state: &SessionState,
    parsed: Parsed,
    params: Option<&ParamValues>,
) -> Result<LogicalPlan> {
    let plan = if parsed.clauses.is_empty() {
        state.statement_to_plan(parsed.statement).await?
    } else {
        let points = parsed
            .clauses
            .iter()
            .map(|clause| Ok((value::point(state, clause, params)?, AtomicBool::new(false))));
        let planner = Arc::new(VersionedTables(points.collect::<Result<_>>()?));
        let mut state = state.clone();
        state.register_relation_planner(planner.clone())?;
        let plan = state.statement_to_plan(parsed.statement).await?;
        if let Some(unused) = planner.0.iter().position(|(_, used)| !used.load(Ordering::Relaxed)) {
            return Err(misplaced(parsed.clauses[unused].span));
        }
        plan
    };
    Ok(match params {
        Some(params) => plan.replace_params_with_values(params)?,
        None => plan,
    })
}

/// Each clause's point, and whether it was used.
#[derive(Debug)]
struct VersionedTables(Vec<(Point, AtomicBool)>);

impl RelationPlanner for VersionedTables {
    fn plan_relation(
        &self,
        mut relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> datafusion::error::Result<RelationPlanning> {
        let TableFactor::Table { name, alias, version, .. } = &mut relation else {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        };
        let Some((point, used)) =
            version.take().and_then(|version| self.0.get(clause_number(&version)?))
        else {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        };
        let (name, alias) = (context.object_name_to_table_reference(name.clone())?, alias.take());
        // DataFusion finds what the bare name means here, CTEs and catalogs included.
        let table = ledger_table(&context.plan(relation)?, &name)?;
        let reading = table.reading(point.clone()).map_err(|error| error.within(&name))?;
        // DataFusion takes scans with equal names for equal, and merges their subqueries.
        let scan_name = match reading.resolved.as_of_event {
            Some(event) => format!("{name} AS OF EVENT {event}"),
            None => format!("{name} AS OF SNAPSHOT {}", reading.snapshot.id),
        };
        let source = provider_as_source(Arc::new(PointProvider::unchecked(reading)));
        let plan = LogicalPlanBuilder::scan(TableReference::bare(scan_name), source, None)?
            .alias(name)?
            .build()?;
        used.store(true, Ordering::Relaxed);
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, alias))))
    }
}

fn ledger_table(plan: &LogicalPlan, name: &TableReference) -> Result<AppendableTable> {
    let what = match plan {
        LogicalPlan::TableScan(scan) => {
            let provider = source_as_provider(&scan.source)?;
            if let Some(live) = provider.downcast_ref::<LiveProvider>() {
                return Ok(live.table.clone());
            }
            if provider.is::<PointProvider>() {
                "is fixed at one point already"
            } else {
                "isn't a ledger table"
            }
        }
        _ => "is a view or a CTE; put the clause on the table inside it",
    };
    Err(Error::bad_input(format!("{name} can't take a version clause: it {what}")))
}
