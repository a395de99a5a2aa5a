//! Rewriting small segments as large ones.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use ledgerlake_core::event::{Action, Operation, Replacement, Rewrite, SortKey};
use ledgerlake_core::history::LiveSegment;

use super::orphans::Unreferenced;
use super::reclaim::{Reclaimed, check_age, reclaim};
use super::sort;
use crate::context::TableContext;
use crate::error::Result;
use crate::log::{EventInfo, Point};
use crate::read::PinnedSnapshot;
use crate::runtime::{Meter, share};
use crate::transaction::{Transaction, as_conflict, check_may_do};
use ledgerlake_core::schema::TableSchema;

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

pub async fn compact(table: &TableContext, options: CompactOptions) -> Result<Compacted> {
    if options.reclaim {
        check_age(table, Duration::ZERO)?;
    }
    let base = PinnedSnapshot::at(table, Point::Latest).await;
    let base = Arc::new(base.map_err(|error| as_conflict(table, error))?);
    let sorted_by = sort::keys(&options.sort_by, &base.snapshot.schema)?;
    check_may_do(table, Operation::Compact)?;
    let mut transaction = Transaction::on_snapshot(table, &base.resolved, Operation::Compact);
    let mut inputs = Vec::new();
    let filled = match rewrite(&mut transaction, &base, &options, &sorted_by).await {
        Ok((_, replacements)) if replacements.is_empty() => {
            transaction.abandon().await;
            return Ok(Compacted::default());
        }
        rewritten => rewritten.map(|(kind, replacements)| {
            inputs.extend(replacements.iter().flat_map(|replacement| &replacement.remove));
            transaction.push(Action::Replace(kind, replacements));
        }),
    };
    let (event, mut reclaimed) = (transaction.finish(filled).await?, Reclaimed::default());
    if let Some(EventInfo { event, .. }) = event.as_ref().filter(|_| options.reclaim) {
        reclaimed = reclaim(table, |_| inputs.clone(), &Unreferenced::default()).await.map_err(
            |error| {
                error.within(format_args!(
                    "event {event} compacted the table, but reclaiming failed"
                ))
            },
        )?;
    }
    Ok(Compacted { event, reclaimed })
}

/// Writes the new segments.
async fn rewrite(
    transaction: &mut Transaction,
    base: &Arc<PinnedSnapshot>,
    options: &CompactOptions,
    sorted_by: &[SortKey],
) -> Result<(Rewrite, Vec<Replacement>)> {
    let (table, segments) = (&base.table, &base.snapshot.segments);
    let mut write = table.rewrite_options(&base.snapshot.schema);
    write.target_bytes = options.target_bytes.unwrap_or(write.target_bytes);
    let write = Arc::new(write);
    let target_size = (!sorted_by.is_empty()).then_some(write.target_bytes);
    let kind = Rewrite::Compact { sorted_by: sorted_by.to_vec(), target_size };
    let is_small = |live: &LiveSegment| live.record.size < write.target_bytes / 2;
    let keeps_dropped = |live: &LiveSegment| has_dropped_column(live, &base.snapshot.schema);
    // An append that raced with the last sort is in its snapshot, but wasn't sorted.
    let last = &table.log().event(base.resolved.made_by).await?.body;
    let runs: Vec<_> = if sorted_by.is_empty() {
        let runs = segments.chunk_by(|a, b| is_small(a) && is_small(b));
        runs.filter(|run| run.len() > 1 || keeps_dropped(&run[0])).collect()
    } else if last.rewrite() == Some(&kind) && last.added().count() == segments.len() {
        Vec::new()
    } else {
        segments.chunks(usize::MAX).collect()
    };
    let memory_bytes = options.memory_bytes.unwrap_or(DEFAULT_SORT_MEMORY_BYTES);
    let inputs = || runs.iter().copied().flatten().map(|live| &live.record);
    let (bytes, all_rows) = inputs().fold((0_u64, 0_u64), |(bytes, rows), record| {
        (bytes.saturating_add(record.size), rows.saturating_add(record.rows))
    });
    let meter = Meter::start("compact", bytes);
    let mut replacements = Vec::new();
    for run in runs {
        table.preflight().check(table.now()).await?;
        let rows = sort::sorted(base, run, sorted_by, memory_bytes).await?;
        let rows =
            rows.inspect_ok(|batch| meter.add(share(bytes, batch.num_rows() as u64, all_rows)));
        let added = transaction.write(rows.boxed(), &write).await?;
        replacements.push(Replacement::of(run.iter().map(|live| live.record.id).collect(), added));
    }
    Ok((kind, replacements))
}

/// Whether the file has a column, or a field, that the table no longer has.
fn has_dropped_column(live: &LiveSegment, schema: &Arc<TableSchema>) -> bool {
    !Arc::ptr_eq(&live.schema, schema)
        && live.schema.walk().any(|column| schema.column(column.id).is_none())
}
