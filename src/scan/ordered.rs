//! Reads a source's partitions one after another, while decoding the next few.

use std::sync::Arc;

use datafusion::datasource::source::DataSource;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::{RecordBatchReceiverStream, RecordBatchStreamAdapter};
use futures::{StreamExt, TryStreamExt};

/// How many batches a partition may decode before its turn.
const BATCHES_AHEAD: usize = 16;
/// One that runs alone only has to keep its reader from waiting.
const BATCHES_AHEAD_ALONE: usize = 4;

/// Segments share a partition up to this size, since each partition costs a task.
pub const RUN_BYTES: u64 = 64 << 10;
/// Each such segment is about one batch, so that a whole run can be decoded before its turn.
pub const RUN_SEGMENTS: usize = BATCHES_AHEAD;

pub fn concatenate(
    source: Arc<dyn DataSource>,
    context: Arc<TaskContext>,
    at_a_time: usize,
) -> SendableRecordBatchStream {
    let schema = source.eq_properties().schema().clone();
    let limit = source.fetch().unwrap_or(usize::MAX);
    let mut waiting = 0..source.output_partitioning().partition_count();
    let mut running = std::collections::VecDeque::new();
    let ahead = if at_a_time == 1 { BATCHES_AHEAD_ALONE } else { BATCHES_AHEAD };
    let turns = std::iter::from_fn(move || {
        let starting = waiting.by_ref().take(at_a_time - running.len());
        let opened = starting.map(|partition| source.open(partition, context.clone()));
        running.extend(opened.map(|batches| batches.map(|batches| in_background(batches, ahead))));
        running.pop_front()
    });
    let batches = futures::stream::iter(turns).try_flatten().boxed();
    // The source's limit holds for each of its partitions, and must hold for all together.
    let limited =
        futures::stream::try_unfold((batches, limit), async |(mut batches, left)| -> Result<_> {
            let next = if left == 0 { None } else { batches.try_next().await? };
            Ok(next.map(|batch| {
                let rows = batch.num_rows().min(left);
                (batch.slice(0, rows), (batches, left - rows))
            }))
        });
    Box::pin(RecordBatchStreamAdapter::new(schema, limited))
}

/// Runs the stream on a task of its own, which ends when the result is dropped.
fn in_background(
    mut batches: SendableRecordBatchStream,
    ahead: usize,
) -> SendableRecordBatchStream {
    let mut channel = RecordBatchReceiverStream::builder(batches.schema(), ahead);
    let sender = channel.tx();
    channel.spawn(async move {
        while let Some(batch) = batches.next().await
            && sender.send(batch).await.is_ok()
        {}
        Ok(())
    });
    channel.build()
}
