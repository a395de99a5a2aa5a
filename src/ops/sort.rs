//! Sorts a scan for a compaction, spilling to disk past a memory limit.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::SortOptions;
use datafusion::error::{DataFusionError, Result as EngineResult};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{
    GreedyMemoryPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_expr::expressions::Column as ColumnExpr;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::prelude::SessionConfig;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use ledgerlake_core::event::SortKey;
use ledgerlake_core::history::LiveSegment;
use ledgerlake_core::schema::{TableSchema, list_names};

use crate::error::{Error, ErrorKind, Result};
use crate::read::PinnedSnapshot;
use crate::scan::{Layout, Scan};
use crate::segment::batch_bytes;

/// Merging holds a batch or two of every spilled run, so a batch may take only
/// this share of the memory, and has at most this many rows.
const BATCHES_IN_MEMORY: usize = 64;
const MAX_BATCH_ROWS: usize = 2048;
const SAMPLE_ROWS: usize = 32;

const LARGE_BYTES: u64 = 8 << 20;

/// The keys for these names, each with whether it descends.
pub fn keys(names: &[(String, bool)], schema: &TableSchema) -> Result<Vec<SortKey>> {
    let key = |(name, descending): &(String, bool)| {
        let column =
            schema.columns().iter().find(|column| column.name == *name).ok_or_else(|| {
                Error::bad_input(format!(
                    "can't sort by {name:?}: the table has only {}",
                    list_names(schema.columns())
                ))
            })?;
        Ok(SortKey { id: column.id, descending: *descending })
    };
    names.iter().map(key).collect()
}

/// The rows of `segments`, in the order of `keys` if there are any.
pub async fn sorted(
    pinned: &Arc<PinnedSnapshot>,
    segments: &[LiveSegment],
    keys: &[SortKey],
    memory_bytes: u64,
) -> Result<BoxStream<'static, Result<RecordBatch>>> {
    // Rows from many row groups meet in one batch, which a dictionary's keys might not cover.
    let schema = Arc::new(pinned.snapshot.schema.unencoded()?);
    let scan_of =
        |segments: Vec<LiveSegment>| Scan { schema: schema.clone(), ..pinned.scan(segments) };
    let mut scan = scan_of(segments.to_vec());
    // One large segment is decoded faster than it is encoded, so reading ahead only costs memory.
    if segments.iter().any(|live| live.record.size > LARGE_BYTES) {
        scan.layout = Layout::Ordered(1);
    }
    let ordering = LexOrdering::new(keys.iter().filter_map(|key| {
        let (position, column) =
            scan.schema.columns().iter().enumerate().find(|(_, column)| column.id == key.id)?;
        let order = SortOptions { descending: key.descending, nulls_first: false };
        Some(PhysicalSortExpr::new(Arc::new(ColumnExpr::new(&column.name, position)), order))
    }));
    let Some(ordering) = ordering else {
        return scan.into_stream();
    };
    let memory_bytes = usize::try_from(memory_bytes).unwrap_or(usize::MAX);
    let memory_bytes =
        match pinned.table.runtime.as_ref().map(|theirs| theirs.memory_pool.memory_limit()) {
            // The writer that takes the sorted rows draws on that pool too.
            Some(MemoryLimit::Finite(pool_bytes)) => memory_bytes.min(pool_bytes / 2),
            _ => memory_bytes,
        };
    let widest = segments.iter().max_by_key(|live| live.record.size / live.record.rows);
    let row_bytes = sample_row_bytes(scan_of(widest.into_iter().cloned().collect())).await?;
    let batch_rows = (memory_bytes / BATCHES_IN_MEMORY / row_bytes).clamp(1, MAX_BATCH_ROWS);
    let config = SessionConfig::new()
        .with_batch_size(batch_rows)
        .with_sort_spill_reservation_bytes(memory_bytes / 4);
    let runtime = match &pinned.table.runtime {
        Some(theirs) => {
            let pool = Capped(GreedyMemoryPool::new(memory_bytes), theirs.memory_pool.clone());
            RuntimeEnvBuilder::from_runtime_env(theirs).with_memory_pool(Arc::new(pool))
        }
        None => RuntimeEnvBuilder::new()
            .with_memory_limit(memory_bytes, 1.0)
            .with_max_temp_directory_size(u64::MAX),
    };
    let context =
        TaskContext::default().with_session_config(config).with_runtime(runtime.build_arc()?);
    let rows = SortExec::new(ordering, scan.into_plan()?).execute(0, Arc::new(context))?;
    // DataFusion's own advice is about settings that this sort doesn't use.
    let explain = move |error: DataFusionError| match error.find_root() {
        DataFusionError::ResourcesExhausted(_) => Error::new(
            ErrorKind::Other,
            format!(
                "these rows can't be sorted in {memory_bytes} bytes of memory; raise the compaction's memory limit"
            ),
        ),
        _ => error.into(),
    };
    Ok(rows.map_err(explain).boxed())
}

/// The size in memory of one of the scan's first rows. A file's size says little about it.
async fn sample_row_bytes(scan: Scan) -> Result<usize> {
    let mut batches = Scan { limit: Some(SAMPLE_ROWS), ..scan }.into_stream()?;
    let Some(sample) = batches.try_next().await? else {
        return Ok(1);
    };
    Ok((batch_bytes(&sample)? / sample.num_rows().max(1)).max(1))
}

/// The sort's own limit, and the embedder's pool, which may have none. Both must agree.
#[derive(Debug)]
struct Capped(GreedyMemoryPool, Arc<dyn MemoryPool>);

impl fmt::Display for Capped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} within {}", self.0, self.1)
    }
}

impl MemoryPool for Capped {
    fn name(&self) -> &str {
        "capped"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.1.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.1.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.0.grow(reservation, bytes);
        self.1.grow(reservation, bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.0.shrink(reservation, bytes);
        self.1.shrink(reservation, bytes);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> EngineResult<()> {
        self.0.try_grow(reservation, bytes)?;
        self.1.try_grow(reservation, bytes).inspect_err(|_| self.0.shrink(reservation, bytes))
    }

    fn reserved(&self) -> usize {
        self.0.reserved()
    }
}
