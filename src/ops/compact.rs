//! Rewriting small segments as large ones.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use ledgerlake_core::digest::Id;
use ledgerlake_core::event::{Action, Operation, Replacement, Segment};
use ledgerlake_core::history::{History, LiveSegment};

use super::compaction_plan::{CompactionPlan, check_stays_erasable};
use super::orphans::Unreferenced;
use super::reclaim::{Reclaimed, check_age, reclaim};
use crate::context::TableContext;
use crate::error::Result;
use crate::execution::SORT_MEMORY_BYTES;
use crate::log::{EventInfo, Point};
use crate::read::PinnedSnapshot;
use crate::runtime::{Meter, share};
use crate::scan::{Layout, Scan};
use crate::segment::WriteOptions;
use crate::transaction::{Attempts, Transaction, as_conflict, check_may_do, is_overtaken};

const LARGE_BYTES: u64 = 8 << 20;
/// So often it tries for all that it set out to do.
const PATIENT_ATTEMPTS: u32 = 3;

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
    dry_run: bool,
}

impl CompactOptions {
    /// The handle's target size, and the past kept readable.
    pub fn new() -> Self {
        Self::default()
    }

    /// The size of the segments to make. Those of half this size or more are left alone,
    /// unless they have deletion marks or are out of the table's clustering order.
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

    /// Whether to say how much would be written again, and change nothing.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }
}

/// What a compaction did, or in a dry run would do.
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
    /// `None` in a dry run, or if there was nothing to do.
    pub event: Option<EventInfo>,
    /// How many segments it wrote again.
    pub segments: u64,
    /// Their size in bytes.
    pub bytes: u64,
    /// How many of their rows were under deletion marks, and are in none of the new segments.
    pub hidden_records: u64,
    /// The files deleted afterwards, if that was asked for.
    pub reclaimed: Reclaimed,
}

pub async fn compact(table: &TableContext, options: CompactOptions) -> Result<Compacted> {
    if options.reclaim {
        check_age(table, Duration::ZERO)?;
    }
    let base = PinnedSnapshot::at(table, Point::Latest).await;
    let base = Arc::new(base.map_err(|error| as_conflict(table, error))?);
    let mut write = table.rewrite_options(&base.snapshot.schema);
    write.target_bytes = options.target_bytes.unwrap_or(write.target_bytes);
    let plan = CompactionPlan::new(&base, &options.sort_by, write.target_bytes)?;
    check_may_do(table, Operation::Compact)?;
    let memory_bytes = options.memory_bytes.unwrap_or(SORT_MEMORY_BYTES);
    let mut compaction =
        Compaction { plan, base, write, memory_bytes, done: Vec::new(), busy: HashSet::new() };
    if options.dry_run {
        return Ok(Compacted::of(&compaction.runs().await?.concat()));
    }
    let mut transaction =
        Transaction::on_snapshot(table, &compaction.base.resolved, Operation::Compact);
    let outcome = Box::pin(compaction.commit(&mut transaction)).await;
    let event = transaction.close(outcome).await?;
    let inputs = Vec::from_iter(compaction.done.into_iter().flat_map(|(inputs, _)| inputs));
    let mut compacted = Compacted { event, ..Compacted::of(&inputs) };
    if let Some(EventInfo { event, .. }) = compacted.event.as_ref().filter(|_| options.reclaim) {
        let files = |_: &History| inputs.iter().flat_map(LiveSegment::files).collect();
        compacted.reclaimed =
            reclaim(table, files, &Unreferenced::default()).await.map_err(|error| {
                error.within(format_args!(
                    "event {event} compacted the table, but reclaiming failed"
                ))
            })?;
    }
    Ok(compacted)
}

/// Its own id comes first.
fn stored_as(live: &LiveSegment) -> Vec<Id> {
    live.files().chain([live.file().id]).collect()
}

impl Compacted {
    fn of(inputs: &[LiveSegment]) -> Self {
        let sum = |of: fn(&LiveSegment) -> u64| inputs.iter().map(of).fold(0, u64::saturating_add);
        let (bytes, hidden_records) = (sum(|live| live.record.size), sum(LiveSegment::hidden_rows));
        Self { segments: inputs.len() as u64, bytes, hidden_records, ..Self::default() }
    }
}

struct Compaction {
    plan: CompactionPlan,
    base: Arc<PinnedSnapshot>,
    write: WriteOptions,
    memory_bytes: u64,
    /// The runs that are written, each with its new segments.
    done: Vec<(Vec<LiveSegment>, Vec<Arc<Segment>>)>,
    /// The segments that it has lost a race for.
    busy: HashSet<Id>,
}

impl Compaction {
    /// Those that are still to be written.
    async fn runs(&self) -> Result<Vec<Vec<LiveSegment>>> {
        let done = self.done.iter().flat_map(|(inputs, _)| inputs).map(|live| live.record.id);
        self.plan.runs(&self.base, &done.chain(self.busy.iter().copied()).collect()).await
    }

    /// After a lost race it keeps the runs that the winner left alone, and plans the rest again.
    async fn commit(&mut self, transaction: &mut Transaction) -> Result<Option<EventInfo>> {
        let mut attempts = Attempts::default();
        loop {
            let outcome = match self.rewrite(transaction).await {
                Ok(()) if self.done.is_empty() => return Ok(None),
                Ok(()) => transaction.try_commit().await,
                Err(error) => Err(error),
            };
            let is_tired = attempts.lost() >= PATIENT_ATTEMPTS;
            if !outcome.as_ref().is_err_and(is_overtaken) || (is_tired && self.plan.takes_all()) {
                return outcome;
            }
            let Some(now) = transaction.restart(&mut attempts).await? else {
                return outcome;
            };
            let now = Arc::new(self.base.moved_to(now));
            let files = |pinned: &PinnedSnapshot| -> HashSet<Vec<Id>> {
                pinned.snapshot.segments.iter().map(stored_as).collect()
            };
            let (before, after) = (files(&self.base), files(&now));
            self.done
                .retain(|(inputs, _)| inputs.iter().all(|live| after.contains(&stored_as(live))));
            if is_tired {
                // What others keep changing is left to a later compaction, so that this one ends.
                self.busy.extend(after.difference(&before).map(|files| files[0]));
            }
            self.base = now;
        }
    }

    async fn rewrite(&mut self, transaction: &mut Transaction) -> Result<()> {
        let (table, runs) = (&self.base.table, self.runs().await?);
        let Compacted { bytes, .. } = Compacted::of(&runs.concat());
        let all_rows = runs.iter().flatten().map(LiveSegment::rows).fold(0, u64::saturating_add);
        let (meter, schema) = (Meter::start("compact", bytes), &self.base.snapshot.schema);
        // Rows from many row groups meet in one batch, which a dictionary's keys might not cover.
        let schema = Arc::new(schema.unencoded()?);
        for run in runs {
            table.preflight().check(table.now()).await?;
            check_stays_erasable(&run, &self.write)?;
            let mut scan = Scan { schema: schema.clone(), ..self.base.scan(run.clone()) };
            // One large segment is decoded faster than it is encoded, so reading ahead only costs memory.
            if run.iter().any(|live| live.record.size > LARGE_BYTES) {
                scan.layout = Layout::Ordered(1);
            }
            let rows = match &self.plan.order[..] {
                [] => scan.into_stream(),
                order => table.executor().sort_scan(scan, order, self.memory_bytes).await?,
            };
            let rows =
                rows.inspect_ok(|batch| meter.add(share(bytes, batch.num_rows() as u64, all_rows)));
            let write = self.write.replacing(&run);
            self.done.push((run, transaction.write_moved(rows.boxed(), &write).await?));
        }
        let entry = |(inputs, add): &(Vec<LiveSegment>, Vec<_>)| {
            Replacement::of(inputs.iter().map(|live| live.record.id).collect(), add.clone())
        };
        transaction.push(Action::Replace(
            self.plan.rewrite.clone(),
            self.done.iter().map(entry).collect(),
        ));
        Ok(())
    }
}
