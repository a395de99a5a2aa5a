//! Sorts rows, spilling to disk past a memory limit.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{SortOptions, take_record_batch};
use datafusion::error::{DataFusionError, Result as EngineResult};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{
    GreedyMemoryPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::prelude::SessionConfig;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};

use super::Executor;
use super::views::CompactViews;
use crate::error::{Error, ErrorKind, Result};
use crate::scan::{Batches, Scan, StreamExec};
use crate::segment::batch_bytes;

/// What a sort holds unless the user says otherwise.
pub const SORT_MEMORY_BYTES: u64 = 256 << 20;
/// Merging holds a batch or two of every spilled run, so a batch may take only
/// this share of the memory, and has at most this many rows.
const BATCHES_IN_MEMORY: usize = 64;
const MAX_BATCH_ROWS: usize = 2048;
/// With room for fewer rows, a merge fails.
const ROWS_IN_MEMORY: u64 = 8;
const SAMPLE_ROWS: usize = 32;

/// How much one sort may hold.
struct Budget {
    bytes: usize,
    batch_rows: usize,
}

impl Executor {
    /// `keys` are the positions of columns, each with whether it descends. Nulls come last.
    pub async fn sort_scan(
        &self,
        scan: Scan,
        keys: &[(usize, bool)],
        bytes: u64,
    ) -> Result<Batches> {
        // A file's size says little about that of a row in memory.
        let widest = scan.segments.iter().max_by_key(|live| live.record.size / live.record.rows);
        let segments = widest.into_iter().cloned().collect();
        let sample = Scan { limit: Some(SAMPLE_ROWS), segments, ..scan.clone() };
        let budget = self.budget(bytes, sample.into_stream().try_next().await?.as_ref())?;
        self.sort_plan(scan.into_plan().await?, keys, &budget)
    }

    /// In ascending order of these columns. The batches have one schema.
    pub fn sort(&self, rows: Batches, columns: impl IntoIterator<Item = usize>) -> Batches {
        self.sort_within(SORT_MEMORY_BYTES, rows, columns)
    }

    /// The same in so many bytes, unless the rows are huge.
    pub fn sort_within(
        &self,
        bytes: u64,
        rows: Batches,
        columns: impl IntoIterator<Item = usize>,
    ) -> Batches {
        let (executor, keys) =
            (self.clone(), Vec::from_iter(columns.into_iter().map(|at| (at, false))));
        let start = async move {
            let mut rows = rows.try_filter(|batch| std::future::ready(batch.num_rows() > 0));
            let Some(first) = rows.try_next().await? else {
                return Ok(stream::empty().boxed());
            };
            let least = (batch_bytes(&first)? / first.num_rows()) as u64 * ROWS_IN_MEMORY;
            let (budget, schema) =
                (executor.budget(bytes.max(least), Some(&first))?, first.schema());
            let pieces = move |batch| in_pieces(batch, budget.batch_rows);
            let rows = stream::iter([Ok(first)]).chain(rows).map_ok(pieces).try_flatten().boxed();
            let once = Mutex::new(Some(rows));
            let input =
                StreamExec::plan("LedgerRows".to_owned(), (schema, None), (0, 0), move |_| {
                    let rows = once.lock().unwrap_or_else(PoisonError::into_inner).take();
                    rows.ok_or_else(|| Error::new(ErrorKind::Other, "a sort read its input twice"))
                });
            executor.sort_plan(input, &keys, &budget)
        };
        start.try_flatten_stream().boxed()
    }

    fn budget(&self, bytes: u64, sample: Option<&RecordBatch>) -> Result<Budget> {
        let bytes = usize::try_from(bytes).unwrap_or(usize::MAX);
        let bytes = match self.runtime()?.memory_pool.memory_limit() {
            // The writer that takes the sorted rows draws on that pool too.
            MemoryLimit::Finite(pool_bytes) => bytes.min(pool_bytes / 2),
            _ => bytes,
        };
        let row_bytes =
            sample.map(|rows| batch_bytes(rows).map(|all| all / rows.num_rows().max(1)));
        let row_bytes = row_bytes.transpose()?.unwrap_or(1).max(1);
        Ok(Budget {
            bytes,
            batch_rows: (bytes / BATCHES_IN_MEMORY / row_bytes).clamp(1, MAX_BATCH_ROWS),
        })
    }

    fn sort_plan(
        &self,
        input: Arc<dyn ExecutionPlan>,
        keys: &[(usize, bool)],
        &Budget { bytes, batch_rows }: &Budget,
    ) -> Result<Batches> {
        let schema = input.schema();
        let key = |&(at, descending): &(usize, bool)| {
            let order = SortOptions { descending, nulls_first: false };
            PhysicalSortExpr::new(Arc::new(Column::new(schema.field(at).name(), at)), order)
        };
        let plan = match LexOrdering::new(keys.iter().map(key)) {
            Some(ordering) => Arc::new(SortExec::new(ordering, Arc::new(CompactViews(input)))),
            None => input,
        };
        let config = SessionConfig::new()
            .with_batch_size(batch_rows)
            .with_sort_spill_reservation_bytes(bytes / 4);
        let runtime = match &self.0 {
            Some(theirs) => {
                let pool = Capped(GreedyMemoryPool::new(bytes), theirs.memory_pool.clone());
                RuntimeEnvBuilder::from_runtime_env(theirs).with_memory_pool(Arc::new(pool))
            }
            None => RuntimeEnvBuilder::new()
                .with_memory_limit(bytes, 1.0)
                .with_max_temp_directory_size(u64::MAX),
        };
        let context =
            TaskContext::default().with_session_config(config).with_runtime(runtime.build_arc()?);
        // DataFusion's own advice is about settings that this sort doesn't use.
        let explain = move |error: DataFusionError| match error.find_root() {
            DataFusionError::ResourcesExhausted(_) => Error::new(
                ErrorKind::Other,
                format!(
                    "these rows can't be sorted in {bytes} bytes of memory; raise the memory limit"
                ),
            ),
            _ => error.into(),
        };
        Ok(plan.execute(0, Arc::new(context))?.map_err(explain).boxed())
    }
}

/// Copies, since a sort would count the whole of a buffer for each slice of it.
fn in_pieces(batch: RecordBatch, rows: usize) -> Batches {
    let all = batch.num_rows() as u32;
    let piece = move |start: u32| {
        let rows = UInt32Array::from_iter_values(start..all.min(start + rows as u32));
        Ok(take_record_batch(&batch, &rows)?)
    };
    stream::iter((0..all).step_by(rows)).map(piece).boxed()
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

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, AsArray, Int64Array, StringArray};
    use arrow::datatypes::Int64Type;

    use super::*;

    #[tokio::test]
    async fn a_sort_makes_room_for_rows_that_its_limit_would_not_hold() {
        let row = |id: i64| {
            let ids: ArrayRef = Arc::new(Int64Array::from(vec![id]));
            let docs: ArrayRef = Arc::new(StringArray::new_repeated("x".repeat(1 << 20), 1));
            Ok(RecordBatch::try_from_iter([("id", ids), ("doc", docs)])?)
        };
        let rows = stream::iter((0..30).rev().map(row)).boxed();
        let sorted = Executor::default().sort_within(1 << 20, rows, [0]);
        let ids = sorted.map_ok(|it| it.column(0).as_primitive::<Int64Type>().values().to_vec());
        assert_eq!(ids.try_concat().await.unwrap(), Vec::from_iter(0..30));
    }
}
