//! The rows that an edit chooses from: a snapshot, with each row's position as one more column.
//!
//! DataFusion runs an ordinary query over it, so SQL's rules for nulls, subqueries and
//! constants hold. Its result, in order of position, says what to write again.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::{RecordBatch, RecordBatchOptions, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::ident;
use futures::{StreamExt, TryStreamExt};
use ledgerlake_core::event::Operation;
use ledgerlake_core::history::LiveSegment;
use ledgerlake_core::schema::{SchemaChange, TableSchema};

use crate::context::TableContext;
use crate::engine::forward_async;
use crate::error::{Error, Result};
use crate::read::PinnedSnapshot;
use crate::scan::{Batches, Scan, StreamExec, prune};
use crate::transaction::{Transaction, as_conflict, check_may_do};

#[derive(Debug)]
pub struct Target {
    pub pinned: Arc<PinnedSnapshot>,
    pub operation: Operation,
    /// What new segments are written under. It may have columns that are about to be added or typed.
    pub(super) written: Arc<TableSchema>,
    /// The same, unencoded: rows from many places meet in one batch, which a dictionary's keys
    /// might not cover.
    pub schema: Arc<TableSchema>,
    /// The name of the last column, which has the positions.
    pub position: String,
    numbered: SchemaRef,
    /// The filters of each scan. A row that passes none of them has no part in the result.
    scans: Arc<Mutex<Vec<Vec<Expr>>>>,
}

impl Target {
    /// A name that no column has, and that no subquery can capture.
    pub fn position_name() -> String {
        format!("position {:08x}", rand::random::<u32>())
    }

    /// Refuses here what the commit would refuse whatever the rows are.
    pub fn new(
        table: &TableContext,
        operation: Operation,
        position: String,
        schema: Option<Arc<TableSchema>>,
    ) -> Result<Self> {
        let base = PinnedSnapshot::latest(table);
        Self::of(
            base.map_err(|error| as_conflict(table, error))?.into(),
            operation,
            position,
            schema,
        )
    }

    pub fn of(
        pinned: Arc<PinnedSnapshot>,
        operation: Operation,
        position: String,
        schema: Option<Arc<TableSchema>>,
    ) -> Result<Self> {
        check_may_do(&pinned.table, operation)?;
        let written = schema.unwrap_or_else(|| pinned.snapshot.schema.clone());
        let schema = Arc::new(written.unencoded()?);
        let mut fields = schema.declared().fields().to_vec();
        fields.push(Arc::new(Field::new(&position, DataType::UInt64, false)));
        let (numbered, scans) = (Arc::new(Schema::new(fields)), Arc::default());
        Ok(Self { pinned, operation, written, schema, position, numbered, scans })
    }

    /// For writing the rows that are chosen from this target, after changes to its columns' types.
    pub fn retyped(&self, changes: &[SchemaChange]) -> Result<Self> {
        let last_id = self.pinned.table.log().state(|state| state.last_column_id());
        let schema = Some(Arc::new(self.written.changed(changes, last_id)?.0));
        let target = Self::of(self.pinned.clone(), self.operation, self.position.clone(), schema)?;
        Ok(Self { scans: self.scans.clone(), ..target })
    }

    fn scans(&self) -> MutexGuard<'_, Vec<Vec<Expr>>> {
        self.scans.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Counts every row as read.
    pub fn note_all_read(&self) {
        self.scans().push(Vec::new());
    }

    /// Makes it a conflict if the query might, by their bounds, have chosen rows that others add.
    pub fn note_reads(&self, transaction: &mut Transaction) {
        let (table, schema, scans) =
            (self.pinned.table.clone(), self.schema.clone(), self.scans().clone());
        transaction.reads.matching = Some(Box::new(move |segments| {
            let session = table.engine().state();
            scans.iter().any(|filters| !prune(&session, &schema, segments, filters).is_empty())
        }));
    }

    /// The positions of the rows for which `filter` is true.
    pub async fn choose(self: &Arc<Self>, filter: Expr) -> Result<Batches> {
        let rows = self.pinned.table.engine().read_table(self.clone())?.filter(filter)?;
        let position = ident(&self.position);
        let chosen = rows.select([position.clone()])?.sort(vec![position.sort(true, true)])?;
        Ok(chosen.execute_stream().await?.map_err(Error::from).boxed())
    }

    /// Each of the snapshot's segments, with the position of its first row.
    pub fn segments(&self) -> impl Iterator<Item = (u64, &LiveSegment)> {
        self.pinned
            .snapshot
            .segments
            .iter()
            .scan(0, |next, live| Some((std::mem::replace(next, *next + live.record.rows), live)))
    }

    pub(super) fn scan_of(&self, segments: Vec<LiveSegment>) -> Scan {
        Scan { schema: self.schema.clone(), ..self.pinned.scan(segments) }
    }

    /// Filters skip whole segments and nothing less, so rows are numbered by counting them.
    async fn plan_scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        if !filters.is_empty() {
            self.pinned.load_bounds(&self.pinned.snapshot.segments).await;
        }
        let kept = prune(session, &self.schema, &self.pinned.snapshot.segments, filters);
        self.scans().push(filters.to_vec());
        let mut ids = kept.iter().map(|live| live.record.id).peekable();
        let segments =
            self.segments().filter(|(_, live)| ids.next_if_eq(&live.record.id).is_some());
        let runs: Vec<_> = segments.map(|(first, live)| first..first + live.record.rows).collect();

        let last = self.schema.columns().len();
        let mut columns = projection.cloned().unwrap_or_else(|| (0..=last).collect());
        let schema = Arc::new(self.numbered.project(&columns)?);
        let place = columns.iter().position(|&column| column == last);
        columns.retain(|&column| column != last);
        let (rows, total) =
            (runs.iter().map(|run| run.end - run.start).sum(), self.pinned.snapshot.segments.len());
        let description = format!(
            "LedgerRows: snapshot_id={:.12}, segments_total={total}, segments_skipped={}",
            self.pinned.snapshot.id,
            total - kept.len()
        );
        let plan = Scan { projection: Some(columns), ..self.scan_of(kept) }.into_plan()?;
        Ok(StreamExec::plan(description, (schema.clone(), &self.position), rows, move |context| {
            let (schema, mut positions) = (schema.clone(), runs.clone().into_iter().flatten());
            let number = move |batch: EngineResult<RecordBatch>| {
                let (_, mut columns, rows) = batch?.into_parts();
                let numbers: Vec<_> = positions.by_ref().take(rows).collect();
                if let Some(place) = place {
                    columns.insert(place, Arc::new(UInt64Array::from(numbers)));
                }
                let options = RecordBatchOptions::new().with_row_count(Some(rows));
                Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
            };
            Ok(plan.execute(0, context)?.map(number).boxed())
        }))
    }
}

impl TableProvider for Target {
    fn schema(&self) -> SchemaRef {
        self.numbered.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> EngineResult<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    forward_async!(Target, scan => plan_scan);
}
