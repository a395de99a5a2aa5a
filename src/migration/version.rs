//! One version of the source as one event.

use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use futures::{FutureExt, StreamExt, TryStreamExt};
use ledgerlake_core::event::{
    Action, MAIN, Operation, Properties, Replacement, Rewrite, Segment, SourceVersion, Time,
};
use ledgerlake_core::schema::{Conversion, TableSchema};
use ledgerlake_core::state::TableState;

use super::columns::evolve;
use super::copy::Columns;
use super::pending::{Need, Pending, Wanted};
use super::restore;
use super::source::{Key, Source, Version};
use super::twin::Twin;
use crate::context::TableContext;
use crate::error::{Error, Result};
use crate::log::EventInfo;
use crate::ops::create;
use crate::properties::follow_renames;
use crate::runtime::Meter;
use crate::segment::WriteOptions;
use crate::store::{CONCURRENT_REQUESTS, Foreign};
use crate::transaction::{Transaction, expect_event, settle};

/// So many fit into one event.
const MAX_FILES: usize = 100_000;
/// Files are copied side by side, as far as they are together about this small. Two always are.
const CONCURRENT_BYTES: u64 = 16 << 20;

pub struct Step<'a> {
    pub table: &'a TableContext,
    pub place: &'a Foreign,
    pub source: &'a dyn Source,
    /// Set if versions before this one were left out, with the first one's time if that is known.
    pub gap_from: Option<Option<DateTime<Utc>>>,
    pub time_zone: &'a Option<String>,
}

pub enum Outcome {
    Imported(Box<EventInfo>),
    /// It was only columns, and the table has those.
    Unchanged,
    LacksFiles,
}

fn time_of(time: DateTime<Utc>) -> Time {
    Time::after(None, time).unwrap_or_default()
}

/// The properties under a new schema. A column that is made anew under its name stays listed.
fn followed(properties: &Properties, old: &TableSchema, new: &TableSchema) -> Result<Properties> {
    let gone = old.columns().iter().filter(|column| new.column(column.id).is_none());
    let anew = gone.filter_map(|was| {
        let now = new.columns().iter().find(|it| it.name == was.name)?;
        Some(Conversion { from: was.id, to: now.id, using: None })
    });
    follow_renames(properties, (old, new), &Vec::from_iter(anew))
}

impl Step<'_> {
    pub async fn import(
        &self,
        mut version: Version,
        twin: &mut Twin,
        pending: &mut Pending,
    ) -> Result<Outcome> {
        let (table, place) = (self.table, self.place);
        match version.changes.take() {
            Some(changes) => changes.into_iter().for_each(|change| pending.take_in(change)),
            None => pending.start_from(twin, self.source.files().await?),
        }
        if !pending.look(table.files(), place, twin).await?
            || pending.lacks(|key| !twin.copies.contains_key(key))
        {
            return Ok(Outcome::LacksFiles);
        }
        let transaction =
            match Box::pin(restore::target(table, (twin, pending), &version.columns)).await? {
                Some(target) => {
                    let head = twin.head.as_ref().map(|head| head.ledger_head);
                    let rollback = Transaction::new(table, head, Operation::Rollback, MAIN);
                    Some(self.describe(rollback.with(Action::Rollback { target }), &version, twin))
                }
                None if pending.lacks(|_| true) => return Ok(Outcome::LacksFiles),
                None => None,
            };
        let event = match transaction {
            Some(rollback) => rollback.commit().await?,
            None => match Box::pin(self.edit(&version, twin, pending)).await? {
                Outcome::Imported(event) => *event,
                other => return Ok(other),
            },
        };
        if event.time - version.time > TimeDelta::seconds(1) {
            tracing::warn!(
                "event {} has a later time than its version in the source, since the event before it has; the times between can't be read",
                event.event
            );
        }
        // A rollback can lead to rows that were erased since.
        settle(table, MAIN).await?;
        *pending = Pending::default();
        twin.advance(table, event.event).await.map(|()| Outcome::Imported(event.into()))
    }

    fn describe(
        &self,
        mut transaction: Transaction,
        version: &Version,
        twin: &Twin,
    ) -> Transaction {
        let (now, previous) = (self.table.now().time, self.table.log().state(TableState::newest));
        // A source whose clock was ahead would spoil all later times.
        let time = time_of(version.time.min(now));
        let earliest = twin.last_time.and_then(|it| Time::after(Some(it), DateTime::UNIX_EPOCH));
        // An event of the table's own, such as a tag, can have come after the source's version.
        let is_late = previous.is_some_and(|it| it.time >= time && Some(it.time) > twin.last_time);
        let gap = self.gap_from.or(is_late.then_some(Some(time.utc()))).zip(earliest);
        let gap_from =
            gap.map(|(from, earliest)| from.map_or(earliest, |it| time_of(it).max(earliest)));
        let info = transaction.info();
        info.author = info.author.take().or(version.author.clone());
        info.message = info.message.take().or(version.message.clone());
        info.source = Some(Box::new(SourceVersion {
            format: version.format.to_owned(),
            table: version.table.clone(),
            version: version.name.clone(),
            operation: version.operation.clone(),
            time,
            imported_at: time_of(now),
            identity: version.identity,
            time_zone: self.time_zone.clone(),
            gap_from,
            files: Vec::new(),
            columns: Vec::new(),
        }));
        transaction
    }

    /// The columns of the new snapshot, and their keys. `None` if a file that they need is gone.
    async fn columns(
        &self,
        version: &Version,
        twin: &Twin,
        pending: &mut Pending,
    ) -> Result<Option<(Columns, Vec<Key>)>> {
        let (old, last_id) =
            (twin.head.as_ref().map(|it| (&it.schema, &twin.columns)), self.table.last_column_id());
        let keeps_rows = twin.live.iter().any(|(key, live)| !pending.takes_out(key, live));
        let (ours, keys) = evolve(old, &version.columns, last_id, keeps_rows)?;
        let columns = Columns { source: version.columns.clone(), ours };
        if keeps_rows && columns.ours.walk().any(|column| column.id > last_id) {
            // A file can have a column from before the table had it, as when the table gets it back.
            let mut files = self.source.files().await?;
            files.retain(|it| {
                twin.live.get(&it.key).is_some_and(|live| !pending.takes_out(&it.key, live))
            });
            let looks =
                Vec::from_iter(files.iter().map(|it| columns.has_newer(self.place, it, last_id)));
            let looks = futures::stream::iter(looks).buffered(CONCURRENT_REQUESTS).boxed();
            let newer: Vec<_> = looks.try_collect().await?;
            for (file, _) in files.into_iter().zip(newer).filter(|it| it.1) {
                if !pending.copy_again(self.place, file).await? {
                    return Ok(None);
                }
            }
        }
        Ok(Some((columns, keys)))
    }

    async fn edit(&self, version: &Version, twin: &Twin, pending: &mut Pending) -> Result<Outcome> {
        let table = self.table;
        let Some((columns, keys)) = self.columns(version, twin, pending).await? else {
            return Ok(Outcome::LacksFiles);
        };
        let (schema, is_new) =
            (&columns.ours, twin.head.as_ref().is_none_or(|it| it.schema != columns.ours));
        if version.is_only_columns && !is_new {
            return Ok(Outcome::Unchanged);
        }
        let (transaction, settings) = match &twin.head {
            Some(head) => {
                let mut transaction = Transaction::on_snapshot(table, head, Operation::Import);
                is_new.then(|| transaction.push(Action::SetSchema(schema.clone())));
                let properties = followed(head.node.properties(), &head.schema, schema)?;
                if properties != *head.node.properties() {
                    transaction.push(Action::SetProperties(properties.into()));
                }
                (transaction, table.log().state(|state| state.settings().clone()))
            }
            None => {
                let settings = table.options().settings(schema)?;
                create::check_vacant(table).await?;
                (
                    create::begin(table, Operation::Import, schema.clone(), settings.clone())?,
                    settings,
                )
            }
        };
        let mut transaction = self.describe(transaction, version, twin);
        transaction.reads.absence = true;
        transaction
            .info()
            .source
            .iter_mut()
            .for_each(|it| it.columns = if is_new { keys.clone() } else { Vec::new() });
        transaction.check_info()?;
        if transaction.properties(schema)?.has_constraints() {
            return Err(Error::bad_input(
                "an import can't keep a primary key or a CHECK; add those after the last import",
            ));
        }
        let options = WriteOptions {
            is_first: twin.head.is_none(),
            ..table.write_options(&settings, schema)
        };
        let filled = self.fill(&mut transaction, (twin, pending), &columns, options).await;
        Ok(Outcome::Imported(expect_event(transaction.finish(filled).await?)?.into()))
    }

    async fn fill(
        &self,
        transaction: &mut Transaction,
        (twin, pending): (&Twin, &Pending),
        columns: &Columns,
        options: WriteOptions,
    ) -> Result<()> {
        let (wanted, mut marks, mut copies) = (pending.wanted(), Vec::new(), Vec::new());
        let mut changed = Vec::from_iter(&pending.removed);
        changed.sort_unstable();
        changed.extend(wanted.iter().map(|it| &it.file.key));
        let goes =
            |key| Some(twin.live.get(key).filter(|live| pending.takes_out(key, live))?.record.id);
        let removed = Vec::from_iter(changed.into_iter().filter_map(goes));
        for wanted in wanted {
            let live = twin
                .live
                .get(&wanted.file.key)
                .filter(|it| !pending.takes_out(&wanted.file.key, it));
            match (&wanted.need, live) {
                (Need::Marks(hidden), Some(live)) => marks.push((live.record.id, hidden.clone())),
                (&Need::Copy(size), _) => copies.push((wanted, size.unwrap_or(0))),
                _ => {}
            }
        }
        if copies.len().max(marks.len()) > MAX_FILES {
            return Err(Error::bad_input(format!(
                "it changes more than {MAX_FILES} files, which is the limit; compact the source first"
            )));
        }
        let added = self.copy_all(transaction, copies, columns, options).await?;
        if !removed.is_empty() || !marks.is_empty() {
            let entry = (!removed.is_empty()).then(|| Replacement::of(removed, Vec::new()));
            transaction.push(Action::Replace(Rewrite::Overwrite, entry.into_iter().collect()));
        }
        if !marks.is_empty() {
            let marks = transaction.write_marks(marks).await?;
            transaction.push(Action::Mark(marks));
        }
        transaction.push(Action::Add(added));
        Ok(())
    }

    async fn copy_all(
        &self,
        transaction: &mut Transaction,
        copies: Vec<(&Wanted, u64)>,
        columns: &Columns,
        options: WriteOptions,
    ) -> Result<Vec<Arc<Segment>>> {
        let (options, sizes) = (transaction.complete(&options)?, copies.iter().map(|it| it.1));
        let at_a_time = (CONCURRENT_BYTES / sizes.clone().max().unwrap_or(1).max(1)) as usize;
        let (meter, failed) = (Meter::start("import", sizes.sum()), std::sync::OnceLock::new());
        let copy = async |&(wanted, size): &(&Wanted, u64)| {
            let places = (self.place, self.table.files());
            let copied = match failed.get() {
                Some(_) => Ok(None),
                None => columns.copy(places, (wanted, size), &options, &meter).boxed().await,
            };
            let fail = |error: Error| {
                _ = failed.set(error.within(format_args!("the file {}", wanted.file.path)))
            };
            copied.map_err(fail).ok().flatten().map(|segment| (wanted.file.key, segment))
        };
        // All run to their end, or a file might appear after it was cleared away.
        let all = futures::stream::iter(Vec::from_iter(copies.iter().map(copy)));
        let copied: Vec<_> =
            all.buffered(at_a_time.clamp(2, CONCURRENT_REQUESTS)).boxed().collect().await;
        let (keys, segments): (Vec<_>, Vec<Arc<Segment>>) = copied.into_iter().flatten().unzip();
        transaction.adopt(segments.iter().map(|segment| segment.path()).collect());
        transaction.info().source.iter_mut().for_each(|source| source.files = keys.clone());
        failed.into_inner().map_or(Ok(segments), Err)
    }
}
