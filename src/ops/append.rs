//! Adding rows, perhaps in the place of others.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
#[cfg(feature = "import")]
use ledgerlake_core::event::RowCounts;
use ledgerlake_core::event::{Action, Idempotency, MAIN, Operation, Rewrite, Segment, Settings};
use ledgerlake_core::history::LiveSegment;
use ledgerlake_core::schema::TableSchema;

use super::create::{self, check_vacant};
use super::edit::{Edit, EditPlan, Matching, Target};
use super::extract::Extract;
use super::overwrite;
use super::rows::{Replaced, Rows};
use super::rows_digest::RowsDigest;
use super::strictness::Strictness;
use super::upsert::SameKeys;
use crate::context::TableContext;
use crate::error::{Error, Result};
use crate::log::{EventInfo, Resolved};
use crate::read::PinnedSnapshot;
use crate::scan::{Batches, Numbering};
use crate::segment::WriteOptions;
use crate::transaction::{
    KnownKeys, Transaction, as_conflict, check_may_do, has_key, repeat, unless_repeated,
};

/// A long append finds out early whether it will be allowed to commit.
const BATCHES_BEFORE_CHECK: usize = 8;

/// What the rows are written for.
struct Append {
    options: WriteOptions,
    /// `None` if no rows make way, as in a new table.
    edit: Option<Edit>,
    /// Chooses those, unless it is an upsert.
    matching: Option<Matching>,
    deletes_missing: bool,
    strictness: Option<Strictness>,
}

/// Only an overwrite can find nothing to do.
pub async fn append(table: &TableContext, mut rows: Rows) -> Result<Option<EventInfo>> {
    Transaction::new(table, None, Operation::Append, &table.branch).check_info()?;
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
    let (mut append, mut transaction) = Append::begin(table, &mut rows).await?;
    let plan = Box::pin(append.write(&mut transaction, rows.batches)).await;
    transaction.info().inputs = rows.inputs.lock().clone();
    let key = key.filter(|_| plan.is_ok()).map(keyed);
    // A statement's key is there already.
    if let Some(key) = &key {
        transaction.info().idempotency = Some(key.clone().into());
    }
    let outcome = match (plan, append.edit) {
        (Ok(Some(mut plan)), Some(edit)) => Box::pin(edit.commit(transaction, &mut *plan)).await,
        (plan, _) => transaction.finish(plan.map(drop)).await,
    };
    match key {
        Some(key) => unless_repeated(table, outcome, &key).await,
        None => outcome,
    }
}

/// Reads the rows, and checks all that an append would.
#[cfg(feature = "import")]
pub async fn dry_run(table: &TableContext, mut rows: Rows) -> Result<RowCounts> {
    let (mut append, transaction) = Append::begin(table, &mut rows).await?;
    let (schema, executor) = (append.options.schema.clone(), table.executor());
    let properties = transaction.properties(&schema)?;
    let (mut counts, mut batches) = (RowCounts::default(), rows.batches);
    let rest = match (&append.edit, &mut append.matching) {
        (Some(edit), Some(matching)) => {
            let rest;
            (counts, rest) = edit.preview(matching).await?;
            Some(rest)
        }
        (Some(edit), None) => {
            let mut extract = Extract::read(
                &edit.target,
                properties.key.clone(),
                batches,
                append.deletes_missing,
            )
            .await?;
            append.check_has_rows(extract.source_rows() > 0).await?;
            counts = edit.preview(&mut extract).await?.0;
            batches = extract
                .insert(
                    crate::segment::positions_in(std::iter::once(0..extract.source_rows())).into(),
                )
                .await?;
            super::dry_run::check_new_rows(&executor, (&schema, &properties), batches, None)
                .await?;
            return Ok(counts);
        }
        (None, _) => match PinnedSnapshot::latest(table) {
            Ok(base) => Some(crate::read::whole_scan(
                table.files(),
                &schema,
                base.snapshot.segments.clone(),
            )?),
            Err(_) => None,
        },
    };
    counts.inserted =
        super::dry_run::check_new_rows(&executor, (&schema, &properties), batches, rest).await?;
    append.check_has_rows(counts.inserted > 0).await.map(|()| counts)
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
            Some(base) => {
                table.check_first_properties().await?;
                fit(table, base, rows)?
            }
            None => {
                let no_batches = || Error::bad_input("a table can't be made from no batches");
                let schema = TableSchema::from_arrow(rows.schema.as_ref().ok_or_else(no_batches)?)?;
                let settings = table.options().settings(&schema)?;
                (Arc::new(schema), settings)
            }
        };
        let options =
            WriteOptions { is_first: base.is_none(), ..table.write_options(&settings, &schema) };
        let operation = rows.replaced.as_ref().map_or(Operation::Append, Replaced::operation);
        let mut transaction = match &base {
            Some(base) if base.schema == schema => Transaction::on_snapshot(table, base, operation),
            Some(base) => Transaction::on_snapshot(table, base, operation)
                .with(Action::SetSchema(schema.clone())),
            None => create::begin(table, Operation::Append, schema.clone(), settings)?,
        };
        (transaction.reads.rows_at, transaction.reads.absence) =
            (rows.read_at, rows.replaced.is_some());
        transaction.began = rows.began;
        let strictness = Strictness::apply(rows, &schema);
        let mut append =
            Self { options, edit: None, matching: None, deletes_missing: false, strictness };
        if let Some(replaced) = rows.replaced.take() {
            append.edit = base.map(|base| edit_of(table, base, operation, &schema)).transpose()?;
            append.edit.iter_mut().for_each(|edit| edit.read_at = rows.read_at);
            append.replace(&mut transaction, replaced, rows)?;
        }
        transaction.check_info()?;
        check_vacant(table).await?;
        Ok((append, transaction))
    }

    fn replace(
        &mut self,
        transaction: &mut Transaction,
        replaced: Replaced,
        rows: &mut Rows,
    ) -> Result<()> {
        let schema = &self.options.schema;
        match replaced {
            Replaced::All => self.matching = Some(Matching(None)),
            Replaced::Where(filter) => {
                transaction.info().statement = Some(filter.shape("REPLACE WHERE"));
                let filter = overwrite::bind(transaction.table(), filter, schema)?;
                let unchecked =
                    std::mem::replace(&mut rows.batches, futures::stream::empty().boxed());
                rows.batches = overwrite::guard(&filter, unchecked, schema)?;
                self.matching = Some(Matching(Some(filter)));
            }
            Replaced::SameKeys(options) => {
                let key = transaction.properties(schema)?.key;
                if key.is_empty() {
                    return Err(Error::bad_input(
                        "an upsert goes by the primary key, and the table has none; give a new table \
                         --primary-key, or run ALTER TABLE … ADD PRIMARY KEY (…)",
                    ));
                }
                if options.max_deletes.is_some() && !options.delete_missing {
                    return Err(Error::bad_input("--max-deletes goes with --delete-missing"));
                }
                self.deletes_missing = options.delete_missing;
                transaction.keys.known = KnownKeys::Disjoint;
                if let Some(edit) = &mut self.edit {
                    (edit.rewrite, edit.named_by, edit.max_deletes) =
                        (None, Some(key), options.max_deletes);
                }
            }
        }
        Ok(())
    }

    /// Gives the plan for the edit, if there is one.
    async fn write(
        &mut self,
        transaction: &mut Transaction,
        rows: Batches,
    ) -> Result<Option<Box<dyn EditPlan>>> {
        let properties = transaction.properties(&self.options.schema)?;
        if let Some(edit) = self.edit.as_ref().filter(|_| self.deletes_missing) {
            transaction.info().compared = true;
            let extract = Extract::read(&edit.target, properties.key, rows, true).await?;
            return self
                .check_has_rows(extract.source_rows() > 0)
                .await
                .map(|()| Some(Box::new(extract) as _));
        }
        let segments =
            transaction.write(checked_early(transaction.table(), rows), &self.options).await?;
        self.check_has_rows(!segments.is_empty()).await?;
        let Some(edit) = &mut self.edit else {
            transaction.push(Action::Add(segments));
            return Ok(None);
        };
        edit.added = segments;
        if let Some(matching) = self.matching.take() {
            return Ok(Some(Box::new(matching)));
        }
        transaction.finish_writing().await?;
        let live = |new: &Arc<Segment>| LiveSegment::new(new, &self.options.schema);
        Ok(Some(Box::new(SameKeys::new(
            properties,
            &edit.target,
            edit.added.iter().map(live).collect(),
        )?)))
    }

    async fn check_has_rows(&self, has_rows: bool) -> Result<()> {
        let Some(strictness) = self.strictness.filter(|_| !has_rows) else {
            return Ok(());
        };
        let replaced = match (&self.edit, &self.matching) {
            (Some(edit), Some(Matching(filter))) => {
                edit.preview(&mut Matching(filter.clone())).await?.0.deleted
            }
            (Some(edit), None) if self.deletes_missing => edit.target.pinned.resolved.node.rows,
            _ => 0,
        };
        strictness.check_empty(replaced)
    }
}

fn edit_of(
    table: &TableContext,
    base: Resolved,
    operation: Operation,
    schema: &Arc<TableSchema>,
) -> Result<Edit> {
    let base = PinnedSnapshot::readable(table, base).map_err(|error| as_conflict(table, error))?;
    let target = Target::of(base.into(), operation, Numbering::new_name(), schema.clone())?;
    Ok(Edit::new(target, Some(Rewrite::Overwrite)))
}

/// A short append leaves this check to its commit, where it costs no round trip of its own.
fn checked_early(table: &TableContext, rows: Batches) -> Batches {
    let table = table.clone();
    let check = move |(position, batch)| {
        let table = (position == BATCHES_BEFORE_CHECK).then(|| table.clone());
        async move {
            if let Some(table) = table {
                table.preflight().check(table.now()).await?;
            }
            batch
        }
    };
    rows.enumerate().then(check).boxed()
}

/// The schema and settings for rows that join `base`.
fn fit(table: &TableContext, base: &Resolved, rows: &Rows) -> Result<(Arc<TableSchema>, Settings)> {
    let settings = table
        .log()
        .state(|state| table.options().check_guards(state).map(|()| state.settings().clone()))?;
    if !table.options().accepts(&settings, &base.schema) {
        return Err(Error::bad_input(
            "the table keeps other bounds; they are fixed when a table is made",
        ));
    }
    let may_change = rows.add_columns || base.schema.has_untyped_columns();
    let schema = match rows.schema.as_ref().filter(|_| may_change) {
        Some(given) => {
            base.schema.fitted_to(given, rows.add_columns, table.last_column_id())?.into()
        }
        None => base.schema.clone(),
    };
    Ok((schema, settings))
}
