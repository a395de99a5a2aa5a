//! Gives a planned statement that writes to a ledger table its [`TableSink`].

use std::sync::Arc;

use datafusion::common::ParamValues;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::execution::SessionState;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{DmlStatement, LogicalPlan, WriteOp};
use ledgerlake_core::digest::{Fingerprint, Hasher};
use ledgerlake_core::schema::encode_value;

use super::edit::Edit;
use crate::context::TableContext;
use crate::error::Result;
use crate::log::Point;
use crate::provider::{LiveProvider, TableSink};
use crate::read::PinnedSnapshot;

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

/// `plan` is bound, and `snapshots` are its own. That of an edit's target is added.
pub fn direct(
    state: &SessionState,
    plan: LogicalPlan,
    edit: Option<&Edit>,
    snapshots: &mut Vec<PinnedSnapshot>,
    statement: Option<Fingerprint>,
) -> Result<LogicalPlan> {
    let (name, input, table, work, target) = match (edit, &plan) {
        (Some(edit), _) => {
            let (chosen, target, work) = edit.finish(state, plan)?;
            (edit.name.clone(), Arc::new(chosen), target.pinned.table.clone(), work, Some(target))
        }
        (
            None,
            LogicalPlan::Dml(DmlStatement {
                table_name,
                target,
                op: WriteOp::Insert(op),
                input,
                ..
            }),
        ) => {
            let provider = source_as_provider(target).ok();
            let Some(live) =
                provider.as_ref().and_then(|provider| provider.downcast_ref::<LiveProvider>())
            else {
                return Ok(plan);
            };
            (
                table_name.clone(),
                input.clone(),
                live.live_table().table.context.clone(),
                (*op).try_into()?,
                None,
            )
        }
        _ => return Ok(plan),
    };
    let (schema, read_at) = (input.schema().inner().clone(), read_at(&table, snapshots));
    snapshots.extend(target.map(|target| PinnedSnapshot::clone(&target.pinned)));
    let writer = TableSink { read_at, statement, ..TableSink::new(table, work, schema) };
    let writer = provider_as_source(Arc::new(writer));
    Ok(LogicalPlan::Dml(DmlStatement::new(name, writer, WriteOp::Insert(InsertOp::Append), input)))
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
