//! What a handle tells of its table's past and present.

use std::time::Duration;

use arrow::datatypes::SchemaRef;

use super::AppendableTable;
use crate::error::Result;
use crate::evidence::PublicKey;
use crate::log::{Cursor, EventInfo, Log, NameInfo, Point, PointInfo, SegmentInfo, SnapshotInfo};
use crate::read::{self, ChangeStream, PinnedSnapshot};

impl AppendableTable {
    /// Before a new table's first commit, there is nothing to tell.
    fn at_head<T: Default>(&self, tell: fn(&Log, u64) -> T) -> T {
        self.head().map(|head| tell(self.context.log(), head)).unwrap_or_default()
    }

    /// The events that this handle has seen, oldest first.
    pub async fn log(&self) -> Result<Vec<EventInfo>> {
        self.context.log().event_infos(0..self.head().map_or(0, |head| head + 1)).await
    }

    /// Every snapshot that this handle has seen made, oldest first, whether it is
    /// current, abandoned or on another branch.
    pub fn snapshots(&self) -> Vec<SnapshotInfo> {
        self.at_head(Log::snapshots_through)
    }

    /// The branches, by name. `main` is always one.
    pub fn branches(&self) -> Vec<NameInfo> {
        self.at_head(Log::branches_after)
    }

    /// The tags, by name.
    pub fn tags(&self) -> Vec<NameInfo> {
        self.at_head(Log::tags_after)
    }

    /// The keys that may write. None if the table isn't signed.
    pub fn keys(&self) -> Vec<PublicKey> {
        PublicKey::all(&self.at_head(Log::keys_after))
    }

    /// Whether the table was made [append-only](crate::TableBuilder::append_only).
    pub fn is_append_only(&self) -> bool {
        self.context.log().state(|state| state.settings().append_only)
    }

    /// How long a state stays readable, at least, after it has stopped being current.
    pub fn min_retention(&self) -> Duration {
        Duration::from_secs(self.at_head(Log::retention_after))
    }

    /// The columns at `point`, as [`resolve`](Self::resolve) finds it. They stay known after the
    /// point's files are reclaimed.
    pub fn schema(&self, point: impl Into<Point>) -> Result<SchemaRef> {
        Ok(self.context.resolve_offline(point.into())?.schema.declared().clone())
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
        Ok(self.context.resolve_offline(point.into())?.schema.written().clone())
    }

    /// What `point` stands for among the events that this handle has seen. It does no I/O,
    /// and also answers for a point whose files are reclaimed. For a time after the newest of
    /// them it logs a warning: use [`resolve_fresh`](Self::resolve_fresh).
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
        let resolved = self.context.resolve_offline(point.into())?;
        Ok(self.context.log().point_info(&resolved, self.context.head()?))
    }

    /// Like [`resolve`](Self::resolve), but looks a time up among all the events in the store,
    /// as every read does. The handle doesn't move.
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
    /// assert_eq!(reader.resolve_fresh(later.time).await?.total_records, 2);
    /// assert_eq!(reader.head(), Some(0));
    /// # Ok(()) }
    /// ```
    pub async fn resolve_fresh(&self, point: impl Into<Point>) -> Result<PointInfo> {
        let resolved = self.context.resolve(point.into()).await?;
        Ok(self.context.log().point_info(&resolved, self.context.head()?))
    }

    /// The files that make up `point`, in row order.
    ///
    /// Each call checks the whole chain and hashes each of the files again,
    /// whatever the handle's level. They are plain Parquet, but what another tool
    /// reads from them later is not verified.
    ///
    /// A file keeps the column names that it was written with. If a column has been renamed or
    /// dropped since, a tool that goes by name misreads it, and this warns through `tracing`.
    /// [`scan_as_of`](Self::scan_as_of) is always right.
    pub async fn segments_as_of(&self, point: impl Into<Point>) -> Result<Vec<SegmentInfo>> {
        let pinned = PinnedSnapshot::at(&self.context, point.into()).await?;
        pinned.check_afresh().await.map(|()| pinned.describe(&pinned.snapshot.segments))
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
