//! Giving up old history, and deleting the files that nothing needs.

use std::collections::HashMap;
use std::time::Duration;

use chrono::{DateTime, Utc};
use ledgerlake_core::event::Operation;
use ledgerlake_core::history::History;
use ledgerlake_core::state::before;

use super::full_disk::is_full_disk;
use super::orphans::Unreferenced;
use super::reclaim::{self, Reclaimed, check_age, unfinished};
use crate::context::TableContext;
use crate::error::Result;
use crate::log::list_staged;
use crate::transaction::{check_may_do, settle_all};

const DEFAULT_STRAY_GRACE: Duration = Duration::from_secs(24 * 60 * 60);

/// What to expire.
///
/// ```
/// use std::time::Duration;
///
/// let day = Duration::from_secs(24 * 60 * 60);
/// let options = ledgerlake::ExpireOptions::older_than(30 * day).stray_grace(7 * day).dry_run(true);
/// let after_a_look = options.remove_orphans(true).dry_run(false);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ExpireOptions {
    age: Duration,
    stray_grace: Duration,
    remove_orphans: bool,
    dry_run: bool,
}

impl ExpireOptions {
    /// Gives up the states that stopped being current at least this long ago.
    pub fn older_than(age: Duration) -> Self {
        Self { age, stray_grace: DEFAULT_STRAY_GRACE, remove_orphans: false, dry_run: false }
    }

    /// How old a file that no event names must be before it goes. It may belong to
    /// a write in progress, which then fails as a conflict. The default is a day.
    pub fn stray_grace(self, stray_grace: Duration) -> Self {
        Self { stray_grace, ..self }
    }

    /// Whether to delete [orphans](Expired::orphans) too, once they are that old.
    pub fn remove_orphans(self, remove_orphans: bool) -> Self {
        Self { remove_orphans, ..self }
    }

    /// Whether to say what would go, and change nothing.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }
}

/// What an expiry did, or in a dry run would do.
///
/// ```
/// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
/// # use ledgerlake::arrow::datatypes as arrow_schema;
/// use std::time::Duration;
/// use ledgerlake::ExpireOptions;
///
/// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
/// # let trades = ledgerlake::AppendableTable::builder(ledgerlake::Location::memory()).open_or_new().await?;
/// trades.append(record_batch!(("qty", Int64, [50, 70]))?).await?;
/// trades.delete("qty = 50").await?;
///
/// let done = trades.expire(ExpireOptions::older_than(Duration::ZERO)).await?;
/// assert_eq!((done.reclaimed.files, done.reclaimed.lost_events), (1, vec![0..=0]));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Expired {
    /// The expired segments and the stray ones.
    pub reclaimed: Reclaimed,
    /// How many files needed no event: those reclaimed before but still there,
    /// and those that a writer left half written.
    pub leftover_files: u64,
    /// Their size in bytes.
    pub leftover_bytes: u64,
    /// The paths, inside the table, of the whole segments that no event names and that were kept.
    /// A writer that was killed leaves such files, but so do lost events and other tables.
    pub orphans: Vec<String>,
}

/// The last instant that is at least `age` ago. Commit times and file times can
/// run a little ahead of the clock, so an age of zero takes in all of them.
fn cutoff(now: DateTime<Utc>, age: Duration) -> DateTime<Utc> {
    if age.is_zero() {
        return DateTime::<Utc>::MAX_UTC;
    }
    before(now, age)
}

pub async fn expire(table: &TableContext, options: ExpireOptions) -> Result<Expired> {
    let (log, now) = (table.log(), table.now());
    log.head()?;
    if !options.dry_run {
        check_may_do(table, Operation::Reclaim)?;
        // The commit checks again, once there is room.
        let checked = table.preflight().check(now).await;
        checked.or_else(|error| is_full_disk(table, &error).then_some(()).ok_or(error))?;
    }
    let files = log.store().list("data").await?;
    // After the listing, so that every file that was committed by then is known.
    log.catch_up().await?;
    check_age(table, options.age)?;
    let old = cutoff(now.time, options.stray_grace);
    let mut unreferenced = Unreferenced::among(table, files, old, options.remove_orphans).await?;
    let staged = list_staged(table.store(), log.next_event()).await?;
    unreferenced.leftovers.extend(staged.into_iter().filter(|file| file.last_modified <= old));
    for path in log.superseded_parts().await? {
        unreferenced
            .leftovers
            .extend(log.store().head(&path).await?.filter(|file| file.last_modified <= old));
    }
    let expirable = |history: &History| history.expirable(cutoff(now.time, options.age));
    let leftovers = &unreferenced.leftovers;
    let reclaimed = if options.dry_run {
        reclaim::dry_run(table, expirable, &unreferenced).await?
    } else {
        let reclaimed = reclaim::reclaim(table, expirable, &unreferenced).await?;
        let paths = leftovers.iter().map(|file| file.location.to_string());
        let deleted = log.store().delete_all(paths.collect()).await;
        deleted.map_err(|error| reclaimed.event.iter().fold(error, unfinished))?;
        settle_all(table).await?;
        if let Err(error) = log.complete_checkpoints().await {
            tracing::warn!("the missing checkpoints couldn't be made again: {error}");
        }
        reclaimed
    };
    warn_of_hidden_rows(table);
    if let Some(first) = unreferenced.orphans.first() {
        tracing::warn!(
            "segments that no event names were kept ({}, such as {first}): they may be another \
                 table's, or hold the rows of lost events; if not, --remove-orphans deletes them",
            unreferenced.orphans.len()
        );
    }
    Ok(Expired {
        reclaimed,
        leftover_files: leftovers.len() as u64,
        leftover_bytes: leftovers.iter().map(|file| file.size).sum(),
        orphans: unreferenced.orphans,
    })
}

/// Whoever expires to be rid of values must know that some are left.
fn warn_of_hidden_rows(table: &TableContext) {
    let heads = table.log().state(|state| Vec::from_iter(state.branches().map(|it| it.1.clone())));
    let segments = heads.iter().flat_map(|head| head.segments());
    let hidden = segments.filter_map(|live| Some((live.record.id, live.marks?.rows)));
    let rows: u64 = HashMap::<_, _>::from_iter(hidden).values().sum();
    if rows > 0 {
        tracing::warn!(
            "{rows} deleted or replaced rows are still in files, under deletion marks; to be rid of them, compact and then expire"
        );
    }
}
