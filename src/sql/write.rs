//! Gives a planned statement that writes to a ledger table its [`TableSink`].

use std::sync::Arc;

use datafusion::common::{ParamValues, TableReference};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::execution::SessionState;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{DmlStatement, LogicalPlan, LogicalPlanBuilder, WriteOp};
use ledgerlake_core::digest::{Fingerprint, Hasher};
use ledgerlake_core::schema::encode_value;

use super::tokens::{dialect, tokenize};
use super::transaction::OpenTransaction;
use crate::context::TableContext;
use crate::error::{Error, Result};
use crate::log::Point;
use crate::ops::InputList;
use crate::provider::{LiveProvider, PlannedEdit, TableSink, WriteKind};
use crate::read::{PinnedSnapshot, shape};

/// Changes the statement itself, or the one that it explains.
pub fn map_statement(
    plan: LogicalPlan,
    change: &mut dyn FnMut(LogicalPlan) -> Result<LogicalPlan>,
) -> Result<LogicalPlan> {
    let mut inside =
        |inner: Arc<LogicalPlan>| map_statement(Arc::unwrap_or_clone(inner), change).map(Arc::new);
    Ok(match plan {
        LogicalPlan::Explain(mut explain) => {
            explain.plan = inside(explain.plan)?;
            LogicalPlan::Explain(explain)
        }
        LogicalPlan::Analyze(mut analyze) => {
            analyze.input = inside(analyze.input)?;
            LogicalPlan::Analyze(analyze)
        }
        other => return change(other),
    })
}

/// What a statement's sink needs beside its rows.
pub struct Write<'a> {
    pub state: &'a SessionState,
    /// The statement, as it was given.
    pub text: &'a str,
    /// What an idempotency key is kept with.
    pub digest: Option<Fingerprint>,
    pub inputs: InputList,
}

impl Write<'_> {
    /// Gives an `INSERT` into a ledger table its sink. `plan` is bound, and `snapshots` are its own.
    pub fn insert(&self, plan: LogicalPlan, snapshots: &[PinnedSnapshot]) -> Result<LogicalPlan> {
        let LogicalPlan::Dml(DmlStatement { table_name, target, op, input, .. }) = &plan else {
            return Ok(plan);
        };
        let provider = source_as_provider(target).ok();
        match (op, provider.as_ref().and_then(|provider| provider.downcast_ref::<LiveProvider>())) {
            (&WriteOp::Insert(op), Some(live)) => {
                let table = &live.live_table().table.context;
                self.sink((table_name.clone(), table), op.into(), input.clone(), snapshots)
            }
            _ => OpenTransaction::of(self.state)
                .map_or(Ok(()), |it| it.check_write(None))
                .map(|()| plan),
        }
    }

    /// The edit's plans are bound, and `snapshots` are theirs. With `shows_plan` it is only explained.
    pub fn edit(
        &self,
        name: TableReference,
        edit: PlannedEdit,
        snapshots: &[PinnedSnapshot],
        shows_plan: bool,
    ) -> Result<LogicalPlan> {
        let input = if shows_plan {
            edit.chosen.clone()
        } else {
            LogicalPlanBuilder::empty(false).build()?
        };
        let table = edit.target.pinned.table.clone();
        self.sink((name, &table), WriteKind::Edit(edit.into()), input.into(), snapshots)
    }

    fn sink(
        &self,
        (name, table): (TableReference, &TableContext),
        work: WriteKind,
        input: Arc<LogicalPlan>,
        snapshots: &[PinnedSnapshot],
    ) -> Result<LogicalPlan> {
        // SQL's own transactions see to that themselves.
        let is_other =
            |read: &PinnedSnapshot| read.table.staging().is_some() && read.table.id() != table.id();
        if OpenTransaction::of(self.state).is_none() && snapshots.iter().any(is_other) {
            return Err(Error::bad_input(format!(
                "a transaction can write to only one table, so {name} can't take rows from it; commit it first"
            )));
        }
        let sink = TableSink::new(
            writing(self.state, table, self.text)?,
            work,
            input.schema().inner().clone(),
        );
        let (read_at, statement, inputs) =
            (read_at(table, snapshots), self.digest, self.inputs.clone());
        let sink = provider_as_source(Arc::new(TableSink { read_at, statement, inputs, ..sink }));
        Ok(LogicalPlan::Dml(DmlStatement::new(
            name,
            sink,
            WriteOp::Insert(InsertOp::Append),
            input,
        )))
    }
}

/// The handle through which the statement `sql` writes to `table`, if it may.
pub fn writing(state: &SessionState, table: &TableContext, sql: &str) -> Result<TableContext> {
    OpenTransaction::of(state).map_or(Ok(()), |open| open.check_write(Some(table)))?;
    let statement = shape_of(state, sql)?;
    Ok(table.with_info(|info| info.statement = Some(statement)))
}

pub fn shape_of(state: &SessionState, sql: &str) -> Result<String> {
    Ok(shape(tokenize(&*dialect(state)?, sql)?.into_iter().map(|token| token.token)))
}

/// The earliest event as of which a state of `table` was read that later events would change.
fn read_at(table: &TableContext, snapshots: &[PinnedSnapshot]) -> Option<u64> {
    let moves = |pinned: &&PinnedSnapshot| {
        matches!(pinned.resolved.point, Point::Latest | Point::Branch(_))
            || !pinned.resolved.settled
    };
    let own = snapshots.iter().filter(|pinned| pinned.table.id() == table.id());
    own.filter(moves).map(|pinned| pinned.resolved.ledger_head).min()
}

/// What stands for a statement beside an idempotency key, as `docs/format.md` gives it.
pub fn digest(text: &str, params: Option<&ParamValues>) -> Result<Fingerprint> {
    let mut hasher = Hasher::default();
    hasher.update(text.trim().trim_end_matches(';').trim_end().as_bytes());
    for (name, value) in super::clause_value::by_name(params.cloned()) {
        hasher.update(&encode_value(&name, value.to_array()?)?);
    }
    Ok(hasher.fingerprint())
}
