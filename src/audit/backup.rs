//! Copies a sound table to another place, or brings such a copy up to date.
//!
//! Files go before the events that name them. What the table has given up is deleted from the copy last.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::{FutureExt, StreamExt, TryStreamExt};
use ledgerlake_core::digest::Id;
use ledgerlake_core::event::{Action, Event, Marks, file_id_at};
use ledgerlake_core::history::{History, LiveSegment};

use crate::context::{Options, TableContext};
use crate::error::{Damage, Error, ErrorKind, Mismatch, Result};
use crate::log::{Expected, Log, Verify, create_event, decode_events, forked, list_events};
use crate::ops::reclaim::scrub;
use crate::runtime::Meter;
use crate::segment::{Files, Recheck};
use crate::store::{CONCURRENT_REQUESTS, Store, is_temporary, staged_for};

/// Another round follows only if a file was given up before it could be copied.
const MAX_ROUNDS: usize = 100;
/// Each may hold a few parts of an upload in memory.
const FILES_AT_A_TIME: usize = 4;

/// What [`AppendableTable::copy`](crate::AppendableTable::copy) did, which has an example.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Copied {
    /// The copy's newest event.
    pub head: u64,
    /// How many events it got.
    pub events: u64,
    /// How many files of rows or deletion marks it got.
    pub files: u64,
    /// Their size in bytes.
    pub bytes: u64,
    /// How many files were deleted from it, since the table has reclaimed them or erased in them.
    pub files_deleted: u64,
}

#[derive(Clone)]
enum DataFile {
    Segment(Box<LiveSegment>),
    Marks(Arc<Marks>),
}

impl DataFile {
    fn all_in(history: &History) -> Vec<Self> {
        let marks = history.marks().filter(|it| history.state().reclaimed_by(it.id).is_none());
        let segments = history.stored_segments().map(|live| Self::Segment(live.into()));
        segments.chain(marks.cloned().map(Self::Marks)).collect()
    }

    fn id_and_size(&self) -> (Id, u64) {
        match self {
            Self::Segment(live) => (live.file().id, live.file().size),
            Self::Marks(marks) => (marks.id, marks.size),
        }
    }

    /// Reads it afresh. A stand-in is proven too, since it is about to replace a sound file.
    async fn check(&self, store: &Store) -> Result<()> {
        let files = Files::new(store.clone());
        match self {
            Self::Segment(live) => {
                files.check_one(live.file(), Recheck::Always).await?;
                files.reader_of(live).prove_all().await
            }
            Self::Marks(marks) => {
                files.check_marks(vec![marks.clone()]).map(|it| it.1.map(drop)).try_collect().await
            }
        }
    }

    async fn copy(&self, from: &Store, to: &Store) -> Result<()> {
        let files = Files::new(from.clone());
        match self {
            Self::Segment(live) => files.copy(live.file().clone(), to, live.file().path()).await?,
            Self::Marks(marks) => {
                files.copy_marks(vec![marks.clone()], to).await.map_err(|it| it.1)?
            }
        }
        self.check(to).await.map_err(|error| error.within(to))
    }
}

struct Copying<'a> {
    log: &'a Log,
    to: &'a Store,
    level: Verify,
    /// The events that the copy has, in order.
    events: Vec<u64>,
    /// The files that it has, with their paths and sizes.
    files: HashMap<Id, (String, u64)>,
    /// Those of them that needn't be read.
    sound: HashSet<Id>,
    done: Copied,
}

pub async fn copy(table: &TableContext, to: &Store) -> Result<Copied> {
    let (log, level) = (table.log(), table.options().level);
    if to.lies_in(log.store()) || log.store().lies_in(to) {
        return Err(Error::bad_input(format!("{to} overlaps the table; copy to another place")));
    }
    // Whatever another copier has put there, the table had before.
    let (events, listed) = futures::try_join!(list_events(to, 0), to.list("data"))?;
    log.catch_up().await?;
    let listed = listed.into_iter().map(|file| (file.location.to_string(), file.size));
    let files = listed.filter_map(|file| Some((file_id_at(&file.0)?, file))).collect();
    let mut copying =
        Copying { log, to, level, events, files, sound: HashSet::new(), done: Copied::default() };
    copying.check_destination().await?;
    copying.check_nothing_lost().await?;
    let is_table =
        copying.events.last().is_some_and(|&last| last + 1 == copying.events.len() as u64);
    let open = |level| {
        TableContext::open(to.clone(), Options { level, ..Options::default() }, Expected::default())
    };
    // Opened now, it works out the new checkpoints from the events as it follows them.
    let before = if is_table && level == Verify::OnRead { Some(open(level).await?) } else { None };

    let end = copying.copy_files().await?;
    copying.copy_events(end).await?;
    let copy = match before {
        Some(copy) => copy.log().reload().await.map(|()| copy)?,
        None => open(Verify::Full).await?,
    };
    copy.log().copy_all().await;
    copying.delete_given_up(end).await?;
    scrub(&copy).await.map(|()| Copied { head: end - 1, ..copying.done })
}

impl Copying<'_> {
    /// Refuses a place that has anything but an earlier state of the table, or part of one.
    async fn check_destination(&mut self) -> Result<()> {
        let (log, to, known) = (self.log, self.to, self.log.next_event());
        let named = |history: &History, end: u64| {
            let events = history.events().iter().take(end as usize);
            HashSet::<Id>::from_iter(events.flat_map(|event| event.body.new_files()))
        };
        let Some(&newest) = self.events.last() else {
            let own = log.history(|history| named(history, known)).await?;
            let is_own = |path: &str| {
                is_temporary(path)
                    || staged_for(path).is_some_and(|it| it.starts_with("_ledger/"))
                    || file_id_at(path).is_some_and(|id| own.contains(&id))
            };
            let is_vacant = to.is_empty().await?
                || to
                    .list("")
                    .await?
                    .iter()
                    .all(|file| file.size == 0 || is_own(file.location.as_ref()));
            let problem = || format!("{to} isn't empty, and is no copy of this table");
            return is_vacant.then_some(()).ok_or_else(|| Error::bad_input(problem()));
        };
        let shared = &self.events[..self.events.partition_point(|&it| it < known)];
        let first = if self.level == Verify::Full { 0 } else { shared.len().saturating_sub(1) };
        for run in shared[first..].chunk_by(|number, next| number + 1 == *next) {
            let mut theirs = decode_events(to, run[0]..run[0] + run.len() as u64);
            while let Some((_, event)) = theirs.next().await {
                self.check_same(&event.map_err(|error| error.within(to))?.0).await?;
            }
        }
        if newest >= known {
            let problem = format!(
                "is behind its copy: it ends at event {}, and {to} at event {newest}; if events were lost, restore it from there",
                known - 1
            );
            return Err(Damage::ledger(Mismatch::CutOff, problem).into());
        }
        if self.level == Verify::OnRead {
            // The others may be what a killed run has left.
            self.sound = log.history(|history| named(history, newest + 1)).await?;
        }
        Ok(())
    }

    /// A salvage gives up files that were damaged in the table. The copy may have the only sound ones.
    async fn check_nothing_lost(&self) -> Result<()> {
        let lost = |history: &History| {
            let by_salvage = |(&id, file): (&Id, &(String, u64))| {
                let event = history.state().reclaimed_by(id)?;
                let is_lost = |it: &Action| matches!(it, Action::Reclaim { lost: true, .. });
                history.body(event).actions.iter().any(is_lost).then(|| (event, file.0.clone()))
            };
            self.files.iter().filter_map(by_salvage).min()
        };
        self.log.history(lost).await?.map_or(Ok(()), |(event, path)| {
            Err(Error::bad_input(format!(
                "{} still has {path}, which the salvage of event {event} gave up as lost; restore from there, or copy to a new place",
                self.to
            )))
        })
    }

    async fn check_same(&self, theirs: &Event) -> Result<()> {
        let (number, to) = (theirs.body.event, self.to);
        let ours = self.log.event(number).await?;
        let (mismatch, problem) =
            match (ours.body.table == theirs.body.table, ours.hash == theirs.hash) {
                (_, true) => return Ok(()),
                (true, _) => (
                    Mismatch::Forked,
                    format!("at {to} has forked from the table: its event {number} is another"),
                ),
                (false, _) => (Mismatch::AnotherTable, format!("at {to} is another table's")),
            };
        Err(Damage::ledger(mismatch, format!("{problem}; copy to a new place")).into())
    }

    /// Gives how many events the copy now has all the files for.
    async fn copy_files(&mut self) -> Result<u64> {
        for _ in 0..MAX_ROUNDS {
            let (end, mut due) =
                self.log.history(|it| (it.next_event(), DataFile::all_in(it))).await?;
            let has_size = |(id, size)| self.files.get(&id).is_some_and(|it| it.1 == size);
            due.retain(|it| {
                !(has_size(it.id_and_size()) && self.sound.contains(&it.id_and_size().0))
            });
            let meter = Meter::start("copy", due.iter().map(|it| it.id_and_size().1).sum());
            let bring = Vec::from_iter(due.iter().map(|file| self.bring(file, &meter)));
            // All run to their end, so that none is written after this has returned.
            let outcomes: Vec<_> =
                futures::stream::iter(bring).buffered(FILES_AT_A_TIME).collect().boxed().await;
            let mut failures = Vec::new();
            for (file, outcome) in due.iter().zip(outcomes) {
                let (id, size) = file.id_and_size();
                match outcome {
                    Err(error) => failures.push((id, error)),
                    Ok(is_new) => {
                        self.done.files += u64::from(is_new);
                        self.done.bytes += size * u64::from(is_new);
                        self.sound.insert(id);
                        self.files.entry(id).or_default().1 = size;
                    }
                }
            }
            if failures.is_empty() {
                return Ok(end);
            }
            self.log.catch_up().await?;
            failures.retain(|&(id, _)| self.log.state(|state| state.deleted_by(id).is_none()));
            failures.into_iter().try_for_each(|(_, error)| Err(error))?;
        }
        Err(Error::conflict("other writers kept deleting files before they could be copied"))
    }

    /// Says whether it had to be copied.
    async fn bring(&self, file: &DataFile, meter: &Meter) -> Result<bool> {
        let ((id, size), from) = (file.id_and_size(), self.log.store());
        if let Some((path, _)) = self.files.get(&id) {
            match file.check(self.to).await {
                Err(error) if error.kind() == ErrorKind::Integrity => {
                    file.check(from).await?;
                    tracing::warn!(
                        "{path} in {} was damaged or incomplete, and is copied again",
                        self.to
                    );
                    self.to.delete(path).await?;
                }
                checked => return checked.map(|()| meter.add(size)).map(|()| false),
            }
        }
        file.copy(from, self.to).await.map(|()| meter.add(size)).map(|()| true)
    }

    /// A copy that is a table takes them one by one, and so stays one. Any other gets event 0 last.
    async fn copy_events(&mut self, end: u64) -> Result<()> {
        let is_new = self.events.first() != Some(&0);
        let due =
            (u64::from(is_new)..end).filter(|number| self.events.binary_search(number).is_err());
        let due = Vec::from_iter(due);
        let runs =
            due.chunk_by(|number, next| number + 1 == *next).chain(is_new.then_some(&[0][..]));
        for run in Vec::from_iter(runs) {
            let events = decode_events(self.log.store(), run[0]..run[0] + run.len() as u64);
            let put = |(event, stored)| self.put_event(event, stored);
            let at_a_time = if is_new { CONCURRENT_REQUESTS } else { 1 };
            events.map(|it| it.1).try_for_each_concurrent(at_a_time, put).boxed().await?;
            self.done.events += run.len() as u64;
        }
        Ok(())
    }

    async fn put_event(&self, event: Arc<Event>, stored: bytes::Bytes) -> Result<()> {
        let (number, seen) = (event.body.event, self.log.event(event.body.event).await?.hash);
        if seen != event.hash {
            return Err(forked(number, seen, event.hash).into());
        }
        if !create_event(self.to, number, stored, async { Ok(()) }).await? {
            let mut theirs = decode_events(self.to, number..number + 1);
            while let Some((_, event)) = theirs.next().await {
                self.check_same(&event?.0).await?;
            }
        }
        Ok(())
    }

    async fn delete_given_up(&mut self, end: u64) -> Result<()> {
        let is_gone =
            |id| self.log.state(|state| state.deleted_by(id).is_some_and(|event| event < end));
        let listed = self.to.list("data").await?.into_iter().map(|file| file.location.to_string());
        let gone = Vec::from_iter(listed.filter(|path| file_id_at(path).is_some_and(is_gone)));
        self.done.files_deleted = gone.len() as u64;
        self.to.delete_all(gone).await
    }
}
