//! Giving a column a type that doesn't hold all its values as they are, by writing every segment again.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::DFSchema;
use datafusion::execution::SessionState;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::prelude::{SessionContext, ident};
use futures::StreamExt;
use ledgerlake_core::event::{Action, Replacement, Rewrite, RowSet};
use ledgerlake_core::schema::{Conversion, TableSchema};

use crate::engine::{assigned, simplified};
use crate::error::{Error, Result};
use crate::read::{Filter, PinnedSnapshot};
use crate::scan::Scan;
use crate::transaction::Transaction;

/// Adds the action that rewrites the rows of `base` under `schema`. Expressions mean what they do in `session`.
pub async fn convert(
    transaction: &mut Transaction,
    base: &Arc<PinnedSnapshot>,
    (schema, conversions): (&Arc<TableSchema>, &[Conversion]),
    session: SessionState,
) -> Result<()> {
    let table = &base.table;
    let (old, new) = (Arc::new(base.snapshot.schema.unencoded()?), schema.unencoded()?);
    let engine = SessionContext::new_with_state(session);
    let values = conversions.iter().map(|conversion| value_of(conversion, &engine, &old, &new));
    let values: Vec<_> = values.collect::<Result<_>>()?;
    let converted = |rows: Result<RecordBatch>| {
        let rows = rows?;
        let mut columns = new.reshaped(&rows, &old)?;
        for (position, value) in &values {
            columns[*position] = value.evaluate(&rows)?.into_array(rows.num_rows())?;
        }
        // The writer refuses a null where none may be, and names its column.
        let named =
            new.columns().iter().zip(columns).map(|(column, values)| (&column.name, values, true));
        Ok(RecordBatch::try_from_iter_with_nullable(named)?)
    };
    let (options, mut replacements) = (table.rewrite_options(schema), Vec::new());
    for live in &base.snapshot.segments {
        table.preflight().check(table.now()).await?;
        let rows = Scan { schema: old.clone(), ..base.scan(vec![live.clone()]) }.into_stream();
        let options = options.replacing(std::slice::from_ref(live));
        let add = transaction.write_in_order(rows.map(converted).boxed(), &options).await?;
        let affected = RowSet::all(live.rows());
        replacements.push(Replacement { remove: vec![live.record.id], add, affected });
    }
    if !replacements.is_empty() {
        let rows = base.resolved.node.rows;
        transaction.push(Action::Replace(Rewrite::Update { rows }, replacements));
    }
    Ok(())
}

/// The new column's position, and how its values come from the old rows.
fn value_of(
    conversion: &Conversion,
    engine: &SessionContext,
    old: &TableSchema,
    new: &TableSchema,
) -> Result<(usize, Arc<dyn PhysicalExpr>)> {
    let (Some(from), Some(position)) = (old.column(conversion.from), new.position(conversion.to))
    else {
        return Err(Error::bad_input(
            "a column that is converted can't also be added, converted again or dropped in the same step",
        ));
    };
    let columns = DFSchema::try_from(old.declared().clone())?;
    let value = match &conversion.using {
        Some(text) => Filter::from(text.as_str()).bind_without_subqueries(engine, old)?,
        None => ident(&from.name),
    };
    let state = engine.state();
    let value =
        assigned(simplified(&state, value, &columns)?, &columns, new.declared().field(position))?;
    Ok((position, state.create_physical_expr(value, &columns)?))
}
