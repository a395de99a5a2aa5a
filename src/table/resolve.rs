//! What a point stands for, for one handle.
//!
//! A handle's newest state, its tags and its branches are those that it has seen. A time is
//! different: it has one answer, so the events that the handle hasn't seen count too.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;

use super::{AppendableTable, PointInfo};
use crate::error::Result;
use crate::history::{Point, Resolved};
use crate::schema::TableSchema;

impl AppendableTable {
    /// The columns at `point`, as [`resolve`](Self::resolve) finds it. They stay known after the
    /// point's files are reclaimed.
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
        let node = self.resolved_offline(point)?.node;
        Ok(self.shared.ledger.with(|history| history.schema(node).clone()))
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
        self.describe(&self.resolved_offline(point.into())?)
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
        let point = point.into();
        self.look_ahead(&point).await?;
        self.describe(&self.resolved(point)?)
    }

    fn describe(&self, resolved: &Resolved) -> Result<PointInfo> {
        let head = self.newest()?;
        Ok(self.shared.ledger.with(|history| PointInfo::of(history, resolved, head)))
    }

    /// Learns the newer events if `point` is a time that they may come before.
    pub(crate) async fn look_ahead(&self, point: &Point) -> Result<()> {
        let ledger = &self.shared.ledger;
        let is_open = |time| ledger.with(|history| !history.has_event_since(time));
        match point {
            Point::Time(time) if !self.has_fixed_head() && is_open(*time) => {
                ledger.catch_up().await
            }
            _ => Ok(()),
        }
    }

    /// A time needs [`look_ahead`](Self::look_ahead) first.
    pub(super) fn resolved(&self, point: Point) -> Result<Resolved> {
        let (ledger, head) = (&self.shared.ledger, self.newest()?);
        let resolved = ledger.with(|history| {
            let resolved = history.resolve(point, &self.branch, head)?;
            match resolved.settled || self.has_fixed_head() {
                true => Ok(resolved),
                false => history.resolve(resolved.point, &self.branch, history.len() - 1),
            }
        })?;
        if matches!(resolved.point, Point::Time(time) if !resolved.settled && time > self.now().time)
        {
            tracing::warn!(
                "{} is still in the future; this is the state after event {}, which may yet change",
                resolved.point,
                resolved.ledger_head
            );
        }
        Ok(resolved)
    }

    fn resolved_offline(&self, point: Point) -> Result<Resolved> {
        let resolved = self.resolved(point)?;
        if !resolved.settled {
            tracing::warn!(
                "{} was looked up without asking the store for events after event {}; resolve_fresh asks",
                resolved.point,
                resolved.ledger_head
            );
        }
        Ok(resolved)
    }
}
