//! Reads files one after another, while the next few are fetched and decoded.
//!
//! DataFusion would ask for each row group only once it has decoded the one before, and would give
//! all files one batch size.

use std::collections::VecDeque;
use std::sync::Arc;

use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig};
use datafusion::datasource::source::DataSource;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::{RecordBatchReceiverStream, RecordBatchStreamAdapter};
use futures::{StreamExt, TryStreamExt};
use ledgerlake_core::event::Segment;

use super::Layout;
use super::reader::PlannedSegment;
use crate::runtime::runs;
use crate::segment::ROW_GROUP_ROWS;

/// Segments share a piece up to this size, since each piece costs a task.
const RUN_BYTES: u64 = 64 << 10;
/// Each such segment is about one batch, so that a whole run can be decoded before its turn.
const RUN_SEGMENTS: usize = 16;
/// Where requests take long, files are cut into ranges of at most this size. A piece has the row groups
/// that start in its range.
const RANGE_BYTES: u64 = 4 << 20;
/// How many of those all partitions together fetch at a time.
const RANGES_AT_A_TIME: usize = 32;

/// How far a partition reads ahead.
#[derive(Clone, Copy)]
pub struct Pace {
    pieces: usize,
    /// How many each piece may decode before its turn.
    batches: usize,
    is_in_ranges: bool,
}

impl Pace {
    /// `hides_latency` is for a remote store, and a scan that will likely be read to its end.
    pub fn of(layout: Layout, hides_latency: bool, has_large_rows: bool) -> Self {
        let (pieces, batches, is_in_ranges) = match layout {
            _ if has_large_rows => (1, 2, false),
            // One that runs alone only has to keep its reader from waiting.
            Layout::Ordered(1) => (1, 4, false),
            Layout::Ordered(_) if hides_latency => (RANGES_AT_A_TIME / 2, 2, true),
            Layout::Ordered(pieces) => (pieces, RUN_SEGMENTS, false),
            Layout::Parallel(partitions) if hides_latency => {
                ((RANGES_AT_A_TIME / partitions.max(1)).clamp(3, RANGES_AT_A_TIME / 2), 1, true)
            }
            Layout::Parallel(_) => (1, 2, false),
        };
        Self { pieces, batches, is_in_ranges }
    }

    fn cut(self, files: &[PartitionedFile]) -> Vec<Vec<PartitionedFile>> {
        let ranges = files.iter().flat_map(|file| {
            let planned = file.extension::<PlannedSegment>().filter(|_| self.is_in_ranges);
            let step = planned.map_or(u64::MAX, |it| range_bytes(it.live.file()));
            let (start, end) = file.range();
            (start..end).step_by(step.try_into().unwrap_or(usize::MAX)).map(move |from| {
                let to = end.min(from.saturating_add(step));
                let is_all = (from, to) == (start, end);
                let piece = if is_all {
                    file.clone()
                } else {
                    file.clone().with_range(from as i64, to as i64)
                };
                (piece, to - from)
            })
        });
        runs(ranges, RUN_SEGMENTS, RUN_BYTES).collect()
    }
}

/// A little less than a row group, since a piece fetches its second only when its turn has come.
fn range_bytes(file: &Segment) -> u64 {
    let group_bytes = file.size.saturating_mul(ROW_GROUP_ROWS as u64) / file.rows.max(1);
    (group_bytes / 8 * 7).clamp(RUN_BYTES, RANGE_BYTES)
}

pub fn concatenate(
    config: &FileScanConfig,
    partition: usize,
    context: Arc<TaskContext>,
    pace: Pace,
) -> Result<SendableRecordBatchStream> {
    let (schema, limit) = (config.projected_schema()?, config.limit.unwrap_or(usize::MAX));
    let mut waiting = pace.cut(config.file_groups[partition].files()).into_iter();
    let (mut bare, mut running) = (config.clone(), VecDeque::new());
    bare.file_groups.clear();
    let open = move |files: Vec<PartitionedFile>| {
        let planned = files.iter().filter_map(|file| file.extension::<PlannedSegment>());
        let fitting = planned.map(|it| it.batch_rows).fold(usize::MAX, usize::min);
        let mut piece = bare.clone();
        piece.batch_size = Some(context.session_config().batch_size().min(fitting));
        // Its metrics are then those of its partition.
        piece.file_groups = vec![FileGroup::default(); partition];
        piece.file_groups.push(FileGroup::new(files));
        piece.open(partition, context.clone()).map(|batches| in_background(batches, pace.batches))
    };
    let turns = std::iter::from_fn(move || {
        running.extend(waiting.by_ref().take(pace.pieces - running.len()).map(&open));
        running.pop_front()
    });
    let batches = futures::stream::iter(turns).try_flatten().boxed();
    // The limit holds for each piece, and must hold for all together.
    let limited =
        futures::stream::try_unfold((batches, limit), async |(mut batches, left)| -> Result<_> {
            let next = if left == 0 { None } else { batches.try_next().await? };
            Ok(next.map(|batch| {
                let rows = batch.num_rows().min(left);
                (batch.slice(0, rows), (batches, left - rows))
            }))
        });
    Ok(Box::pin(RecordBatchStreamAdapter::new(schema, limited)))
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
