//! Deleting segment files on purpose, on the record.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use ledgerlake_core::digest::{Digest, Id};
use ledgerlake_core::event::{Action, MAIN, Operation, Segment};
use ledgerlake_core::history::History;

use super::full_disk::{Room, is_full_disk};
use super::orphans::{Unreferenced, check_kept};
use crate::context::TableContext;
use crate::error::{Error, ErrorKind, Result};
use crate::log::EventInfo;
use crate::mirror;
use crate::transaction::{Attempts, Transaction};

/// Files that were given up on purpose, and the points that went with them.
///
/// [`Expired`](crate::Expired) has an example.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Reclaimed {
    /// The event that records it. `None` in a dry run, or if there was nothing to reclaim.
    pub event: Option<EventInfo>,
    /// How many files it names.
    pub files: u64,
    /// Their size in bytes.
    pub bytes: u64,
    /// The events as of which the table could be read before, and now can't.
    pub lost_events: Vec<RangeInclusive<u64>>,
    /// The ids of the snapshots that could be read before, and now can't.
    pub lost_snapshots: Vec<Digest>,
}

/// So many ids fit in one event. The next expiry takes the rest.
pub const MAX_FILES_RECLAIMED: usize = 1_000_000;

/// What reclaiming would do after the newest event.
struct Assessment {
    newest: Option<u64>,
    files: Vec<Id>,
    /// Each with its size.
    paths: Vec<(String, u64)>,
    /// The segments that stay, and stand for the rows of those that go.
    kept: Vec<Arc<Segment>>,
    report: Reclaimed,
}

/// Takes the strays, and those of `segments` that may be reclaimed now.
fn assess(history: &History, mut segments: Vec<Id>, unreferenced: &Unreferenced) -> Assessment {
    let strays = &unreferenced.strays;
    segments.retain(|&id| !history.lineage().is_needed(id));
    // A slow writer may have committed its file since the listing.
    segments.extend(strays.keys().filter(|&&id| !history.lineage().names(id)));
    segments.retain(|&id| history.state().reclaimed_by(id).is_none());
    segments.truncate(MAX_FILES_RECLAIMED);
    let marks: HashMap<_, _> = history.marks().map(|marks| (marks.id, marks)).collect();
    let file = |id: &Id| {
        let segment =
            history.stored_segment(*id).map(|live| (live.file().path(), live.file().size));
        let stray = || strays.get(id).map(|file| (file.location.to_string(), file.size));
        segment.or_else(|| marks.get(id).map(|marks| (marks.path(), marks.size))).or_else(stray)
    };
    let paths = Vec::from_iter(segments.iter().filter_map(file));
    let loss = history.loss_from(&segments);
    let report = Reclaimed {
        event: None,
        files: segments.len() as u64,
        bytes: paths.iter().map(|it| it.1).fold(0, u64::saturating_add),
        lost_events: loss.events,
        lost_snapshots: loss.snapshots,
    };
    let left =
        unreferenced.leftovers.iter().filter_map(|file| Segment::id_at(file.location.as_ref()));
    // The file of a segment that has a stand-in must go, whatever else is damaged.
    let left = left.filter(|&id| history.state().reclaimed_by(id).is_some());
    let kept = history.counterparts(&segments.iter().copied().chain(left).collect());
    Assessment { newest: history.next_event().checked_sub(1), files: segments, paths, kept, report }
}

/// For a failure to delete files after `event`.
pub fn unfinished(error: Error, event: &EventInfo) -> Error {
    error.within(format_args!(
        "event {} reclaimed the files, but deleting them failed; expire will finish it",
        event.event
    ))
}

/// Refuses to give up the states that ended `age` ago, if the table keeps those.
pub fn check_age(table: &TableContext, age: Duration) -> Result<()> {
    table.log().state(|state| state.check_age(age)).map_err(Error::bad_input)
}

/// Reclaims the strays, and those of `candidates` that nothing needs.
///
/// The event comes first. A crash before the deletes then only leaves files behind, and a race
/// with another writer is settled by the ledger.
pub async fn reclaim(
    table: &TableContext,
    candidates: impl Fn(&History) -> Vec<Id>,
    unreferenced: &Unreferenced,
) -> Result<Reclaimed> {
    let mut room = Room::default();
    let reclaimed = reclaim_with(&mut room, table, candidates, unreferenced).await;
    room.put_back(table).await.and(reclaimed)
}

async fn reclaim_with(
    room: &mut Room,
    table: &TableContext,
    candidates: impl Fn(&History) -> Vec<Id>,
    unreferenced: &Unreferenced,
) -> Result<Reclaimed> {
    let (mut checked, mut attempts) = (HashSet::new(), Attempts::default());
    // Another writer's event may change what goes, and so what must be checked.
    loop {
        let assess = |history: &History| assess(history, candidates(history), unreferenced);
        let Assessment { newest, files, paths, mut kept, report } =
            table.log().history(assess).await?;
        kept.retain(|record| checked.insert(record.id));
        check_counterparts(table, kept).await?;
        if files.is_empty() {
            return scrub(table).await.map(|()| report);
        }
        let mut transaction = Transaction::new(table, newest, Operation::Reclaim, MAIN);
        transaction.reads.needed_segments = true;
        transaction.push(Action::reclaim(files, false));
        match transaction.commit().await {
            Err(broken) if broken.kind() == ErrorKind::BadInput && !attempts.is_first() => {
                return Err(Error::conflict(format!(
                    "another writer got in first, and now {broken}"
                )));
            }
            Err(lost) if lost.kind() == ErrorKind::Conflict => attempts.back_off().await?,
            Err(full) if is_full_disk(table, &full) => {
                room.make(table, unreferenced, &paths).await?.then_some(()).ok_or(full)?;
            }
            committed => {
                let event = committed?;
                let paths = paths.into_iter().map(|it| it.0).collect();
                let (deleted, mut scrubbed) =
                    futures::join!(table.store().delete_all(paths), scrub(table));
                if scrubbed.as_ref().is_err_and(|error| is_full_disk(table, error)) {
                    scrubbed = scrub(table).await;
                }
                deleted.and(scrubbed).map_err(|error| unfinished(error, &event))?;
                return Ok(Reclaimed { event: Some(event), ..report });
            }
        }
    }
}

/// Takes what was reclaimed or erased out of all that copies bounds.
pub async fn scrub(table: &TableContext) -> Result<()> {
    let (bounds, mirror) = futures::join!(table.log().scrub_bounds(), mirror::scrub(table));
    bounds.and(mirror)
}

/// What [`reclaim`] would do or refuse.
pub async fn dry_run(
    table: &TableContext,
    candidates: impl Fn(&History) -> Vec<Id>,
    unreferenced: &Unreferenced,
) -> Result<Reclaimed> {
    let due =
        table.log().history(|history| assess(history, candidates(history), unreferenced)).await?;
    check_counterparts(table, due.kept).await.map(|()| due.report)
}

async fn check_counterparts(table: &TableContext, kept: Vec<Arc<Segment>>) -> Result<()> {
    check_kept(table, kept).await.map_err(|error| match error.damage() {
        [] => error,
        _ => error.within("nothing was reclaimed, since salvage may need those files"),
    })
}
