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
use super::read_files::{FileCall, FileContext};
use crate::engine;
use crate::error::{Error, ErrorKind, Result};
use crate::log::Point;
use crate::ops::edit::Target;
use crate::provider::{
    ChangesProvider, LiveProvider, LiveSource, LiveTable, MetadataProvider, MetadataTable,
    PointProvider, SessionOptions, TableFactory,
};
use crate::read::{Diff, Feed, PinnedSnapshot, Versions};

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
    let planner = Arc::new(VersionedTables(requests.collect::<Result<_>>()?, parsed.files.clone()));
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
    let in_use = parsed.clauses_in_use();
    for (number, (request, clause)) in planner.0.iter().zip(&parsed.clauses).enumerate() {
        if in_use.contains(&number) && !request.used.load(Ordering::Relaxed) {
            return Err(misplaced(clause.span));
        }
        let found = request.lookup.get().and_then(|lookup| lookup.peek()?.as_ref().ok());
        if (request.moves || found.is_some_and(|found| !found.is_settled))
            && matches!(plan, LogicalPlan::Ddl(DdlStatement::CreateView(_)))
        {
            return Err(Error::bad_input(format!(
                "the version clause{} could name another state later, but a view would keep today's; \
                 use a past time, an event, a tag or a branch, and give ledger_changes and ledger_diff their last event",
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
    Diff(Point, Point),
    Versions { since: u64 },
    Target(Operation, String),
    Files(FileCall),
    Given(Arc<dyn TableProvider>),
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
            ClauseKind::Diff(from, to) => {
                (Relation::Diff(at(&Some(*from.clone()))?, at(to)?), to.is_none())
            }
            ClauseKind::Versions(since) => {
                let since = since
                    .as_ref()
                    .map(|it| clause_value::event(&clause_value::constant(state, it, params)?));
                (Relation::Versions { since: since.transpose()?.unwrap_or(0) }, true)
            }
            ClauseKind::Files(arguments) => {
                (Relation::Files(FileCall::new(state, arguments, params)?), true)
            }
            ClauseKind::Given(rows) => (Relation::Given(rows.clone()), false),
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
    /// `table` is what the name stands for, which files and given rows don't need.
    async fn look_up(
        self,
        table: Result<Arc<LiveTable>>,
        name: TableReference,
        files: FileContext,
        without_erased: bool,
    ) -> Result<Found> {
        let scan_name = format!("{name} #{:08x}", rand::random::<u32>());
        match self {
            Relation::Files(call) => {
                Ok(Found { provider: call.survey(files).await?, scan_name, is_settled: true })
            }
            Relation::Given(provider) => {
                Ok(Found { provider, scan_name: "source".to_owned(), is_settled: true })
            }
            _ => self
                .look_up_in(table?, &name, without_erased)
                .await
                .map_err(|error| error.within(&name)),
        }
    }

    async fn look_up_in(
        self,
        live_table: Arc<LiveTable>,
        name: &TableReference,
        without_erased: bool,
    ) -> Result<Found> {
        let (mut is_settled, table) = (true, &live_table.table.context);
        let table = &table.without_erased(without_erased || table.without_erased);
        let (provider, scan_name): (Arc<dyn TableProvider>, _) = match &self {
            Relation::MetadataTable(listing) => (
                Arc::new(MetadataProvider::new(live_table.clone(), listing.clone()).await?),
                format!("{listing:?} of {name}"),
            ),
            &Relation::Changes { after, through } => {
                let feed = Feed::new(table, after, through).await?;
                let (first, last) = (after.map_or(0, |after| after + 1), feed.last());
                (
                    Arc::new(ChangesProvider::Changes(feed.into())),
                    format!("events {first} to {last} of {name}"),
                )
            }
            Relation::Diff(from, to) => (
                Arc::new(ChangesProvider::Diff(
                    Diff::between(table, from.clone(), to.clone()).await?.into(),
                )),
                format!("{name} from {from} to {to}"),
            ),
            &Relation::Versions { since } => (
                Arc::new(ChangesProvider::Versions(Versions::new(table, since).await?.into())),
                format!("versions of {name} since event {since}"),
            ),
            Relation::Files(_) | Relation::Given(_) => {
                return Err(Error::bad_input("that is no table"));
            }
            Relation::Target(operation, position) => (
                Arc::new(Target::new(table, *operation, position.clone())?),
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
                let pinned = PinnedSnapshot::at(table, point.clone()).await?;
                is_settled = pinned.resolved.settled;
                let scan_name = match pinned.resolved.as_of_event {
                    // A tag doesn't see an erasure that its branch then had.
                    Some(event) if pinned.is_settled() || event == pinned.resolved.seen() => {
                        format!("{name} AS OF EVENT {event}")
                    }
                    _ => format!("{name} AS OF SNAPSHOT '{}'", pinned.snapshot.id),
                };
                (Arc::new(PointProvider::new(pinned)), scan_name)
            }
        };
        Ok(Found { provider, scan_name, is_settled })
    }
}

#[derive(Debug)]
struct VersionedTables(Vec<Request>, FileContext);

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
        let table =
            context.plan(relation).map_err(Error::from).and_then(|plan| ledger_table(&plan, &name));
        let without_erased =
            SessionOptions::is_without_erased(context.context_provider().options());
        let start = || {
            request
                .wanted
                .clone()
                .look_up(table, name.clone(), self.1.clone(), without_erased)
                .boxed()
                .shared()
        };
        let found = request.lookup.get_or_init(start).clone().now_or_never();
        let found =
            found.unwrap_or_else(|| Err(Error::new(ErrorKind::Other, "it is still being read")));
        let Found { provider, scan_name, .. } = found?;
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
