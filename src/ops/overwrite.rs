//! An append that takes the place of all the rows, or of those that pass a filter.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use datafusion::common::DFSchema;
use datafusion::prelude::Expr;
use futures::StreamExt;
use ledgerlake_core::event::{Action, Operation, Replacement, Rewrite};
use ledgerlake_core::schema::{TableSchema, conform};

use super::edit::Target;
use super::rows::Replaced;
use crate::context::TableContext;
use crate::error::{Error, Result};
use crate::log::Resolved;
use crate::read::PinnedSnapshot;
use crate::scan::Batches;
use crate::transaction::{Transaction, as_conflict};

/// What an append replaces, bound to the state that it was prepared against.
pub struct Overwrite {
    /// `None` if there is no table yet.
    target: Option<Arc<Target>>,
    /// With `now()` worked out, so that old rows and new meet one condition.
    filter: Option<Expr>,
}

impl Overwrite {
    /// `base` is the state that rows under `schema` are appended to.
    pub fn new(
        table: &TableContext,
        replaced: Replaced,
        base: Option<Resolved>,
        schema: &Arc<TableSchema>,
    ) -> Result<Self> {
        let target = |base| {
            let base =
                PinnedSnapshot::readable(table, base).map_err(|error| as_conflict(table, error))?;
            Target::of(
                base.into(),
                Operation::Overwrite,
                Target::position_name(),
                Some(schema.clone()),
            )
        };
        let target = base.map(target).transpose()?.map(Arc::new);
        let Replaced::Where(filter) = replaced else {
            return Ok(Self { target, filter: None });
        };
        let columns = DFSchema::try_from(schema.unencoded()?.declared().clone())?;
        let filter = filter.bind_without_subqueries(table.engine(), schema)?;
        if filter.is_volatile() {
            return Err(Error::bad_input("the filter for the rows to replace can't be volatile"));
        }
        let mut state = table.engine().state();
        state.execution_props_mut().query_execution_start_time = Some(table.now().time);
        Ok(Self { target, filter: Some(crate::engine::simplified(&state, filter, &columns)?) })
    }

    /// Passes the new rows on, and refuses one that lies outside the filter.
    pub fn guard(
        &self,
        table: &TableContext,
        rows: Batches,
        schema: &Arc<TableSchema>,
    ) -> Result<Batches> {
        let Some(filter) = self.filter.clone() else {
            return Ok(rows);
        };
        let columns = DFSchema::try_from(schema.written().clone())?;
        let is_outside = table.engine().create_physical_expr(filter.is_not_true(), &columns)?;
        let (schema, mut seen) = (schema.clone(), 0);
        let check = move |batch: Result<RecordBatch>| {
            let batch = conform(&batch?, &schema)?;
            let verdicts = is_outside.evaluate(&batch)?.into_array(batch.num_rows())?;
            if let Some(row) = verdicts.as_boolean().values().set_indices().next() {
                return Err(Error::bad_input(format!(
                    "new row {} doesn't pass the filter for the rows to replace, as all must",
                    seen + row + 1
                )));
            }
            seen += batch.num_rows();
            Ok(batch)
        };
        Ok(rows.map(check).boxed())
    }

    /// Writes again what is left of the old segments.
    pub async fn remove_replaced_rows(&self, transaction: &mut Transaction) -> Result<()> {
        let Some(target) = &self.target else {
            return Ok(());
        };
        let replacements = match &self.filter {
            Some(filter) => {
                let chosen = target.choose(filter.clone()).await?;
                target.rewrite(transaction, chosen, &[]).await?.0
            }
            None => {
                target.note_all_read();
                let all: Vec<_> = target.segments().map(|(_, live)| live.record.id).collect();
                Vec::from_iter((!all.is_empty()).then(|| Replacement::of(all, Vec::new())))
            }
        };
        target.note_reads(transaction);
        transaction.push(Action::Replace(Rewrite::Overwrite, replacements));
        Ok(())
    }

    /// How many rows would be taken out.
    pub async fn count(&self) -> Result<u64> {
        let Some(target) = &self.target else {
            return Ok(0);
        };
        let chosen = target.choose(self.filter.clone().unwrap_or(datafusion::prelude::lit(true)));
        let count =
            |rows, batch: RecordBatch| std::future::ready(Ok(rows + batch.num_rows() as u64));
        futures::TryStreamExt::try_fold(chosen.await?, 0, count).await
    }
}
