//! An append that takes the place of all the rows, or of those that pass a filter.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use datafusion::common::DFSchema;
use datafusion::prelude::Expr;
use futures::StreamExt;

use super::Target;
use crate::error::{Error, Result};
use crate::history::History;
use crate::ledger::{Body, Digest, Operation, Replacement};
use crate::scan::Batches;
use crate::schema::{TableSchema, conform};
use crate::table::{AppendableTable, EventInfo, Filter, Reading, Rows};

/// The rows that make way.
#[derive(Clone, Debug)]
pub enum Replaced {
    All,
    Where(Filter),
}

/// What an append replaces, bound to the state that it was prepared against.
pub struct Overwrite {
    /// `None` if there is no table yet.
    target: Option<Arc<Target>>,
    /// With `now()` worked out, so that old rows and new meet one condition.
    filter: Option<Expr>,
}

impl AppendableTable {
    /// Takes out the rows for which `filter` is true and appends `rows`, as one event.
    ///
    /// Each of `rows` must pass the filter too, so doing it again gives the same table. With
    /// nothing to take out or to add, there is no event. To replace rows with none, or with rows
    /// that lack a column, is refused as a likely mistake: see [`Rows::strict`]. Otherwise it is like
    /// [`delete`](Self::delete) and [`append`](Self::append).
    ///
    /// ```
    /// use ledgerlake::arrow::array::record_batch;
    /// use ledgerlake::{AppendableTable, Location};
    /// # use ledgerlake::arrow::{array as arrow_array, datatypes as arrow_schema};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// let trades = AppendableTable::builder(Location::memory()).open_or_new().await?;
    /// trades.append(record_batch!(("day", Int64, [1, 2, 2]))?).await?;
    ///
    /// let event = trades.replace_where("day = 2", record_batch!(("day", Int64, [2]))?).await?;
    /// assert_eq!(event.and_then(|event| event.total_records), Some(2));
    /// assert!(trades.replace_where("day = 2", record_batch!(("day", Int64, [3]))?).await.is_err());
    /// # Ok(()) }
    /// ```
    pub async fn replace_where(
        &self,
        filter: impl Into<Filter>,
        rows: impl Into<Rows>,
    ) -> Result<Option<EventInfo>> {
        self.load(rows.into().replacing(Some(Replaced::Where(filter.into())))).await
    }
}

impl Replaced {
    /// What turns the digest of the rows into that for an idempotency key.
    pub fn qualifier(&self) -> Result<impl Fn(Digest) -> Digest + use<>> {
        let filter = match self {
            Self::All => String::new(),
            Self::Where(filter) => filter.text()?,
        };
        Ok(move |rows| Digest::of(format!("{rows}\n{filter}").as_bytes()))
    }
}

impl Overwrite {
    /// `base` is the state that rows under `schema` are appended to.
    pub fn new(
        table: &AppendableTable,
        replaced: Replaced,
        base: Option<Reading>,
        schema: &Arc<TableSchema>,
    ) -> Result<Self> {
        let target = |base: Reading| {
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
        let filter = table.bind_exactly(filter, schema)?;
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
        table: &AppendableTable,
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

    /// Writes again what is left of the old segments, and notes that in `body`.
    pub async fn make_way(&self, body: &mut Body) -> Result<()> {
        match (&self.target, &self.filter) {
            (None, _) => {}
            (Some(target), Some(filter)) => {
                let chosen = target.choose(filter.clone()).await?;
                target.rewrite(&target.reading.table, chosen, &[], body).await?
            }
            (Some(target), None) => {
                target.note_all_read();
                let all: Vec<_> = target.segments().map(|(_, live)| live.record.id).collect();
                body.replace.extend((!all.is_empty()).then(|| Replacement::of(all, Vec::new())));
            }
        }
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

    pub fn check_races(&self, history: &History, mine: &Body, read_at: Option<u64>) -> Result<()> {
        match &self.target {
            Some(target) => target.check_races(history, mine, read_at),
            None if history.len() == 0 => Ok(()),
            None => Err(Error::conflict("another writer made the table meanwhile")),
        }
    }
}
