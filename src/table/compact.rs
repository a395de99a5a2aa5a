//! Rewriting small segments as large ones.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};

use super::litter::Litter;
use super::{AppendableTable, EventInfo, Reading, Reclaimed, sort};
use crate::error::Result;
use crate::history::LiveSegment;
use crate::ledger::{Body, Operation, Replacement};
use crate::progress::{Meter, share};
use crate::segment::Written;

const DEFAULT_SORT_MEMORY_BYTES: u64 = 256 << 20;

/// How to compact.
///
/// ```
/// use ledgerlake::CompactOptions;
///
/// let merging = CompactOptions::new().target_size(512 << 20).reclaim(true);
/// let sorting = CompactOptions::new().sort_by("sym").sort_by_descending("qty").memory_limit(1 << 30);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct CompactOptions {
    target_bytes: Option<u64>,
    reclaim: bool,
    /// Each name with whether it descends.
    sort_by: Vec<(String, bool)>,
    memory_bytes: Option<u64>,
}

impl CompactOptions {
    /// The handle's target size, and the past kept readable.
    pub fn new() -> Self {
        Self::default()
    }

    /// The size of the segments to make. Those of half this size or more are left alone.
    pub fn target_size(mut self, bytes: u64) -> Self {
        self.target_bytes = Some(bytes);
        self
    }

    /// Rewrites all the segments, with the rows in order of this column after any
    /// given before. Filters on it can then skip most segments. Nulls come last.
    pub fn sort_by(mut self, column: impl Into<String>) -> Self {
        self.sort_by.push((column.into(), false));
        self
    }

    /// Like [`sort_by`](Self::sort_by), from the greatest value to the least.
    pub fn sort_by_descending(mut self, column: impl Into<String>) -> Self {
        self.sort_by.push((column.into(), true));
        self
    }

    /// How much a sort may hold before it spills to the temporary folder. The default is 256 MiB.
    pub fn memory_limit(mut self, bytes: u64) -> Self {
        self.memory_bytes = Some(bytes);
        self
    }

    /// Whether to delete the inputs afterwards, as a second event. The points
    /// that read them are then refused as reclaimed, for good.
    pub fn reclaim(mut self, reclaim: bool) -> Self {
        self.reclaim = reclaim;
        self
    }
}

/// What a compaction did.
///
/// ```
/// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
/// # use ledgerlake::arrow::datatypes as arrow_schema;
/// use ledgerlake::CompactOptions;
///
/// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
/// # let trades = ledgerlake::AppendableTable::builder(ledgerlake::Location::memory()).open_or_new().await?;
/// trades.append(record_batch!(("qty", Int64, [50, 70]))?).await?;
/// trades.append(record_batch!(("qty", Int64, [900]))?).await?;
///
/// let done = trades.compact(CompactOptions::new().reclaim(true)).await?;
/// assert_eq!(done.event.map(|event| event.removed_segments), Some(2));
/// assert_eq!(done.reclaimed.lost_events, [0..=1]);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Compacted {
    /// `None` if there was nothing to do.
    pub event: Option<EventInfo>,
    /// The files deleted afterwards, if that was asked for.
    pub reclaimed: Reclaimed,
}

impl AppendableTable {
    /// Streams each run of small neighbouring segments into large ones, as one
    /// event. The rows stay the same, and so does their order unless a sort is asked for.
    pub async fn compact(&self, options: CompactOptions) -> Result<Compacted> {
        if options.reclaim {
            self.check_may_reclaim(Duration::ZERO)?;
        }
        let reading = Arc::new(self.base()?);
        let mut body = Body::draft(Operation::Compact, &self.branch);
        body.sorted_by = sort::keys(&options.sort_by, &reading.snapshot.schema)?;
        let rewritten = self.rewrite(&reading, &options, &mut body).await;
        let commit = async {
            rewritten?;
            if body.replace.is_empty() {
                return Ok(None);
            }
            self.commit(Some(reading.resolved.ledger_head), |_| Ok(body.clone())).await.map(Some)
        };
        let written = body.added().map(|segment| segment.id).collect();
        let Some(event) = self.discard_on_failure(written, commit.await).await? else {
            return Ok(Compacted::default());
        };
        let mut reclaimed = Reclaimed::default();
        if options.reclaim {
            let inputs: Vec<_> = body.removed().collect();
            reclaimed =
                self.reclaim(|_| inputs.clone(), &Litter::default()).await.map_err(|error| {
                    error.within(format_args!(
                        "event {} compacted the table, but reclaiming failed",
                        event.event
                    ))
                })?;
        }
        Ok(Compacted { event: Some(event), reclaimed })
    }

    /// Writes the new segments, and notes each finished run in `body`.
    async fn rewrite(
        &self,
        reading: &Arc<Reading>,
        options: &CompactOptions,
        body: &mut Body,
    ) -> Result<()> {
        let (ledger, snapshot) = (&self.shared.ledger, &reading.snapshot);
        self.check_may_write()?;
        let mut write = ledger.with(|history| self.rewriting(history, &snapshot.schema))?;
        write.target_bytes = options.target_bytes.unwrap_or(write.target_bytes);
        let write = Arc::new(write);
        let is_small = |live: &LiveSegment| live.record.size < write.target_bytes / 2;
        // An append that raced with the last sort is in its snapshot, but wasn't sorted.
        let maker = ledger.with(|history| history.maker(reading.resolved.node).clone());
        let is_sorted = maker.body.sorted_by == body.sorted_by
            && maker.body.added().count() == snapshot.segments.len();
        let runs: Vec<_> = match (body.sorted_by.is_empty(), is_sorted) {
            (true, _) => snapshot
                .segments
                .chunk_by(|a, b| is_small(a) && is_small(b))
                .filter(|run| run.len() > 1)
                .collect(),
            (false, true) if has_size(&snapshot.segments, write.target_bytes) => Vec::new(),
            (false, _) => snapshot.segments.chunks(usize::MAX).collect(),
        };
        let memory_bytes = options.memory_bytes.unwrap_or(DEFAULT_SORT_MEMORY_BYTES);
        let inputs = || runs.iter().copied().flatten().map(|live| &live.record);
        let (bytes, all_rows) = inputs().fold((0_u64, 0_u64), |(bytes, rows), record| {
            (bytes.saturating_add(record.size), rows.saturating_add(record.rows))
        });
        let meter = Meter::start("compact", bytes);
        for run in runs {
            self.check_fitness().await?;
            let rows = sort::sorted(reading, run, &body.sorted_by, memory_bytes).await?;
            let rows = rows
                .inspect_ok(|batch| meter.add(share(bytes, batch.num_rows() as u64, all_rows)))
                .boxed();
            let Written { segments, last } = self.shared.files.write(rows, &write).await?;
            // Large rows can keep segments far from any target, however often they are sorted.
            let rows_before = run.iter().map(|live| live.record.rows);
            if !body.sorted_by.is_empty()
                && is_sorted
                && rows_before.eq(segments.iter().map(|new| new.rows))
            {
                let finished = last.finish().await;
                self.shared.files.discard(segments.iter().map(|new| new.id).collect()).await;
                return finished;
            }
            let remove = run.iter().map(|live| live.record.id).collect();
            body.replace.push(Replacement::of(remove, segments));
            last.finish().await?;
        }
        Ok(())
    }
}

/// Whether the segments are within a quarter of the target. The last may be smaller. An event
/// doesn't record the target that its segments were made for.
fn has_size(segments: &[LiveSegment], target_bytes: u64) -> bool {
    let sizes = || segments.iter().map(|live| live.record.size);
    sizes().rev().skip(1).all(|size| size >= target_bytes - target_bytes / 4)
        && sizes().all(|size| size.saturating_sub(target_bytes) <= target_bytes / 4)
}
