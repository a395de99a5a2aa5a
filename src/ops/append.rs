//! Adding rows, perhaps in the place of others.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use ledgerlake_core::event::{Action, Idempotency, MAIN, Operation, Settings};
use ledgerlake_core::schema::TableSchema;
use ledgerlake_core::state::TableState;

use super::create::{self, check_vacant};
use super::overwrite::Overwrite;
use super::rows::Rows;
use super::rows_digest::RowsDigest;
use super::strictness::Strictness;
use crate::context::TableContext;
use crate::error::{Error, Result};
use crate::log::{EventInfo, Resolved};
use crate::segment::WriteOptions;
use crate::transaction::{Transaction, check_may_do, has_key, repeat, unless_repeated};

/// A long append finds out early whether it will be allowed to commit.
const BATCHES_BEFORE_CHECK: usize = 8;

/// What the rows are written for.
struct Append {
    options: Arc<WriteOptions>,
    overwrite: Option<Overwrite>,
    strictness: Option<Strictness>,
}

/// Only an overwrite can find nothing to do.
pub async fn append(table: &TableContext, mut rows: Rows) -> Result<Option<EventInfo>> {
    Transaction::new(table, None, Operation::Append, MAIN).check_info()?;
    let (key, given, digest) = (rows.key.take(), rows.input, RowsDigest::default());
    if key.is_some() && given.is_none() {
        rows.batches = digest.follow(rows.batches, table.store());
    }
    let is_repeat = match &key {
        Some(key) => has_key(table, key).await?,
        None => false,
    };
    let replaced = rows.replaced.as_ref().filter(|_| key.is_some());
    let qualifier = replaced.map(|replaced| replaced.qualifier()).transpose()?;
    let of_rows = || qualifier.into_iter().fold(digest.finish(), |rows, qualify| qualify(rows));
    // It is known once the rows are read.
    let keyed = |key| Idempotency::new(key, given.unwrap_or_else(of_rows));
    if let Some(key) = key.clone().filter(|_| is_repeat) {
        while given.is_none() && rows.batches.try_next().await?.is_some() {}
        return repeat(table, &keyed(key)).await;
    }
    let (append, mut transaction) = Append::begin(table, &mut rows).await?;
    let mut filled = append.write(&mut transaction, rows).await;
    let key = key.filter(|_| filled.is_ok()).map(keyed);
    if let (Ok(()), Some(overwrite)) = (&filled, &append.overwrite) {
        filled = overwrite.remove_replaced_rows(&mut transaction).await;
    }
    // A statement's key is there already.
    if let Some(key) = &key {
        transaction.info().idempotency = Some(key.clone().into());
    }
    let outcome = transaction.finish(filled).await;
    match key {
        Some(key) => unless_repeated(table, outcome, &key).await,
        None => outcome,
    }
}

/// Reads the rows, and checks all that an append would check before it writes. Gives how
/// many rows they would replace.
#[cfg(feature = "import")]
pub async fn dry_run(table: &TableContext, mut rows: Rows) -> Result<u64> {
    let (append, transaction) = Append::begin(table, &mut rows).await?;
    transaction.check_info()?;
    let any =
        |any, batch: arrow::array::RecordBatch| async move { Ok(any || batch.num_rows() > 0) };
    append.check_has_rows(rows.batches.try_fold(false, any).await?).await?;
    match &append.overwrite {
        Some(overwrite) => overwrite.count().await,
        None => Ok(0),
    }
}

impl Append {
    /// The rows are from then on checked as they are read.
    async fn begin(table: &TableContext, rows: &mut Rows) -> Result<(Self, Transaction)> {
        check_may_do(table, Operation::Append)?;
        let base = match table.head().is_err() && &*table.branch == MAIN {
            true => None,
            false => Some(table.latest()?),
        };
        let (schema, settings) = match &base {
            Some(base) => table.log().state(|state| fit(table, state, base, rows))?,
            None => {
                let no_batches = || Error::bad_input("a table can't be made from no batches");
                let schema = TableSchema::from_arrow(rows.schema.as_ref().ok_or_else(no_batches)?)?;
                let settings = table.options().settings(&schema)?;
                (Arc::new(schema), settings)
            }
        };
        let options =
            WriteOptions { is_first: base.is_none(), ..table.write_options(&settings, &schema) };
        let operation =
            if rows.replaced.is_some() { Operation::Overwrite } else { Operation::Append };
        let mut transaction = match &base {
            Some(base) if base.schema == schema => Transaction::on_snapshot(table, base, operation),
            Some(base) => Transaction::on_snapshot(table, base, operation)
                .with(Action::SetSchema(schema.clone())),
            None => create::begin(table, Operation::Append, schema.clone(), settings),
        };
        (transaction.reads.rows_at, transaction.reads.absence) =
            (rows.read_at, rows.replaced.is_some());
        let strictness = Strictness::apply(rows, &schema);
        let overwrite =
            rows.replaced.take().map(|replaced| Overwrite::new(table, replaced, base, &schema));
        let overwrite = overwrite.transpose()?;
        if let Some(overwrite) = &overwrite {
            let unchecked = std::mem::replace(&mut rows.batches, futures::stream::empty().boxed());
            rows.batches = overwrite.guard(table, unchecked, &schema)?;
        }
        check_vacant(table).await?;
        Ok((Self { options: options.into(), overwrite, strictness }, transaction))
    }

    async fn write(&self, transaction: &mut Transaction, rows: Rows) -> Result<()> {
        let table = &transaction.table().clone();
        // A short append leaves this to its commit, where it costs no round trip of its own.
        let checked = rows.batches.enumerate().then(|(position, batch)| async move {
            if position == BATCHES_BEFORE_CHECK {
                table.preflight().check(table.now()).await?;
            }
            batch
        });
        let segments = transaction.write(checked.boxed(), &self.options).await?;
        self.check_has_rows(!segments.is_empty()).await?;
        transaction.info().inputs = rows.inputs.lock().clone();
        transaction.push(Action::Add(segments));
        Ok(())
    }

    async fn check_has_rows(&self, has_rows: bool) -> Result<()> {
        match self.strictness.filter(|_| !has_rows) {
            Some(strictness) => strictness.check_empty(self.overwrite.as_ref()).await,
            None => Ok(()),
        }
    }
}

/// The schema and settings for rows that join `base`.
fn fit(
    table: &TableContext,
    state: &TableState,
    base: &Resolved,
    rows: &Rows,
) -> Result<(Arc<TableSchema>, Settings)> {
    table.options().check_guards(state)?;
    if !table.options().accepts(state.settings(), &base.schema) {
        return Err(Error::bad_input(
            "the table keeps other bounds; they are fixed when a table is made",
        ));
    }
    let may_change = rows.add_columns || base.schema.has_untyped_columns();
    let schema = match rows.schema.as_ref().filter(|_| may_change) {
        Some(given) => {
            base.schema.fitted_to(given, rows.add_columns, state.last_column_id())?.into()
        }
        None => base.schema.clone(),
    };
    Ok((schema, state.settings().clone()))
}
