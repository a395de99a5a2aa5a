//! Plans a table that has a version clause as a scan of that point, and a
//! `ledger_…` function as a listing.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::catalog::TableProvider;
use datafusion::common::{ParamValues, TableReference};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{DdlStatement, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::TableFactor;

use super::clause::{Ask, By, Clause, misplaced};
use super::parse::{Parsed, clause_number};
use super::value;
use crate::engine;
use crate::error::{Error, Result};
use crate::history::Point;
use crate::ledger::Operation;
use crate::provider::{
    ChangesProvider, Followed, Follower, Listing, ListingProvider, LiveProvider, PointProvider,
    TableFactory,
};
use crate::table::Target;

/// Plans the statement. A clause that planning doesn't reach is an error.
pub async fn plan(
    state: &SessionState,
    parsed: Parsed,
    params: Option<&ParamValues>,
) -> Result<LogicalPlan> {
    let plan = match &parsed.statement {
        Statement::CreateExternalTable(create)
            if create.file_type.eq_ignore_ascii_case(TableFactory::FILE_TYPE) =>
        {
            value::with_plain_text(state).statement_to_plan(parsed.statement).await?
        }
        _ if parsed.clauses.is_empty() => engine::plan_statement(state, parsed.statement).await?,
        _ => plan_with_clauses(state.clone(), parsed, params).await?,
    };
    let plan = match params {
        Some(params) => plan.replace_params_with_values(params)?,
        None => plan,
    };
    Ok(engine::settle_view(state, plan)?)
}

async fn plan_with_clauses(
    mut state: SessionState,
    parsed: Parsed,
    params: Option<&ParamValues>,
) -> Result<LogicalPlan> {
    let requests = parsed.clauses.iter().map(|clause| Request::new(&state, clause, params));
    let planner = Arc::new(VersionedTables(requests.collect::<Result<_>>()?));
    state.register_relation_planner(planner.clone())?;
    let plan = engine::plan_statement(&state, parsed.statement).await?;
    for (request, clause) in planner.0.iter().zip(&parsed.clauses) {
        if !request.used.load(Ordering::Relaxed) {
            return Err(misplaced(clause.span));
        }
        if request.moves.load(Ordering::Relaxed)
            && matches!(plan, LogicalPlan::Ddl(DdlStatement::CreateView(_)))
        {
            return Err(Error::bad_input(format!(
                "the version clause{} could name another state later, but a view would keep today's; \
                 use a past time, an event, a tag or a branch, and give ledger_changes its last event",
                clause.span.start
            )));
        }
    }
    Ok(plan)
}

#[derive(Debug)]
enum Wanted {
    Rows(Point),
    Listing(Listing),
    Changes { after: Option<u64>, through: Option<u64> },
    Target(Operation, String),
}

/// A clause with its value worked out, and what planning finds out about it.
#[derive(Debug)]
struct Request {
    wanted: Wanted,
    used: AtomicBool,
    /// Whether it depends on `now()`, or is a time that isn't settled.
    moves: AtomicBool,
}

impl Request {
    fn new(state: &SessionState, clause: &Clause, params: Option<&ParamValues>) -> Result<Self> {
        let point =
            |by, value| value::point(state, by, value, params).map_err(|error| clause.blame(error));
        let (wanted, moves) = match &clause.ask {
            Ask::Rows(by, value) => {
                point(*by, value).map(|(point, moves)| (Wanted::Rows(point), moves))?
            }
            Ask::Changes(after, through) => {
                let through = through
                    .as_ref()
                    .map(|through| value::event(&value::constant(state, through, params)?));
                let (after, through) = (value::start(state, after, params)?, through.transpose()?);
                (Wanted::Changes { after, through }, through.is_none())
            }
            Ask::Target(operation, position) => {
                (Wanted::Target(*operation, position.clone()), false)
            }
            Ask::Events => (Wanted::Listing(Listing::Events), false),
            Ask::Snapshots => (Wanted::Listing(Listing::Snapshots), false),
            Ask::Segments(None) => (Wanted::Listing(Listing::Segments(Point::Latest)), false),
            Ask::Segments(Some(event)) => {
                (Wanted::Listing(Listing::Segments(point(By::Event, event)?.0)), false)
            }
        };
        Ok(Self { wanted, used: false.into(), moves: moves.into() })
    }

    /// The provider, and a name for its scan that no other rows have. DataFusion takes
    /// scans with equal names for equal, and merges their subqueries.
    fn provider(
        &self,
        followed: &Arc<Followed>,
        name: &TableReference,
    ) -> Result<(Arc<dyn TableProvider>, String)> {
        Ok(match &self.wanted {
            Wanted::Listing(listing) => (
                Arc::new(ListingProvider::new(followed.clone(), listing.clone())?),
                format!("{listing:?} of {name}"),
            ),
            &Wanted::Changes { after, through } => {
                let (feed, last) = followed.table.feed(after, through)?;
                let first = after.map_or(0, |after| after + 1);
                (
                    Arc::new(ChangesProvider(feed.into())),
                    format!("events {first} to {last} of {name}"),
                )
            }
            Wanted::Target(operation, position) => (
                Arc::new(Target::new(&followed.table, *operation, position.clone(), None)?),
                format!("{name} to {operation}"),
            ),
            // Left to be pinned with the rest, so that a view moves with the branch.
            Wanted::Rows(Point::Branch(branch)) => (
                Arc::new(LiveProvider::new(followed.table.on_branch(branch), followed.reloads)?),
                format!("{name} AS OF BRANCH {branch:?}"),
            ),
            Wanted::Rows(point) => {
                let reading = followed.table.reading(point.clone())?;
                self.moves.fetch_or(!reading.resolved.settled, Ordering::Relaxed);
                let scan_name = match reading.resolved.as_of_event {
                    Some(event) => format!("{name} AS OF EVENT {event}"),
                    None => format!("{name} AS OF SNAPSHOT '{}'", reading.snapshot.id),
                };
                (Arc::new(PointProvider::new(reading)), scan_name)
            }
        })
    }
}

#[derive(Debug)]
struct VersionedTables(Vec<Request>);

impl RelationPlanner for VersionedTables {
    fn plan_relation(
        &self,
        mut relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> datafusion::error::Result<RelationPlanning> {
        let TableFactor::Table { name, alias, version, .. } = &mut relation else {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        };
        let Some(request) = version.take().and_then(|version| self.0.get(clause_number(&version)?))
        else {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        };
        let (name, alias) = (context.object_name_to_table_reference(name.clone())?, alias.take());
        // DataFusion finds what the bare name means here, CTEs and catalogs included.
        let followed = ledger_table(&context.plan(relation)?, &name)?;
        let (provider, scan_name) =
            request.provider(&followed, &name).map_err(|error| error.within(&name))?;
        let scan = LogicalPlanBuilder::scan(
            TableReference::bare(scan_name),
            provider_as_source(provider),
            None,
        )?;
        request.used.store(true, Ordering::Relaxed);
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(
            scan.alias(name)?.build()?,
            alias,
        ))))
    }
}

/// A ledger table is planned as one alias over the scan of its follower. A view or
/// a CTE of one has more in between.
fn ledger_table(plan: &LogicalPlan, name: &TableReference) -> Result<Arc<Followed>> {
    let provider_of = |plan: &LogicalPlan| match plan {
        LogicalPlan::TableScan(scan) => source_as_provider(&scan.source).ok(),
        _ => None,
    };
    if let LogicalPlan::SubqueryAlias(alias) = plan
        && let Some(provider) = provider_of(&alias.input)
        && let Some(follower) = provider.downcast_ref::<Follower>()
    {
        return Ok(follower.followed.clone());
    }
    let what = match provider_of(plan) {
        Some(provider) if provider.is::<PointProvider>() => "is fixed at one point already",
        Some(_) => "isn't a ledger table",
        None => "is a view or a CTE; ask the table inside it",
    };
    Err(Error::bad_input(format!("{name} has no history to read: it {what}")))
}
