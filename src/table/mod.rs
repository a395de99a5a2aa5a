//! The handle, and the operations on it.

mod alter;
mod anchors;
mod append;
mod audit;
mod builder;
mod changes;
pub mod column_list;
mod commit;
mod compact;
mod compare;
mod edit;
mod expire;
mod export;
mod filter;
mod fitness;
mod info;
mod ledger;
mod level;
mod listing;
mod litter;
mod names;
mod note;
mod once;
mod opening;
mod options;
mod packing;
mod reading;
mod reclaim;
mod resolve;
mod retention;
mod rows;
mod signing;
mod sort;
mod stale_names;
mod strictness;
mod trust;

use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::Schema;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::prelude::SessionContext;

pub use audit::{DeepCheck, Salvaged, Verified};
pub use builder::TableBuilder;
pub use changes::{ChangeStream, Cursor, Feed};
pub use compact::{CompactOptions, Compacted};
pub use edit::{Replaced, Target};
pub use expire::{ExpireOptions, Expired};
pub use export::Exported;
pub use filter::Filter;
pub use info::{EventInfo, NameInfo, PointInfo, Repeat, SegmentInfo, SnapshotInfo};
pub use level::Verify;
pub use reading::{Reading, ScanStats};
pub use reclaim::Reclaimed;
#[cfg(feature = "import")]
pub use rows::InputList;
pub use rows::Rows;

use crate::error::Result;
use crate::ledger::Id;
use crate::segment::Files;
use crate::store::Location;
use fitness::Fitness;
use ledger::Ledger;
use note::Note;
use options::Options;

/// A handle on a table, bound to the events that it has seen.
///
/// Other writers' commits change nothing that it reads until [`reload`](Self::reload), except
/// that a time is always looked up among all events. Its own commit moves it to that commit.
/// Clones are cheap, and move together.
///
/// ```
/// use ledgerlake::arrow::array::record_batch;
/// use ledgerlake::{AppendableTable, Location, ScanOptions};
/// # use ledgerlake::arrow::{array as arrow_array, datatypes as arrow_schema};
///
/// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
/// let january = record_batch!(("qty", Int64, [50, 200]))?;
/// let february = record_batch!(("qty", Int64, [300]))?;
///
/// let trades = AppendableTable::builder(Location::memory()).open_or_new().await?;
/// trades.append(january.clone()).await?;
/// trades.with_message("February").append(february).await?;
///
/// let (rows, stats) = trades.scan_as_of(0, ScanOptions::new()).await?.into_batches().await?;
/// assert_eq!(rows, [january]);
/// assert_eq!(stats.as_of_event, Some(0));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct AppendableTable {
    shared: Arc<Shared>,
    note: Arc<Note>,
    branch: Arc<str>,
    /// Set in a clone that only reads, as if this event were the newest.
    fixed_head: Option<Arc<u64>>,
    /// The embedder's resources, for work that isn't part of a query.
    runtime: Option<Arc<RuntimeEnv>>,
}

struct Shared {
    ledger: Ledger,
    files: Files,
    fitness: Fitness,
    options: Options,
    engine: OnceLock<SessionContext>,
}

impl AppendableTable {
    /// Opens the table and checks its whole chain. Reads are verified at [`Verify::Full`].
    pub async fn open(location: impl Into<Location>) -> Result<Self> {
        Self::builder(location).open().await
    }

    /// Makes an empty table, as its event 0.
    pub async fn create(location: impl Into<Location>, schema: &Schema) -> Result<Self> {
        Self::builder(location).create(schema).await
    }

    /// Opens or makes a table with other than the default options.
    pub fn builder(location: impl Into<Location>) -> TableBuilder {
        TableBuilder::from(location)
    }

    /// Checks the events that others have committed, and moves to the newest.
    ///
    /// Refuses, and stays where it is, if the ledger no longer extends the one
    /// that this handle saw.
    ///
    /// ```
    /// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
    /// # use ledgerlake::arrow::datatypes as arrow_schema;
    /// use ledgerlake::{AppendableTable, Location};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// let place = Location::memory();
    /// let reader = AppendableTable::builder(&place).open_or_new().await?;
    /// let writer = AppendableTable::builder(&place).open_or_new().await?;
    /// writer.append(record_batch!(("qty", Int64, [50]))?).await?;
    ///
    /// assert_eq!(reader.head(), None);
    /// reader.reload().await?;
    /// assert_eq!(reader.head(), Some(0));
    /// # Ok(()) }
    /// ```
    pub async fn reload(&self) -> Result<()> {
        self.shared.ledger.reload().await
    }

    /// The number of the newest event seen. `None` until a new table's first commit.
    pub fn head(&self) -> Option<u64> {
        self.newest().ok()
    }

    fn newest(&self) -> Result<u64> {
        self.fixed_head.as_deref().map_or_else(|| self.shared.ledger.head(), |&head| Ok(head))
    }

    /// Every snapshot that this handle has seen made, oldest first, whether it is
    /// current, abandoned or on another branch.
    pub fn snapshots(&self) -> Vec<SnapshotInfo> {
        let head = self.head();
        let mut snapshots = self.shared.ledger.with(SnapshotInfo::all);
        snapshots.retain(|snapshot| Some(snapshot.event) <= head);
        snapshots
    }

    /// A clone that writes to this branch, and whose [`Point::Latest`](crate::Point::Latest) is its head.
    pub fn on_branch(&self, branch: &str) -> Self {
        Self { branch: branch.into(), ..self.clone() }
    }

    /// The events that this handle has seen, oldest first.
    pub fn log(&self) -> Vec<EventInfo> {
        let seen = self.head().map_or(0, |head| head + 1);
        (self.shared.ledger)
            .with(|history| (0..seen).map(|event| EventInfo::of(history, event)).collect())
    }

    /// A clone for a statement, which has its session's resources.
    pub(crate) fn in_runtime(&self, runtime: Arc<RuntimeEnv>) -> Self {
        Self { runtime: Some(runtime), ..self.clone() }
    }

    /// `None` until a new table's first commit.
    pub(crate) fn id(&self) -> Option<Id> {
        self.shared.ledger.with(|history| history.events().first().map(|first| first.body.table))
    }

    /// The branch that this handle writes to.
    pub fn branch(&self) -> &str {
        &self.branch
    }

    /// Whether both read the same states.
    pub(crate) fn is(&self, other: &Self) -> bool {
        self.shares_ledger_with(other) && self.branch == other.branch
    }

    /// Whether both are clones of one handle. One whose head is fixed counts as a new handle.
    pub(crate) fn shares_ledger_with(&self, other: &Self) -> bool {
        let fixed = |table: &Self| table.fixed_head.as_ref().map(Arc::as_ptr);
        Arc::ptr_eq(&self.shared, &other.shared) && fixed(self) == fixed(other)
    }

    /// Where the table lives, as other tools would name it.
    pub fn location(&self) -> String {
        self.shared.ledger.store().to_string()
    }

    /// The session for work that doesn't come from a user's own. It has one
    /// partition, so that no operator reorders rows.
    pub(crate) fn engine(&self) -> &SessionContext {
        self.shared.engine.get_or_init(|| {
            let config = datafusion::prelude::SessionConfig::new().with_target_partitions(1);
            let context = SessionContext::new_with_config(config);
            crate::engine::protect(&context);
            context
        })
    }
}

impl fmt::Debug for AppendableTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AppendableTable")
            .field("location", &self.location())
            .field("branch", &self.branch)
            .field("head", &self.head())
            .finish_non_exhaustive()
    }
}
