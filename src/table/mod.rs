//! The handle, and the operations on it.

mod alter;
mod anchors;
mod append;
mod audit;
mod builder;
mod changes;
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
mod names;
mod note;
mod once;
mod opening;
mod options;
mod packing;
mod reading;
mod reclaim;
mod retention;
mod rows;
mod signing;
mod sort;
mod times;
mod trust;

use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::prelude::SessionContext;

pub use audit::{DeepCheck, Salvaged, Verified};
pub use builder::TableBuilder;
pub use changes::{ChangeStream, Cursor, Feed};
pub use compact::{CompactOptions, Compacted};
pub use edit::{Replaced, Target, exact_filter, exact_value};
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
pub use times::ExactTimes;

use crate::error::Result;
use crate::history::{Point, Resolved};
use crate::ledger::Id;
use crate::schema::TableSchema;
use crate::segment::Files;
use crate::store::Location;
use fitness::Fitness;
use ledger::Ledger;
use note::Note;
use options::Options;

/// A handle on a table, bound to the events that it has seen.
///
/// Other writers' commits change nothing that it reads until [`reload`](Self::reload).
/// Its own commit moves it to that commit. Clones are cheap, and move together.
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

    /// The columns at `point`. They stay known after the point's files are reclaimed.
    pub fn schema(&self, point: impl Into<Point>) -> Result<SchemaRef> {
        Ok(self.table_schema(point.into())?.declared().clone())
    }

    /// Like [`schema`](Self::schema), but as segments are written at `point`: each field has
    /// its id in the metadata `PARQUET:field_id`, and none is dictionary or run-end encoded.
    /// Another tool needs those ids to read the point's older files.
    ///
    /// ```
    /// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
    /// # use ledgerlake::arrow::datatypes as arrow_schema;
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// # let trades = ledgerlake::AppendableTable::builder(ledgerlake::Location::memory()).open_or_new().await?;
    /// trades.append(record_batch!(("qty", Int64, [50, 70]))?).await?;
    /// assert_eq!(trades.file_schema(0)?.field(0).metadata()["PARQUET:field_id"], "1");
    /// # Ok(()) }
    /// ```
    pub fn file_schema(&self, point: impl Into<Point>) -> Result<SchemaRef> {
        Ok(self.table_schema(point.into())?.written().clone())
    }

    pub(crate) fn table_schema(&self, point: Point) -> Result<Arc<TableSchema>> {
        let node = self.resolved(point)?.node;
        Ok(self.shared.ledger.with(|history| history.schema(node).clone()))
    }

    /// What `point` stands for among the events that this handle has seen. It does no I/O,
    /// and also answers for a point whose files are reclaimed.
    ///
    /// ```
    /// use ledgerlake::arrow::array::record_batch;
    /// use ledgerlake::{AppendableTable, Location, Point};
    /// # use ledgerlake::arrow::{array as arrow_array, datatypes as arrow_schema};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// let trades = AppendableTable::builder(Location::memory()).open_or_new().await?;
    /// let first = trades.append(record_batch!(("qty", Int64, [50, 70]))?).await?;
    ///
    /// let then = trades.resolve(first.time)?;
    /// assert_eq!((then.point, then.total_records), (Point::Event(0), 2));
    /// # Ok(()) }
    /// ```
    pub fn resolve(&self, point: impl Into<Point>) -> Result<PointInfo> {
        let resolved = self.resolved(point.into())?;
        Ok(self.shared.ledger.with(|history| PointInfo::of(history, &resolved)))
    }

    fn resolved(&self, point: Point) -> Result<Resolved> {
        let head = self.newest()?;
        self.shared.ledger.with(|history| history.resolve(point, &self.branch, head))
    }

    /// Every snapshot that this handle has seen made, oldest first, whether it is
    /// current, abandoned or on another branch.
    pub fn snapshots(&self) -> Vec<SnapshotInfo> {
        let head = self.head();
        let mut snapshots = self.shared.ledger.with(SnapshotInfo::all);
        snapshots.retain(|snapshot| Some(snapshot.event) <= head);
        snapshots
    }

    /// A clone that writes to this branch, and whose [`Point::Latest`] is its head.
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
            SessionContext::new_with_config(
                datafusion::prelude::SessionConfig::new().with_target_partitions(1),
            )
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
