//! Gives a planned statement that writes to a ledger table its [`Writer`].

use std::sync::Arc;

use datafusion::common::ParamValues;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::execution::SessionState;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{DmlStatement, LogicalPlan, WriteOp};

use super::edit::Edit;
use crate::error::Result;
use crate::history::Point;
use crate::ledger::{Digest, Hasher};
use crate::provider::{LiveProvider, Writer};
use crate::schema::spell_value;
use crate::table::{AppendableTable, Reading};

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

/// `plan` is bound, and `readings` are its own. That of an edit's target is added.
pub fn direct(
    state: &SessionState,
    plan: LogicalPlan,
    edit: Option<&Edit>,
    readings: &mut Vec<Reading>,
    statement: Option<Digest>,
) -> Result<LogicalPlan> {
    let (name, input, table, work, target) = match (edit, &plan) {
        (Some(edit), _) => {
            let (chosen, target, work) = edit.finish(state, plan)?;
            (edit.name.clone(), Arc::new(chosen), target.reading.table.clone(), work, Some(target))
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
                live.followed().table.clone(),
                (*op).try_into()?,
                None,
            )
        }
        _ => return Ok(plan),
    };
    let (schema, read_at) = (input.schema().inner().clone(), read_at(&table, readings));
    readings.extend(target.map(|target| Reading::clone(&target.reading)));
    let writer = Writer { read_at, statement, ..Writer::new(table, work, schema) };
    let writer = provider_as_source(Arc::new(writer));
    Ok(LogicalPlan::Dml(DmlStatement::new(name, writer, WriteOp::Insert(InsertOp::Append), input)))
}

/// The earliest event as of which a state of `table` was read that later events would change.
fn read_at(table: &AppendableTable, readings: &[Reading]) -> Option<u64> {
    let moves = |reading: &&Reading| {
        matches!(reading.resolved.point, Point::Latest | Point::Branch(_))
            || !reading.resolved.settled
    };
    let own = readings.iter().filter(|reading| reading.table.id() == table.id());
    own.filter(moves).map(|reading| reading.resolved.ledger_head).min()
}

/// What stands for a statement beside an idempotency key, as `docs/format.md` gives it.
pub fn digest(text: &str, params: Option<&ParamValues>) -> Result<Digest> {
    let mut hasher = Hasher::default();
    hasher.update(text.trim().trim_end_matches(';').trim_end().as_bytes());
    for (name, value) in super::value::by_name(params.cloned()) {
        hasher.update(&spell_value(&name, value.to_array()?)?);
    }
    Ok(hasher.take())
}
