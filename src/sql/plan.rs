//! From a parsed statement to a [`Query`].

use datafusion::common::ParamValues;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{self, DdlStatement, LogicalPlan};
use datafusion::prelude::{DataFrame, SessionContext};

use super::edit::Edit;
use super::insert::Insert;
use super::parse::Parsed;
use super::reload::Reloads;
use super::session::SqlSession;
use super::{Query, bind, copy, relation, write};
use crate::error::Result;
use crate::provider::SessionOptions;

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
        let statement =
            is_keyed.then(|| write::digest(&parsed.text, params.as_ref())).transpose()?;
        let edit = Edit::take_from(&state, &mut parsed).await?;
        let insert = Insert::take_from(&state, &mut parsed).await?;
        let planned = relation::plan(&state, parsed, params.as_ref()).await;
        let mut plan = planned.map_err(|error| edit.iter().fold(error, Edit::without_position))?;
        plan = write::map_statement(plan, &mut |plan| match &insert {
            Some(insert) => insert.finish(&state, plan, params.as_ref()),
            None => copy::encode_cells(&mut state, plan),
        })?;
        self.allowed.verify_plan(&plan)?;
        if let LogicalPlan::Statement(logical_expr::Statement::Execute(_)) = plan {
            plan = self.context.execute_logical_plan(plan).await?.into_unoptimized_plan();
        }
        let (mut snapshots, remote) =
            (Vec::new(), self.remote.as_deref().filter(|_| edit.is_none()));
        match &mut plan {
            // A view keeps its tables unpinned, to be bound each time it is read.
            LogicalPlan::Ddl(DdlStatement::CreateView(view)) => {
                view.definition = Some(sql.trim().to_owned())
            }
            LogicalPlan::Statement(_) => {}
            _ => {
                reloads.scanned_in(&plan).await?;
                let remote = remote.map(|remote| (remote, &state));
                (plan, snapshots) = bind::bind(plan, remote).await?;
            }
        }
        if let Some(remote) = remote {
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
        plan = write::map_statement(plan, &mut |plan| {
            write::direct(&state, plan, edit.as_ref(), &mut snapshots, statement)
        })?;
        if edit.is_some() {
            self.allowed.verify_plan(&plan)?;
            // With more, the chosen rows would have to be sorted back into their order.
            state.config_mut().options_mut().execution.target_partitions = 1;
        }
        // The same state, so that `now()` is one instant in `AS OF` and in the query.
        Ok(Query::new(DataFrame::new(state, plan), snapshots))
    }
}
