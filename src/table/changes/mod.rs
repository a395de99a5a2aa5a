//! The change feed: the rows that came to `main` and went from it, in event order.

mod cursor;
mod feed;

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};

pub use cursor::Cursor;
pub use feed::Feed;

use super::AppendableTable;
use crate::error::{Error, Result};
use crate::history::History;

impl AppendableTable {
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
        let (ledger, mut cursor) = (&self.shared.ledger, after.into());
        if cursor.has_hash() && cursor.next_event() > ledger.with(History::len) {
            ledger.catch_up().await?;
        }
        ledger.with(|history| cursor.check(history))?;
        // A cursor from a newer handle has nothing after it that this one knows.
        let head = self.newest()?;
        let is_ahead = cursor.has_hash() && cursor.event() > Some(head) && through.is_none();
        let (feed, last) =
            self.feed(if is_ahead { Some(head) } else { cursor.event() }, through)?;
        feed.check().await?;
        let at = |event| ledger.with(|history| Cursor::after(history, event));
        cursor = cursor.event().map_or(cursor, at);
        let (feed, end) = (Arc::new(feed), if is_ahead { cursor } else { at(last) });
        Ok(ChangeStream {
            table: self.clone(),
            batches: Some(feed.read()),
            feed,
            held: None,
            cursor,
            end,
        })
    }

    /// Also gives its last event. No I/O.
    pub(crate) fn feed(&self, after: Option<u64>, through: Option<u64>) -> Result<(Feed, u64)> {
        let last = through.map_or_else(|| self.newest(), Ok)?;
        after
            .into_iter()
            .chain([last])
            .try_for_each(|event| self.resolved(event.into()).map(drop))?;
        match after {
            Some(after) if after > last => Err(Error::bad_input(format!(
                "the changes can't end at event {last}, since they start after event {after}"
            ))),
            _ => Ok((Feed::new(self, after.map_or(0, |after| after + 1), last)?, last)),
        }
    }
}

/// The verified changes of some events, as a stream of batches. No batch spans two events.
///
/// [`AppendableTable::changes`] has an example.
pub struct ChangeStream {
    table: AppendableTable,
    feed: Arc<Feed>,
    /// Each change's batches end in `None`. The whole is `None` after the end or an error.
    batches: Option<BoxStream<'static, (usize, Result<Option<RecordBatch>>)>>,
    /// Kept back until it is known whether it is the last of its event.
    held: Option<RecordBatch>,
    cursor: Cursor,
    end: Cursor,
}

impl ChangeStream {
    /// The schema of the batches.
    pub fn schema(&self) -> SchemaRef {
        self.feed.schema.clone()
    }

    /// The place after the last event whose rows have all been given.
    ///
    /// It moves with an event's last batch. Whoever stores what it has read together with the
    /// cursor, each time that moves, gets every change exactly once.
    pub fn cursor(&self) -> Cursor {
        self.cursor
    }
}

impl Stream for ChangeStream {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        while let Some(batches) = &mut self.batches {
            let given = match ready!(batches.poll_next_unpin(context)) {
                Some((_, Ok(Some(batch)))) => self.held.replace(batch),
                // Moving past an event without rows would make the next batch look like a last one.
                Some((_, Ok(None))) if self.held.is_none() => None,
                Some((at, Ok(None))) => {
                    let event = self.feed.changes[at].event;
                    self.cursor =
                        self.table.shared.ledger.with(|history| Cursor::after(history, event));
                    self.held.take()
                }
                Some((_, Err(error))) => {
                    self.batches = None;
                    return Some(Err(error)).into();
                }
                None => {
                    (self.batches, self.cursor) = (None, self.end);
                    None
                }
            };
            if given.is_some() {
                return given.map(Ok).into();
            }
        }
        None.into()
    }
}

impl fmt::Debug for ChangeStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChangeStream").field("cursor", &self.cursor).finish_non_exhaustive()
    }
}
