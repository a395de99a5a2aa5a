//! Adding rows.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};

use super::commit::{made, overtaken};
use super::once::RowsDigest;
use super::rows::InputList;
use super::{AppendableTable, EventInfo, Rows};
use crate::error::{Error, ErrorKind, Result};
use crate::history::{History, Point};
use crate::ledger::{Body, Idempotency, MAIN, Operation, Segment, Settings, check_limits};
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
}

impl AppendableTable {
    /// Adds rows as one event, streaming them into segments of the target size.
    ///
    /// Columns are matched by name, in any order, and a nullable one that is
    /// missing is filled with nulls. Values of another type are converted only
    /// if none of them changes. After an error of any kind but [`ErrorKind::OutcomeUnknown`]
    /// no row has been added, though with [`Rows::add_columns`] the columns may have been;
    /// the error then says so. If the future is dropped, all the rows are added or none.
    pub async fn append(&self, rows: impl Into<Rows>) -> Result<EventInfo> {
        let mut rows = rows.into();
        // What the commit would refuse is refused before the rows are written.
        check_limits(&self.note.on(Body::draft(Operation::Append, MAIN)))
            .map_err(Error::bad_input)?;
        let (key, given, digest) = (rows.key.take(), rows.input_sha256, RowsDigest::default());
        if key.is_some() && given.is_none() {
            rows.batches = digest.follow(rows.batches, self.shared.ledger.store());
        }
        let is_repeat = match &key {
            Some(key) => self.has_key(key).await?,
            None => false,
        };
        let finish = || {
            key.map(|key| Idempotency {
                key,
                input_sha256: given.unwrap_or_else(|| digest.finish()),
            })
        };
        if is_repeat {
            while given.is_none() && rows.batches.try_next().await?.is_some() {}
            return made(finish().map_or(Ok(None), |once| self.repeat(&once))?);
        }
        let mut to = self.destination(&rows)?;
        let Written { segments, last } = self.write(rows, &to).await?;
        to.once = finish();
        let outcome = self.commit_append(&to, &segments, last).await;
        let ids = segments.iter().map(|segment| segment.id).collect();
        match (self.discard_on_failure(ids, outcome).await, &to.once) {
            // Another try of the same append may have got in first.
            (Err(lost), Some(once))
                if matches!(lost.kind(), ErrorKind::Conflict | ErrorKind::BadInput) =>
            {
                self.repeat(once)?.ok_or(lost)
            }
            (outcome, _) => outcome,
        }
    }

    /// Reads the rows, and checks all that an append would check before it writes.
    #[cfg(feature = "import")]
    pub(crate) async fn rehearse(&self, rows: Rows) -> Result<()> {
        check_limits(&self.note.on(Body::draft(Operation::Append, MAIN)))
            .map_err(Error::bad_input)?;
        self.destination(&rows)?;
        rows.batches.try_for_each(|_| async { Ok(()) }).await
    }

    async fn write(&self, rows: Rows, to: &Destination) -> Result<Written> {
        let options = Arc::new(WriteOptions {
            bounded: to.settings.bounds.select(&to.schema),
            schema: to.schema.clone(),
            target_bytes: self.shared.options.segment_bytes,
            is_rewrite: false,
        });
        // A short append leaves this to its commit, where it costs no round trip of its own.
        let checked = rows.batches.enumerate().then(|(position, batch)| async move {
            if position == BATCHES_BEFORE_CHECK {
                self.check_fitness().await?;
            }
            batch
        });
        self.shared.files.write(checked.boxed(), &options).await
    }

    async fn commit_append(
        &self,
        to: &Destination,
        segments: &[Arc<Segment>],
        last: LastUpload,
    ) -> Result<EventInfo> {
        if !to.alters {
            let draft = |history: &History| self.draft_append(history, to, segments).map(Some);
            return made(self.commit_after(last.finish(), to.seen, draft).await?);
        }
        last.finish().await?;
        // The columns are added only if the rows could follow.
        let schema = |history: &History| {
            let append = self.with_signer(self.draft_append(history, to, segments)?, history);
            history.check(&append).map_err(|broken| overtaken(&broken))?;
            Ok(to.schema.clone())
        };
        let altered = self.commit_schema(to.seen, schema).await?.event;
        let appended =
            self.commit(Some(altered), |history| self.draft_append(history, to, segments)).await;
        appended.map_err(|error| {
            error.within(format_args!("event {altered} added the columns, but the append failed"))
        })
    }

    fn destination(&self, rows: &Rows) -> Result<Destination> {
        let (ledger, options) = (&self.shared.ledger, &self.shared.options);
        self.check_may_write()?;
        if self.head().is_none() && &*self.branch == MAIN {
            let given = rows
                .schema
                .as_ref()
                .ok_or_else(|| Error::bad_input("a table can't be made from no batches"))?;
            let schema = Arc::new(TableSchema::from_arrow(given)?);
            return Ok(Destination {
                seen: None,
                settings: options.settings(&schema)?,
                schema,
                alters: false,
                once: None,
                inputs: rows.inputs.clone(),
            });
        }
        let resolved = self.resolve(Point::Latest)?;
        ledger.with(|history| {
            let (current, settings) = (history.schema(resolved.node), self.settings(history)?);
            if !options.accepts(&settings, current) {
                return Err(Error::bad_input(
                    "the table keeps other bounds; they are fixed when a table is made",
                ));
            }
            let schema = match rows.schema.as_ref().filter(|_| rows.add_columns) {
                Some(given) => Arc::new(current.with_columns_of(given, history.last_column_id())?),
                None => current.clone(),
            };
            Ok(Destination {
                seen: Some(resolved.ledger_head),
                alters: schema != *current,
                schema,
                settings,
                once: None,
                inputs: rows.inputs.clone(),
            })
        })
    }

    pub(super) fn settings(&self, history: &History) -> Result<Settings> {
        history
            .settings()
            .cloned()
            .ok_or_else(|| super::ledger::no_such_table(self.shared.ledger.store()))
    }

    fn draft_append(
        &self,
        history: &History,
        to: &Destination,
        segments: &[Arc<Segment>],
    ) -> Result<Body> {
        let mut body = Body::draft(Operation::Append, &self.branch);
        body.add = segments.to_vec();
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
