//! Copies the sound part of a damaged table to a new place.
//!
//! The copy starts with the same events, so each point that survives has its old number,
//! id and rows. Further events then put on record what was lost. Event 0 is written
//! last: until then the copy is no table, and can't pass for a shorter one.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use ledgerlake_core::digest::Id;
use ledgerlake_core::event::{Body, Event, Marks, Segment};

use super::deep::{self, Outcomes};
use super::erasures::check_stand_ins;
use super::recover::{Recovered, recover, unless_damaged};
use super::repair::Repair;
use crate::context::TableContext;
use crate::error::{Damage, Error, ErrorKind, Result, Subject};
use crate::log::{EventInfo, SegmentInfo, Trust, Windows, create_event, no_such_table};
use crate::segment::{Files, Recheck};
use crate::store::{CONCURRENT_REQUESTS, Store};
use crate::transaction::check_writer;

/// What [`TableBuilder::salvage`](crate::TableBuilder::salvage) saved, and what it couldn't.
///
/// [`TableBuilder::salvage`](crate::TableBuilder::salvage) has an example.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Salvaged {
    /// How many events, from event 0 on, the copy shares with the damaged table.
    pub events_kept: u64,
    /// Those of them whose own object was damaged, and that were taken from a pack.
    pub mended_events: Vec<u64>,
    /// How many events lay at or after a break in the chain, and were left out with their rows.
    pub events_left_out: u64,
    /// The sound files that those events added and didn't take out again. They lie in the
    /// copy's `stranded` folder, and are no part of the table until you append them.
    pub stranded: Vec<SegmentInfo>,
    /// How many segments were copied.
    pub segments_copied: u64,
    /// The files of the kept events that were not. A segment leaves the table with its deletion marks.
    pub damage: Vec<Damage>,
    /// How many rows `main` has lost with them.
    pub rows_lost: u64,
    /// The kept events as of which the copy can't be read for want of them.
    pub lost_events: Vec<RangeInclusive<u64>>,
    /// The events that put the loss on record in the copy. None if nothing was lost.
    pub new_events: Vec<EventInfo>,
}

/// `copy` is a handle on the new place.
pub async fn salvage(from: &Store, trust: &Trust, copy: &TableContext) -> Result<Salvaged> {
    let (to, files) = (copy.store(), Files::new(from.clone()));
    let pinned = trust.read_pin().await?;
    let mut ledger = recover(from).await?;
    if ledger.history.next_event() == 0 {
        let lost =
            Damage::event(0, "is lost, and with it the table's columns: nothing can be salvaged");
        return Err(if ledger.length == 0 { no_such_table(from) } else { lost.into() });
    }
    ledger.history.state().check_writable()?;
    let recovered = Windows::checking(from.clone(), std::mem::take(&mut ledger.history));
    trust.check(&recovered, &pinned).await?;
    ledger.history = recovered.into_history().await?;
    copy.preflight().check(copy.now()).await?;
    let Sorted { segments, marks, lost, damage } = sort_files(&files, &ledger).await?;
    if !lost.is_empty() || ledger.length > ledger.history.next_event() {
        check_writer(copy, ledger.history.state(), &[])
            .map_err(|error| error.within("the loss can't be recorded"))?;
    }
    let mut done = Salvaged {
        events_kept: ledger.history.next_event(),
        mended_events: std::mem::take(&mut ledger.mended),
        events_left_out: ledger.length - ledger.history.next_event(),
        segments_copied: segments.len() as u64,
        damage,
        ..Salvaged::default()
    };
    let written = async {
        files.copy_all(segments, to).await.map_err(|(_, error)| error)?;
        files.copy_marks(marks, to).await.map_err(|(_, error)| error)?;
        done.stranded = copy_stranded(&files, &ledger.left_out, to).await?;
        (done.rows_lost, done.lost_events) =
            Repair { copy, ledger: &mut ledger, lost }.record().await?;
        write_ledger(to, &ledger).await
    };
    written.await.map_err(|error| {
        error.within(format_args!("the copy at {to} is unfinished; delete it and try again"))
    })?;
    copy.log().reload().await?;
    copy.log().copy_all().await;
    done.new_events = copy.log().event_infos(done.events_kept..copy.head()? + 1).await?;
    Ok(done)
}

/// The unreclaimed files that pass a deep check, and the others with what is wrong.
struct Sorted {
    segments: Vec<Arc<Segment>>,
    marks: Vec<Arc<Marks>>,
    lost: Vec<Id>,
    damage: Vec<Damage>,
}

async fn sort_files(files: &Files, ledger: &Recovered) -> Result<Sorted> {
    let history = &ledger.history;
    let reclaims = ledger
        .left_out
        .iter()
        .flat_map(|event| given_up(&event.body).map(|id| (id, event.body.event)));
    let reclaimed_later: HashMap<_, _> = reclaims.collect();
    let is_kept = |id| history.state().reclaimed_by(id).is_none();
    let mut segments = Vec::from_iter(history.stored_segments());
    let mut marks = Vec::from_iter(history.marks().filter(|it| is_kept(it.id)).cloned());
    let own =
        segments.iter().filter(|live| live.stand_in.is_none()).map(|live| live.record.clone());
    let checks =
        files.check_whole(own.collect(), Recheck::WithTail).chain(files.check_marks(marks.clone()));
    let mut outcomes: Outcomes = checks.collect().await;
    let mut damage = check_stand_ins(files, history, &mut outcomes).await;
    deep::check(files, history, &mut outcomes).await;
    let mut lost = Vec::new();
    let all = segments
        .iter()
        .map(|it| (it.record.id, it.file().path()))
        .chain(marks.iter().map(|it| (it.id, it.path())));
    for (id, path) in all {
        match (outcomes.get(&id), reclaimed_later.get(&id)) {
            (Some(Err(error)), _) if error.kind() != ErrorKind::Integrity => {
                return Err(error.clone());
            }
            (Some(Err(error)), None) => damage.extend_from_slice(error.damage()),
            (Some(Err(_)), Some(event)) => {
                let problem = format!("was given up by event {event}, after the break");
                damage.push(Damage::new(Subject::Segment(path.into()), problem));
            }
            _ => continue,
        }
        lost.push(id);
    }
    let is_sound = |id| !matches!(outcomes.get(&id), Some(Err(_)));
    segments.retain(|live| is_sound(live.record.id));
    marks.retain(|marks| is_sound(marks.id));
    let segments = segments.iter().map(|live| live.file().clone()).collect();
    Ok(Sorted { segments, marks, lost, damage })
}

/// The segments whose own files the event has deleted.
fn given_up(body: &Body) -> impl Iterator<Item = Id> {
    body.reclaimed().iter().copied().chain(body.erasures().iter().map(|erasure| erasure.segment))
}

/// Nothing tells which branch or columns these belong to, but they may be the only
/// files that still hold their rows, those of earlier events too if they were compacted.
async fn copy_stranded(
    files: &Files,
    left_out: &[Arc<Event>],
    to: &Store,
) -> Result<Vec<SegmentInfo>> {
    let bodies = || left_out.iter().map(|event| &event.body);
    let gone: HashSet<_> = bodies().flat_map(|body| body.removed().chain(given_up(body))).collect();
    let mut stranded = Vec::new();
    for body in bodies() {
        for (position, record) in
            body.added().chain(body.erasures().iter().map(|it| &it.file)).enumerate()
        {
            if gone.contains(&record.id) || record.check().is_err() {
                continue;
            }
            let path =
                format!("stranded/{:012}-{position:05}-{}.parquet", body.event, body.operation);
            let info = SegmentInfo { path: to.full_path(&path), ..SegmentInfo::of(record, to) };
            stranded
                .extend(unless_damaged(files.copy(record.clone(), to, path).await)?.map(|()| info));
        }
    }
    Ok(stranded)
}

async fn write_ledger(to: &Store, ledger: &Recovered) -> Result<()> {
    let write = async |number: u64| {
        let stored = ledger.stored[number as usize].clone();
        match create_event(to, number, stored, async { Ok(()) }).await? {
            true => Ok(()),
            false => Err(Error::conflict(format!("another writer made event {number} there"))),
        }
    };
    let later = futures::stream::iter(1..ledger.history.next_event()).map(Ok);
    later.try_for_each_concurrent(CONCURRENT_REQUESTS, write).await?;
    write(0).await
}
