//! What a handle tells of its table's past and present.

use std::collections::BTreeMap;
use std::time::Duration;

use arrow::datatypes::SchemaRef;

use ledgerlake_core::history::Window;

use super::AppendableTable;
use crate::error::Result;
use crate::evidence::PublicKey;
use crate::log::{Cursor, EventInfo, NameInfo, Point, PointInfo, SegmentInfo, SnapshotInfo};
use crate::read::{self, ChangeStream, Diff, DiffStream, PinnedSnapshot};

impl AppendableTable {
    /// Before a new table's first commit, there is nothing to tell.
    fn at_head<T: Default>(&self, tell: impl FnOnce(&Window, u64) -> T) -> T {
        let head = self.context.position();
        head.map(|head| head.with(|window| tell(window, head.event))).unwrap_or_default()
    }

    /// The events that this handle has seen, oldest first.
    pub async fn log(&self) -> Result<Vec<EventInfo>> {
        self.context.log().load_all().await?;
        self.context.log().event_infos(0..self.head().map_or(0, |head| head + 1)).await
    }

    /// Every snapshot that this handle has seen made, oldest first, whether it is
    /// current, abandoned or on another branch.
    pub async fn snapshots(&self) -> Result<Vec<SnapshotInfo>> {
        match self.head() {
            Some(head) => self.context.log().snapshots_through(head).await,
            None => Ok(Vec::new()),
        }
    }

    /// The branches, by name. `main` is always one.
    pub fn branches(&self) -> Vec<NameInfo> {
        self.at_head(|window, head| {
            window.branches_at(head).map(|(name, it)| NameInfo::of(name, it)).collect()
        })
    }

    /// The tags, by name.
    pub async fn tags(&self) -> Result<Vec<NameInfo>> {
        match self.context.position() {
            Ok(head) => self.context.log().tags_at(&head).await,
            Err(_) => Ok(Vec::new()),
        }
    }

    /// The keys that may write. None if the table isn't signed.
    pub fn keys(&self) -> Vec<PublicKey> {
        self.at_head(|window, head| PublicKey::all(window.keys_after(head)))
    }

    /// Whether the table was made [append-only](crate::TableBuilder::append_only).
    pub fn is_append_only(&self) -> bool {
        self.context.log().state(|state| state.settings().append_only)
    }

    /// How long a state stays readable, at least, after it has stopped being current.
    pub fn min_retention(&self) -> Duration {
        Duration::from_secs(self.at_head(Window::retention_after))
    }

    /// The columns at `point`, as [`resolve`](Self::resolve) finds it. They stay known after the
    /// point's files are reclaimed.
    pub async fn schema(&self, point: impl Into<Point>) -> Result<SchemaRef> {
        let resolved = self.context.resolve(point.into()).await?;
        Ok(read::schema_to_read(&self.context, &resolved).declared().clone())
    }

    /// The properties at `point`. They belong to a snapshot, as its columns do.
    ///
    /// ```
    /// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
    /// # use ledgerlake::arrow::datatypes as arrow_schema;
    /// use ledgerlake::{AppendableTable, Location, Point};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// let builder = AppendableTable::builder(Location::memory()).property("owner", "sales");
    /// let trades = builder.open_or_new().await?;
    /// trades.append(record_batch!(("qty", Int64, [50]))?).await?;
    /// trades.set_properties([("owner", "finance")]).await?;
    /// trades.unset_properties(["owner"]).await?;
    ///
    /// assert_eq!(trades.properties(1).await?["owner"], "finance");
    /// assert!(trades.properties(Point::Latest).await?.is_empty());
    /// # Ok(()) }
    /// ```
    pub async fn properties(&self, point: impl Into<Point>) -> Result<BTreeMap<String, String>> {
        Ok(self.context.resolve(point.into()).await?.node.properties().clone())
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
    /// assert_eq!(trades.file_schema(0).await?.field(0).metadata()["PARQUET:field_id"], "1");
    /// # Ok(()) }
    /// ```
    pub async fn file_schema(&self, point: impl Into<Point>) -> Result<SchemaRef> {
        Ok(self.context.resolve(point.into()).await?.schema.written().clone())
    }

    /// What `point` stands for, also if its files are reclaimed. A time is looked up among all the
    /// events in the store, as every read does. The handle doesn't move.
    ///
    /// ```
    /// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
    /// # use ledgerlake::arrow::datatypes as arrow_schema;
    /// use ledgerlake::{AppendableTable, Location};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// let place = Location::memory();
    /// let writer = AppendableTable::builder(&place).open_or_new().await?;
    /// writer.append(record_batch!(("qty", Int64, [50]))?).await?;
    /// let reader = AppendableTable::open(&place).await?;
    /// let later = writer.append(record_batch!(("qty", Int64, [70]))?).await?;
    ///
    /// assert_eq!(reader.resolve(later.time).await?.total_records, 2);
    /// assert_eq!(reader.head(), Some(0));
    /// # Ok(()) }
    /// ```
    pub async fn resolve(&self, point: impl Into<Point>) -> Result<PointInfo> {
        let resolved = self.context.resolve(point.into()).await?;
        let mut info = self.context.log().point_info(&resolved, self.context.head()?).await?;
        // So that a read of it counts as the transaction's.
        if self.context.staging().is_some() && resolved.point == Point::Latest {
            info.point = Point::Snapshot(info.snapshot_id.to_string());
        }
        Ok(info)
    }

    /// The files that make up `point`, in row order.
    ///
    /// Each call checks the whole chain and hashes each of the files again,
    /// whatever the handle's level. They are plain Parquet, but what another tool
    /// reads from them later is not verified. A point with deletion marks is refused.
    ///
    /// A file keeps the column names that it was written with. If a column has been renamed or
    /// dropped since, a tool that goes by name misreads it, and this warns through `tracing`.
    /// [`scan_as_of`](Self::scan_as_of) is always right.
    pub async fn segments_as_of(&self, point: impl Into<Point>) -> Result<Vec<SegmentInfo>> {
        let pinned = PinnedSnapshot::at(&self.context, point.into()).await?;
        pinned.check_afresh().await?;
        let pinned = std::sync::Arc::new(pinned).as_stored_now();
        pinned.describe(&pinned.snapshot.segments).await
    }

    /// The net difference between two points: the columns of `to`, and then `_change`. That is
    /// `insert` or `delete`, or where a primary key pairs two rows, `update_before` and `update_after`.
    ///
    /// ```
    /// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
    /// # use ledgerlake::arrow::datatypes as arrow_schema;
    /// use ledgerlake::Point;
    /// use ledgerlake::futures::TryStreamExt;
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// # let trades = ledgerlake::AppendableTable::builder(ledgerlake::Location::memory()).open_or_new().await?;
    /// trades.append(record_batch!(("qty", Int64, [50]))?).await?;
    /// trades.append(record_batch!(("qty", Int64, [70, 900]))?).await?;
    /// trades.delete("qty = 900").await?;
    ///
    /// let batches: Vec<_> = trades.diff(0, Point::Latest).await?.try_collect().await?;
    /// assert_eq!(batches[0].num_rows(), 1);
    /// # Ok(()) }
    /// ```
    pub async fn diff(&self, from: impl Into<Point>, to: impl Into<Point>) -> Result<DiffStream> {
        let diff = Diff::between(&self.context, from.into(), to.into()).await?;
        diff.feed.check().await?;
        diff.feed.check_erased(None, None, false).await.map(|()| diff.into_stream())
    }

    /// The rows that came to `main` and went from it after the cursor, through the event
    /// `through` or else the newest that this handle has seen.
    ///
    /// They have the columns of that last event, then `_change`, which is `insert` or `delete`,
    /// and `_event`. To follow a table, [`reload`](Self::reload) and go on from the stream's cursor.
    ///
    /// ```
    /// use futures::TryStreamExt;
    /// use ledgerlake::arrow::array::record_batch;
    /// use ledgerlake::{AppendableTable, Cursor, Location};
    /// # use ledgerlake::arrow::{array as arrow_array, datatypes as arrow_schema};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// let trades = AppendableTable::builder(Location::memory()).open_or_new().await?;
    /// trades.append(record_batch!(("qty", Int64, [50, -1]))?).await?;
    /// let mut changes = trades.changes(Cursor::default(), None).await?;
    /// assert_eq!(changes.try_next().await?.map(|rows| rows.num_rows()), Some(2));
    /// let saved = changes.cursor().to_string();
    ///
    /// trades.delete("qty < 0").await?;
    /// let mut changes = trades.changes(saved.parse::<Cursor>()?, None).await?;
    /// assert_eq!(changes.try_next().await?.map(|rows| rows.num_rows()), Some(1));
    /// # Ok(()) }
    /// ```
    pub async fn changes(
        &self,
        after: impl Into<Cursor>,
        through: Option<u64>,
    ) -> Result<ChangeStream> {
        read::changes(&self.context, after.into(), through).await
    }
}
