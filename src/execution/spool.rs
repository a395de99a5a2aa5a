//! Rows that are put aside to be read again: in memory, or past a limit in a temporary file.

use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Int64Type, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result as EngineResult;
use datafusion::execution::SpillFile;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::spill::{SpillManager, get_record_batch_memory_size};
use futures::{StreamExt, TryStreamExt, stream};

use super::Executor;
use crate::engine::forward_async;
use crate::error::{Error, Result};
use crate::row_bytes::{row_sizes, widest};
use crate::scan::{Batches, StreamExec};
use crate::segment::Positions;

const HELD_BYTES: usize = 64 << 20;
/// Of a pool with a limit. The joins and sorts that read a spool need the rest.
const POOL_SHARE: usize = 16;

/// Takes a batch, or none to end the file and give it. DataFusion doesn't name the type inside.
type Spiller =
    Box<dyn FnMut(Option<&RecordBatch>) -> EngineResult<Option<Arc<dyn SpillFile>>> + Send>;

pub struct SpoolWriter {
    spool: Spool,
    room_bytes: usize,
    spiller: Option<Spiller>,
}

pub struct Spool {
    held: Vec<RecordBatch>,
    memory: MemoryReservation,
    /// Once there is one, it has all the batches.
    file: Option<Arc<dyn SpillFile>>,
    spills: SpillManager,
    rows: u64,
    bytes: u64,
}

impl Executor {
    pub fn spool_writer(&self, schema: SchemaRef) -> Result<SpoolWriter> {
        let runtime = self.runtime()?;
        let memory = MemoryConsumer::new("ledgerlake spool").register(&runtime.memory_pool);
        let room_bytes = match runtime.memory_pool.memory_limit() {
            MemoryLimit::Finite(bytes) => HELD_BYTES.min(bytes / POOL_SHARE),
            _ => HELD_BYTES,
        };
        let metrics = SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0);
        let spills = SpillManager::new(runtime, metrics, schema);
        let spool = Spool { held: Vec::new(), memory, file: None, spills, rows: 0, bytes: 0 };
        Ok(SpoolWriter { spool, room_bytes, spiller: None })
    }

    pub async fn spool(&self, schema: SchemaRef, mut batches: Batches) -> Result<Arc<Spool>> {
        let mut writer = self.spool_writer(schema)?;
        while let Some(batch) = batches.try_next().await? {
            writer.push(batch)?;
        }
        writer.finish()
    }
}

impl SpoolWriter {
    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let spool = &mut self.spool;
        let batch = RecordBatch::try_new(spool.schema(), batch.columns().to_vec())?;
        let bytes = get_record_batch_memory_size(&batch);
        spool.rows += batch.num_rows() as u64;
        spool.bytes += row_sizes(&batch).iter().sum::<u64>();
        let fits = self.spiller.is_none() && spool.memory.size() + bytes <= self.room_bytes;
        if fits && spool.memory.try_grow(bytes).is_ok() {
            spool.held.push(batch);
            return Ok(());
        }
        let spiller = match &mut self.spiller {
            Some(spiller) => spiller,
            None => {
                let mut file = spool.spills.create_in_progress_file("the rows of an edit")?;
                for held in spool.held.drain(..) {
                    file.append_batch(&held)?;
                }
                spool.memory.free();
                self.spiller.insert(Box::new(move |batch| match batch {
                    Some(batch) => file.append_batch(batch).map(|_| None),
                    None => file.finish(),
                }))
            }
        };
        Ok(spiller(Some(&batch)).map(drop)?)
    }

    pub fn finish(self) -> Result<Arc<Spool>> {
        let file = self.spiller.map(|mut spiller| spiller(None)).transpose()?.flatten();
        Ok(Arc::new(Spool { file, ..self.spool }))
    }
}

impl Spool {
    pub fn schema(&self) -> SchemaRef {
        self.spills.schema().clone()
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    pub fn read(&self) -> Result<Batches> {
        let spilled = self.file.clone().map(|file| self.spills.read_spill_as_stream(file, None));
        let spilled = stream::iter(spilled.transpose()?).flatten().map_err(Error::from);
        Ok(stream::iter(self.held.clone()).map(Ok).chain(spilled).boxed())
    }

    /// Those whose number, in this column, is `wanted`.
    pub fn read_only(&self, column: usize, wanted: Arc<Positions>) -> Result<Batches> {
        let only = move |batch: Result<RecordBatch>| {
            let batch = batch?;
            let numbers = batch.column(column).as_primitive::<Int64Type>().values();
            let is_wanted = |row: usize| wanted.contains(numbers[row] as u64);
            let is_wanted = BooleanBuffer::collect_bool(numbers.len(), is_wanted);
            Ok(filter_record_batch(&batch, &BooleanArray::from(is_wanted))?)
        };
        Ok(self.read()?.map(only).boxed())
    }
}

impl fmt::Debug for Spool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Spool").field("rows", &self.rows).finish_non_exhaustive()
    }
}

/// A spool whose last column numbers its rows, as a table.
#[derive(Debug)]
pub struct SpooledRows {
    pub spool: Arc<Spool>,
    /// The numbers of those to give, if not all.
    pub only: Option<Arc<Positions>>,
}

impl SpooledRows {
    async fn plan_scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let (spool, only) = (self.spool.clone(), self.only.clone());
        let width = spool.schema().fields().len();
        let columns = projection.cloned().unwrap_or_else(|| (0..width).collect());
        let (schema, rows) = (
            spool.schema().project(&columns)?.into(),
            only.as_ref().map_or(spool.rows, |it| it.len()),
        );
        let row_bytes = widest([(spool.rows, spool.bytes / spool.rows.max(1))]);
        Ok(StreamExec::plan(
            "LedgerSource".to_owned(),
            (schema, None),
            (rows, row_bytes),
            move |_| {
                let batches =
                    only.clone().map_or_else(|| spool.read(), |it| spool.read_only(width - 1, it));
                let columns = columns.clone();
                Ok(batches?.map(move |batch| Ok(batch?.project(&columns)?)).boxed())
            },
        ))
    }
}

impl TableProvider for SpooledRows {
    fn schema(&self) -> SchemaRef {
        self.spool.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    forward_async!(SpooledRows, scan => plan_scan);
}
