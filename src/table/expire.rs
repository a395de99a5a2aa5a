//! Giving up old history, and clearing away litter.

use std::time::Duration;

use chrono::{DateTime, Utc};
use futures::{StreamExt, TryStreamExt};
use object_store::ObjectMeta;

use super::reclaim::{Strays, assess};
use super::{AppendableTable, Reclaimed};
use crate::error::Result;
use crate::history::{History, before};
use crate::ledger::Segment;
use crate::store::{CONCURRENT_REQUESTS, is_temporary};

const DEFAULT_STRAY_GRACE: Duration = Duration::from_secs(24 * 60 * 60);

/// What to expire.
///
/// ```
/// use std::time::Duration;
///
/// let day = Duration::from_secs(24 * 60 * 60);
/// let options = ledgerlake::ExpireOptions::older_than(30 * day).stray_grace(7 * day).dry_run(true);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ExpireOptions {
    age: Duration,
    stray_grace: Duration,
    dry_run: bool,
}

impl ExpireOptions {
    /// Gives up the states that stopped being current at least this long ago.
    pub fn older_than(age: Duration) -> Self {
        Self { age, stray_grace: DEFAULT_STRAY_GRACE, dry_run: false }
    }

    /// How old a file that no event names must be before it goes. It may belong to
    /// a write in progress, which then fails as a conflict. The default is a day.
    pub fn stray_grace(self, stray_grace: Duration) -> Self {
        Self { stray_grace, ..self }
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
}

/// The last instant that is at least `age` ago. Commit times and file times can
/// run a little ahead of the clock, so an age of zero takes in all of them.
fn cutoff(now: DateTime<Utc>, age: Duration) -> DateTime<Utc> {
    if age.is_zero() {
        return DateTime::<Utc>::MAX_UTC;
    }
    before(now, age)
}

/// Sorts out the files that shouldn't be there: the strays, and the leftovers.
/// A file that this program would never have written is left alone.
fn litter(
    history: &History,
    files: Vec<ObjectMeta>,
    cutoff: DateTime<Utc>,
) -> (Strays, Vec<ObjectMeta>) {
    let (mut strays, mut leftovers) = (Strays::new(), Vec::new());
    for file in files {
        let is_old = file.last_modified <= cutoff;
        match Segment::id_at(file.location.as_ref()) {
            Some(id) if history.reclaimed_by(id).is_some() => leftovers.push(file),
            Some(id) if is_old && history.segment(id).is_none() => {
                strays.insert(id, file.size);
            }
            None if is_old && is_temporary(file.location.as_ref()) => leftovers.push(file),
            _ => {}
        }
    }
    (strays, leftovers)
}

impl AppendableTable {
    /// Reclaims the files that no branch head, no tag and no recent state needs.
    ///
    /// The ledger is never shortened, and an expired point is refused. This also
    /// finishes deletes that were interrupted, and removes stray files.
    pub async fn expire(&self, options: ExpireOptions) -> Result<Expired> {
        let (ledger, now) = (&self.shared.ledger, self.now());
        ledger.head()?;
        if !options.dry_run {
            self.check_may_write()?;
            self.shared.fitness.check(now).await?;
        }
        let files = ledger.store().list("data").await?;
        // After the listing, so that every file that was committed by then is known.
        ledger.catch_up().await?;
        self.check_may_reclaim(options.age)?;
        let old = cutoff(now.time, options.stray_grace);
        let (strays, mut leftovers) = ledger.with(|history| litter(history, files, old));
        let staged = ledger.store().list_staged(ledger.with(History::len)).await?;
        leftovers.extend(staged.into_iter().filter(|file| file.last_modified <= old));
        let expirable = |history: &History| history.expirable(cutoff(now.time, options.age));
        let reclaimed = if options.dry_run {
            ledger.with(|history| assess(history, expirable(history), &strays).1)
        } else {
            let reclaimed = self.reclaim(expirable, &strays).await?;
            let deletes = futures::stream::iter(0..leftovers.len())
                .map(|at| ledger.store().delete(leftovers[at].location.as_ref()));
            deletes.buffer_unordered(CONCURRENT_REQUESTS).try_collect::<()>().await?;
            reclaimed
        };
        Ok(Expired {
            reclaimed,
            leftover_files: leftovers.len() as u64,
            leftover_bytes: leftovers.iter().map(|file| file.size).sum(),
        })
    }
}
