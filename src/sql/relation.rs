//! Plans a table that has a version clause as a scan of that point, and a
//! `ledger_…` function as a listing.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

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
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use ledgerlake_core::event::Operation;

use super::clause::{Clause, ClauseKind, PointKind, misplaced};
use super::clause_value;
use super::parse::{Parsed, clause_number};
use crate::engine;
use crate::error::{Error, ErrorKind, Result};
use crate::log::Point;
use crate::ops::Target;
use crate::provider::{
    ChangesProvider, LiveProvider, LiveSource, LiveTable, MetadataProvider, MetadataTable,
    PointProvider, TableFactory,
};
use crate::read::{Feed, PinnedSnapshot};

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
            clause_value::with_plain_text(state).statement_to_plan(parsed.statement).await?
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
    // The planner can't wait for a store. It gives up instead, and starts again afterwards.
    let plan = loop {
        let planned = engine::plan_statement(&state, parsed.statement.clone()).await;
        match planner
            .0
            .iter()
            .filter_map(|request| request.lookup.get())
            .find(|it| it.peek().is_none())
        {
            Some(lookup) => _ = lookup.clone().await,
            None => break planned?,
        }
    };
    for (request, clause) in planner.0.iter().zip(&parsed.clauses) {
        if !request.used.load(Ordering::Relaxed) {
            return Err(misplaced(clause.span));
        }
        let found = request.lookup.get().and_then(|lookup| lookup.peek()?.as_ref().ok());
        if (request.moves || found.is_some_and(|found| !found.is_settled))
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

#[derive(Clone, Debug)]
enum Relation {
    Rows(Point),
    MetadataTable(MetadataTable),
    Changes { after: Option<u64>, through: Option<u64> },
    Target(Operation, String),
}

/// A clause with its value worked out, and what planning finds out about it.
#[derive(Debug)]
struct Request {
    wanted: Relation,
    used: AtomicBool,
    /// Whether it depends on `now()`.
    moves: bool,
    /// It starts once planning has found the table.
    lookup: OnceLock<Shared<BoxFuture<'static, Result<Found>>>>,
}

#[derive(Clone)]
struct Found {
    provider: Arc<dyn TableProvider>,
    /// One that no other rows have. DataFusion takes scans with equal names for equal, and merges
    /// their subqueries.
    scan_name: String,
    is_settled: bool,
}

impl Request {
    fn new(state: &SessionState, clause: &Clause, params: Option<&ParamValues>) -> Result<Self> {
        let point = |by, value| {
            clause_value::point(state, by, value, params).map_err(|error| clause.blame(error))
        };
        let at = |event: &Option<_>| -> Result<_> {
            let Some(event) = event else { return Ok(Point::Latest) };
            Ok(clause_value::point(state, PointKind::Event, event, params)
                .map_err(|error| clause.blame(error))?
                .0)
        };
        let (wanted, moves) = match &clause.kind {
            ClauseKind::Rows(by, value) => {
                point(*by, value).map(|(point, moves)| (Relation::Rows(point), moves))?
            }
            ClauseKind::Changes(after, through) => {
                let through = through.as_ref().map(|through| {
                    clause_value::event(&clause_value::constant(state, through, params)?)
                });
                let (after, through) =
                    (clause_value::start(state, after, params)?, through.transpose()?);
                (Relation::Changes { after, through }, through.is_none())
            }
            ClauseKind::Target(operation, position) => {
                (Relation::Target(*operation, position.clone()), false)
            }
            ClauseKind::Events => (Relation::MetadataTable(MetadataTable::Events), false),
            ClauseKind::Snapshots => (Relation::MetadataTable(MetadataTable::Snapshots), false),
            ClauseKind::Segments(event) => {
                (Relation::MetadataTable(MetadataTable::Segments(at(event)?)), false)
            }
            ClauseKind::Properties(event) => {
                (Relation::MetadataTable(MetadataTable::Properties(at(event)?)), false)
            }
        };
        Ok(Self { wanted, used: false.into(), moves, lookup: OnceLock::new() })
    }
}

impl Relation {
    async fn look_up(self, live_table: Arc<LiveTable>, name: TableReference) -> Result<Found> {
        let mut is_settled = true;
        let (provider, scan_name): (Arc<dyn TableProvider>, _) = match &self {
            Relation::MetadataTable(listing) => (
                Arc::new(MetadataProvider::new(live_table.clone(), listing.clone()).await?),
                format!("{listing:?} of {name}"),
            ),
            &Relation::Changes { after, through } => {
                let feed = Feed::new(&live_table.table.context, after, through).await?;
                let (first, last) = (after.map_or(0, |after| after + 1), feed.last);
                (
                    Arc::new(ChangesProvider(feed.into())),
                    format!("events {first} to {last} of {name}"),
                )
            }
            Relation::Target(operation, position) => (
                Arc::new(Target::new(
                    &live_table.table.context,
                    *operation,
                    position.clone(),
                    None,
                )?),
                format!("{name} to {operation}"),
            ),
            // Left to be pinned with the rest, so that a view moves with the branch.
            Relation::Rows(Point::Branch(branch)) => (
                Arc::new(LiveProvider::new(
                    live_table.table.on_branch(branch),
                    live_table.reloads,
                )?),
                format!("{name} AS OF BRANCH {branch:?}"),
            ),
            Relation::Rows(point) => {
                let pinned = PinnedSnapshot::at(&live_table.table.context, point.clone()).await?;
                is_settled = pinned.resolved.settled;
                let scan_name = match pinned.resolved.as_of_event {
                    Some(event) => format!("{name} AS OF EVENT {event}"),
                    None => format!("{name} AS OF SNAPSHOT '{}'", pinned.snapshot.id),
                };
                (Arc::new(PointProvider::new(pinned)), scan_name)
            }
        };
        Ok(Found { provider, scan_name, is_settled })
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
        let live_table = ledger_table(&context.plan(relation)?, &name)?;
        let start = || request.wanted.clone().look_up(live_table, name.clone()).boxed().shared();
        let found = request.lookup.get_or_init(start).clone().now_or_never();
        let found =
            found.unwrap_or_else(|| Err(Error::new(ErrorKind::Other, "it is still being read")));
        let Found { provider, scan_name, .. } = found.map_err(|error| error.within(&name))?;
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
fn ledger_table(plan: &LogicalPlan, name: &TableReference) -> Result<Arc<LiveTable>> {
    let provider_of = |plan: &LogicalPlan| match plan {
        LogicalPlan::TableScan(scan) => source_as_provider(&scan.source).ok(),
        _ => None,
    };
    if let LogicalPlan::SubqueryAlias(alias) = plan
        && let Some(provider) = provider_of(&alias.input)
        && let Some(live_source) = provider.downcast_ref::<LiveSource>()
    {
        return Ok(live_source.live_table.clone());
    }
    let what = match provider_of(plan) {
        Some(provider) if provider.is::<PointProvider>() => "is fixed at one point already",
        Some(_) => "isn't a ledger table",
        None => "is a view or a CTE; ask the table inside it",
    };
    Err(Error::bad_input(format!("{name} has no history to read: it {what}")))
}
