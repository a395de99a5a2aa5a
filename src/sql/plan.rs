//! From a parsed statement to a [`Query`].

use datafusion::common::{DFSchema, ParamValues, TableReference};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{self, DdlStatement, DropTable, LogicalPlan};
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use super::assignment::without_own_columns;
use super::edit::{Edit, innermost};
use super::insert::Insert;
use super::merge::Merge;
use super::parse::Parsed;
use super::read_files::FileContext;
use super::reload::{Reloads, look_up};
use super::session::SqlSession;
use super::tokens::syntax_error;
use super::transaction::OpenTransaction;
use super::write::{self, Write};
use super::{Query, bind, copy, relation};
use crate::error::{Error, Result};
use crate::log::Resolved;
use crate::provider::{LiveProvider, PlannedEdit, SessionOptions};
use crate::read::PinnedSnapshot;

impl SqlSession {
    /// `sql` is the statement as the user gave it.
    pub(super) async fn plan(
        &self,
        mut state: SessionState,
        mut parsed: Parsed,
        params: Option<ParamValues>,
        sql: &str,
    ) -> Result<Query> {
        let mut reloads = Reloads::default();
        reloads.named_in(&state, &parsed.statement).await?;
        let is_keyed = !SessionOptions::of(state.config_options()).idempotency_key.is_empty();
        let digest = is_keyed.then(|| write::digest(&parsed.text, params.as_ref())).transpose()?;
        if parsed.reads_files() {
            self.check_may_define("read_files")?;
            parsed.files = FileContext {
                table: written_table(&state, &mut parsed).await?,
                ..Default::default()
            };
        }
        let (text, inputs) = (parsed.text.clone(), parsed.files.inputs.clone());
        if let Some((name, edit, outline)) = plan_edit(&state, &mut parsed, params.as_ref()).await?
        {
            let write = Write { state: &state, text: &text, digest, inputs };
            return self.bind_edit(write, (name, edit, outline), reloads).await;
        }
        let insert = Insert::take_from(&state, &mut parsed).await?;
        let mut plan = relation::plan(&state, parsed, params.as_ref()).await?;
        plan = write::map_statement(plan, &mut |plan| match &insert {
            Some(insert) => insert.finish(&state, plan, params.as_ref()),
            None => copy::encode_cells(&mut state, plan),
        })?;
        self.allowed.verify_plan(&plan)?;
        if let LogicalPlan::Statement(logical_expr::Statement::Execute(_)) = plan {
            plan = self.context.execute_logical_plan(plan).await?.into_unoptimized_plan();
        }
        if let (Some(open), LogicalPlan::Ddl(definition)) = (OpenTransaction::of(&state), &plan)
            && !matches!(definition, DdlStatement::CreateMemoryTable(_))
        {
            open.check_write(None)?;
        }
        let mut snapshots = Vec::new();
        match &mut plan {
            // A view keeps its tables unpinned, to be bound each time it is read.
            LogicalPlan::Ddl(DdlStatement::CreateView(view)) => {
                view.definition = Some(sql.trim().to_owned())
            }
            LogicalPlan::Statement(_) => {}
            _ => {
                reloads.scanned_in(&plan).await?;
                snapshots = bind::bind([&mut plan], &state, self.remote.as_deref()).await?;
            }
        }
        if let Some(remote) = &self.remote {
            state = remote.adopt(state);
        }
        if let LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(_)) = &plan {
            // Its query needs this statement's rules and planner. The catalogs are shared.
            let context = SessionContext::new_with_state(state);
            return Ok(Query::new(context.execute_logical_plan(plan).await?, snapshots));
        }
        if matches!(plan, LogicalPlan::Ddl(_) | LogicalPlan::Statement(_)) {
            return Ok(Query::new(self.context.execute_logical_plan(plan).await?, snapshots));
        }
        let write = Write { state: &state, text: &text, digest, inputs };
        plan = write::map_statement(plan, &mut |plan| write.insert(plan, &snapshots))?;
        // The same state, so that `now()` is one instant in `AS OF` and in the query.
        Ok(Query::new(DataFrame::new(state, plan), snapshots))
    }

    async fn bind_edit(
        &self,
        write: Write<'_>,
        (name, mut edit, outline): Planned,
        mut reloads: Reloads,
    ) -> Result<Query> {
        let mut plans = vec![&mut edit.chosen];
        plans.extend(
            edit.source
                .iter_mut()
                .flat_map(|it| [&mut it.plan].into_iter().chain(&mut it.inserted)),
        );
        for plan in &plans {
            self.allowed.verify_plan(plan)?;
            reloads.scanned_in(plan).await?;
        }
        let mut snapshots = bind::bind(plans, write.state, None).await?;
        let shows_plan = matches!(outline, LogicalPlan::Explain(_));
        let plan = write::map_statement(outline, &mut |_| {
            write.edit(name.clone(), edit.clone(), &snapshots, shows_plan)
        })?;
        self.allowed.verify_plan(&plan)?;
        snapshots.push(PinnedSnapshot::clone(&edit.target.pinned));
        Ok(Query::new(DataFrame::new(write.state.clone(), plan), snapshots))
    }

    /// Allows `what` exactly when DataFusion's own changes to tables are allowed.
    pub(super) fn check_may_define(&self, what: &str) -> Result<()> {
        let like_it =
            DropTable { name: "t".into(), if_exists: false, schema: DFSchema::empty().into() };
        let verified =
            self.allowed.verify_plan(&LogicalPlan::Ddl(DdlStatement::DropTable(like_it)));
        verified.map_err(|_| Error::bad_input(format!("DDL not supported: {what}")))
    }
}

/// An edit's table and plans, and a plan that has any `EXPLAIN` around it.
type Planned = (TableReference, PlannedEdit, LogicalPlan);

/// `None` if the statement is no edit of a ledger table.
async fn plan_edit(
    state: &SessionState,
    parsed: &mut Parsed,
    params: Option<&ParamValues>,
) -> Result<Option<Planned>> {
    if let Some(merge) = Merge::of(state, parsed).await? {
        let (name, mut outline) = (merge.name.clone(), parsed.statement.clone());
        if let Some(statement) = innermost(&mut outline) {
            *statement = ast::Statement::Query(select_nothing()?);
        }
        let outline = state.statement_to_plan(outline).await?;
        return Ok(Some((
            name,
            Box::pin(merge.plan(state, parsed.clone(), params)).await?,
            outline,
        )));
    }
    let Some(edit) = Edit::take_from(state, parsed).await? else {
        return Ok(None);
    };
    let planned = relation::plan(state, parsed.clone(), params).await;
    let (outline, mut query) = (
        planned.map_err(|error| without_own_columns(error, &edit.position))?,
        LogicalPlan::default(),
    );
    let outline =
        write::map_statement(outline, &mut |inner| Ok(std::mem::replace(&mut query, inner)))?;
    Ok(Some((edit.name.clone(), edit.finish(state, query)?, outline)))
}

fn select_nothing() -> Result<Box<ast::Query>> {
    let parser = Parser::new(&GenericDialect).try_with_sql("SELECT 1");
    parser.and_then(|mut parser| parser.parse_query()).map_err(syntax_error)
}

/// The head of the ledger table that an `INSERT` or a `MERGE` writes to.
async fn written_table(state: &SessionState, parsed: &mut Parsed) -> Result<Option<Resolved>> {
    let mut statement = innermost(&mut parsed.statement).map(|statement| &*statement);
    if let Some(ast::Statement::Query(query)) = statement
        && let ast::SetExpr::Insert(inner) | ast::SetExpr::Merge(inner) = &*query.body
    {
        statement = Some(inner);
    }
    let name = match statement {
        Some(ast::Statement::Insert(ast::Insert {
            table: ast::TableObject::TableName(name),
            ..
        }))
        | Some(ast::Statement::Merge(ast::Merge {
            table: ast::TableFactor::Table { name, .. },
            ..
        })) => name.clone(),
        _ => return Ok(None),
    };
    let normalizes = state.config_options().sql_parser.enable_ident_normalization;
    let provider = look_up(state, object_name_to_table_reference(name, normalizes)?).await?;
    let live = provider.as_ref().and_then(|provider| provider.downcast_ref::<LiveProvider>());
    live.map(|live| live.live_table().table.context.latest()).transpose()
}
