//! Adding rows.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};

use super::commit::made;
use super::edit::Overwrite;
use super::once::RowsDigest;
use super::rows::InputList;
use super::strictness::Strictness;
use super::{AppendableTable, EventInfo, Rows};
use crate::error::{Error, Result};
use crate::history::{History, NodeId, Point};
use crate::ledger::{Body, Idempotency, MAIN, Operation, Settings};
use crate::schema::TableSchema;
use crate::segment::{LastUpload, WriteOptions, Written};

/// A long append finds out early whether it will be allowed to commit.
const BATCHES_BEFORE_CHECK: usize = 8;

/// What an append writes its segments for.
struct Destination {
    /// `None` if there was no table yet.
    seen: Option<u64>,
    schema: Arc<TableSchema>,
    /// Whether the table has yet to be given `schema`.
    alters: bool,
    settings: Settings,
    /// Known once the rows are read.
    once: Option<Idempotency>,
    inputs: InputList,
    overwrite: Option<Overwrite>,
    read_at: Option<u64>,
    strictness: Option<Strictness>,
}

impl Destination {
    async fn check_has_rows(&self, has_rows: bool) -> Result<()> {
        match self.strictness.filter(|_| !has_rows) {
            Some(strictness) => strictness.check_empty(self.overwrite.as_ref()).await,
            None => Ok(()),
        }
    }
}

impl AppendableTable {
    /// Adds rows as one event, streaming them into segments of the target size.
    ///
    /// Columns are matched by name, in any order, and a nullable one that is
    /// missing is filled with nulls. Values of another type are converted only
    /// if none of them changes. A column of the type `Null` takes the type that the rows have for it,
    /// in an event of its own. After an error of any kind but
    /// [`OutcomeUnknown`](crate::ErrorKind::OutcomeUnknown) no row has been added, though
    /// the columns may have been changed; the error then says so.
    /// If the future is dropped, all the rows are added or none.
    pub async fn append(&self, rows: impl Into<Rows>) -> Result<EventInfo> {
        made(self.load(rows.into()).await?)
    }

    /// Appends, or overwrites. Only an overwrite can find nothing to do.
    pub(crate) async fn load(&self, mut rows: Rows) -> Result<Option<EventInfo>> {
        self.check_note()?;
        let (key, given, digest) = (rows.key.take(), rows.input_sha256, RowsDigest::default());
        if key.is_some() && given.is_none() {
            rows.batches = digest.follow(rows.batches, self.shared.ledger.store());
        }
        let is_repeat = match &key {
            Some(key) => self.has_key(key).await?,
            None => false,
        };
        let replaced = rows.replaced.as_ref().filter(|_| key.is_some());
        let qualifier = replaced.map(|replaced| replaced.qualifier()).transpose()?;
        let of_rows = || qualifier.into_iter().fold(digest.finish(), |rows, qualify| qualify(rows));
        let finish =
            || key.map(|key| Idempotency { key, input_sha256: given.unwrap_or_else(of_rows) });
        if is_repeat {
            while given.is_none() && rows.batches.try_next().await?.is_some() {}
            return finish().map_or(Ok(None), |once| self.repeat(&once));
        }
        let mut to = self.destination(&mut rows)?;
        self.check_vacant().await?;
        let written = self.write(rows, &to).await;
        let Written { segments, last } = written.map_err(|error| self.as_conflict(error))?;
        to.check_has_rows(!segments.is_empty()).await?;
        to.once = finish();
        let mut body = Body { add: segments, ..Body::draft(Operation::Append, &self.branch) };
        let outcome = self.commit_append(&to, &mut body, last).await;
        let ids: Vec<_> = body.added().map(|segment| segment.id).collect();
        let outcome = self.discard_on_failure(ids.clone(), outcome).await;
        if to.seen.is_none() {
            self.shared.files.unmark(ids, outcome.is_ok()).await;
        }
        to.once.iter().fold(outcome, |outcome, once| self.unless_repeated(outcome, once))
    }

    /// Reads the rows, and checks all that an append would check before it writes. Gives how
    /// many rows they would replace.
    #[cfg(feature = "import")]
    pub(crate) async fn rehearse(&self, mut rows: Rows) -> Result<u64> {
        self.check_note()?;
        let to = self.destination(&mut rows)?;
        self.check_vacant().await?;
        let any =
            |any, batch: arrow::array::RecordBatch| async move { Ok(any || batch.num_rows() > 0) };
        to.check_has_rows(rows.batches.try_fold(false, any).await?).await?;
        match &to.overwrite {
            Some(overwrite) => overwrite.count().await,
            None => Ok(0),
        }
    }

    async fn write(&self, rows: Rows, to: &Destination) -> Result<Written> {
        let is_first = to.seen.is_none();
        let options = Arc::new(WriteOptions { is_first, ..self.writing(&to.settings, &to.schema) });
        // A short append leaves this to its commit, where it costs no round trip of its own.
        let checked = rows.batches.enumerate().then(|(position, batch)| async move {
            if position == BATCHES_BEFORE_CHECK {
                self.check_fitness().await?;
            }
            batch
        });
        self.shared.files.write(checked.boxed(), &options).await
    }

    /// How to write rows that come from other segments.
    pub(super) fn rewriting(
        &self,
        history: &History,
        schema: &Arc<TableSchema>,
    ) -> Result<WriteOptions> {
        Ok(WriteOptions { is_rewrite: true, ..self.writing(&self.settings(history)?, schema) })
    }

    fn writing(&self, settings: &Settings, schema: &Arc<TableSchema>) -> WriteOptions {
        WriteOptions {
            bounded: settings.bounds.select(schema),
            schema: schema.clone(),
            target_bytes: self.shared.options.segment_bytes,
            is_rewrite: false,
            is_first: false,
            pool: self.runtime.as_ref().map(|runtime| runtime.memory_pool.clone()),
        }
    }

    /// `body` has the new segments, and is given all others that are written.
    async fn commit_append(
        &self,
        to: &Destination,
        body: &mut Body,
        last: LastUpload,
    ) -> Result<Option<EventInfo>> {
        if !to.alters && to.overwrite.is_none() {
            let draft = |history: &History| self.draft_append(history, to, body).map(Some);
            return self.commit_after(last.finish(), to.seen, draft).await;
        }
        last.finish().await?;
        if let Some((overwrite, seen)) = to.overwrite.as_ref().zip(to.seen) {
            body.operation = Operation::Overwrite;
            overwrite.make_way(body).await?;
            if body.add.is_empty() && body.replace.is_empty() {
                let check_races = |history: &_| overwrite.check_races(history, body, to.read_at);
                return self.commit_nothing(seen, body, check_races).await;
            }
        }
        let draft = |history: &History| self.draft_append(history, to, body);
        match to.seen.filter(|_| to.alters) {
            Some(seen) => self.commit_under(&to.schema, seen, draft).await.map(Some),
            None => self.commit(to.seen, draft).await.map(Some),
        }
    }

    /// An overwrite's rows are from then on checked as they are read.
    fn destination(&self, rows: &mut Rows) -> Result<Destination> {
        self.check_may_write()?;
        let is_new = self.head().is_none() && &*self.branch == MAIN;
        let resolved = (!is_new).then(|| self.resolved(Point::Latest)).transpose()?;
        let (schema, settings, alters) = match &resolved {
            Some(resolved) => {
                self.shared.ledger.with(|history| self.fit(history, resolved.node, rows))?
            }
            None => {
                let given = rows.schema.as_ref();
                let given = given
                    .ok_or_else(|| Error::bad_input("a table can't be made from no batches"))?;
                let schema = Arc::new(TableSchema::from_arrow(given)?);
                (schema.clone(), self.shared.options.settings(&schema)?, false)
            }
        };
        let strictness = Strictness::apply(rows, &schema);
        let (seen, mut overwrite) = (resolved.as_ref().map(|resolved| resolved.ledger_head), None);
        if let Some(replaced) = rows.replaced.take() {
            let base = resolved.map(|resolved| self.unreclaimed(resolved)).transpose();
            let base = base.map_err(|error| self.as_conflict(error))?;
            let bound = overwrite.insert(Overwrite::new(self, replaced, base, &schema)?);
            let unchecked = std::mem::replace(&mut rows.batches, futures::stream::empty().boxed());
            rows.batches = bound.guard(self, unchecked, &schema)?;
        }
        let (inputs, read_at) = (rows.inputs.clone(), rows.read_at);
        Ok(Destination {
            seen,
            schema,
            alters,
            settings,
            once: None,
            inputs,
            overwrite,
            read_at,
            strictness,
        })
    }

    /// The schema and settings for rows that join a snapshot, and whether that schema is new.
    fn fit(
        &self,
        history: &History,
        node: NodeId,
        rows: &Rows,
    ) -> Result<(Arc<TableSchema>, Settings, bool)> {
        let (current, settings) = (history.schema(node), self.settings(history)?);
        self.shared.options.check_guards(history)?;
        if !self.shared.options.accepts(&settings, current) {
            return Err(Error::bad_input(
                "the table keeps other bounds; they are fixed when a table is made",
            ));
        }
        let may_change = rows.add_columns || current.has_untyped_columns();
        let schema = match rows.schema.as_ref().filter(|_| may_change) {
            Some(given) => {
                current.fitted_to(given, rows.add_columns, history.last_column_id())?.into()
            }
            None => current.clone(),
        };
        let alters = schema != *current;
        Ok((schema, settings, alters))
    }

    pub(super) fn settings(&self, history: &History) -> Result<Settings> {
        history
            .settings()
            .cloned()
            .ok_or_else(|| super::ledger::no_such_table(self.shared.ledger.store()))
    }

    fn draft_append(&self, history: &History, to: &Destination, written: &Body) -> Result<Body> {
        let mut body = written.clone();
        match &to.overwrite {
            Some(overwrite) => overwrite.check_races(history, &body, to.read_at)?,
            None => history.check_reads(&body, to.read_at)?,
        }
        body.inputs = to.inputs.lock().clone();
        body.idempotency = to.once.clone().map(Box::new);
        match history.events().first().map(|first| &first.body) {
            None => {
                (body.schema, body.settings) = (Some(to.schema.clone()), Some(to.settings.clone()))
            }
            // Two writers set out to make the table. The loser appends if they agree.
            Some(theirs)
                if to.seen.is_none()
                    && (theirs.schema.as_ref(), theirs.settings.as_ref())
                        != (Some(&to.schema), Some(&to.settings)) =>
            {
                return Err(Error::conflict(
                    "another writer made the table meanwhile, with other columns or settings",
                ));
            }
            Some(_) => {}
        }
        Ok(body)
    }
}
