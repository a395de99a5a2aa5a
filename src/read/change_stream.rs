//! The change feed: the rows that came to `main` and went from it, in event order.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryFutureExt};

use super::Feed;
use crate::context::TableContext;
use crate::error::Result;
use crate::log::Cursor;

pub async fn changes(
    table: &TableContext,
    after: Cursor,
    through: Option<u64>,
) -> Result<ChangeStream> {
    after.check(table.log()).await?;
    // A cursor from a newer handle has nothing after it that this one knows.
    let head = table.head()?;
    let is_ahead = after.has_hash() && after.event() > Some(head) && through.is_none();
    let feed = Arc::new(
        Feed::new(table, if is_ahead { Some(head) } else { after.event() }, through).await?,
    );
    feed.check().await?;
    feed.check_erased(None, None, false).await?;
    let at = |event| table.log().event(event).map_ok(move |found| Cursor::after(event, found.hash));
    let cursor = match after.event() {
        Some(event) => at(event).await?,
        None => after,
    };
    let end = if is_ahead { cursor } else { at(feed.last()).await? };
    Ok(ChangeStream { batches: Some(feed.read()), feed, held: None, cursor, end })
}

/// The verified changes of some events, as a stream of batches. No batch spans two events.
///
/// [`AppendableTable::changes`](crate::AppendableTable::changes) has an example.
pub struct ChangeStream {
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
                    let change = &self.feed.changes[at];
                    self.cursor = Cursor::after(change.event, change.hash);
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
