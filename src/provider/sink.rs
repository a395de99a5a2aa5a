//! The end of a plan that writes: one statement, as one event.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::internal_err;
use datafusion::datasource::sink::{DataSink, DataSinkExec};
use datafusion::error::Result as EngineResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::metrics::{
    ExecutionPlanMetricsSet, MetricBuilder, MetricType, MetricsSet,
};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan};
use ledgerlake_core::digest::Fingerprint;
use ledgerlake_core::event::Operation;

use super::{PlannedEdit, SessionOptions};
use crate::context::TableContext;
use crate::engine::forward_async;
use crate::error::{Error, Result};
use crate::log::EventInfo;
use crate::ops::append::append;
use crate::ops::upsert::UpsertOptions;
use crate::ops::{InputList, Replaced, Rows};

/// What becomes of the rows that a plan gives.
#[derive(Clone, Debug)]
pub enum WriteKind {
    Append,
    Overwrite,
    Upsert,
    /// It runs its own plans, and the sink's input is only for `EXPLAIN`.
    Edit(Arc<PlannedEdit>),
}

/// It stands in a plan as a table that is inserted into, and is then the plan's sink.
#[derive(Clone, Debug)]
pub struct TableSink {
    pub table: TableContext,
    pub work: WriteKind,
    pub schema: SchemaRef,
    /// Set if the plan also reads the table's newest state, which it saw as of this event.
    pub read_at: Option<u64>,
    /// What an idempotency key is kept with.
    pub statement: Option<Fingerprint>,
    /// The files that the plan reads.
    pub inputs: InputList,
    pub metrics: ExecutionPlanMetricsSet,
}

impl From<InsertOp> for WriteKind {
    fn from(operation: InsertOp) -> Self {
        match operation {
            InsertOp::Append => Self::Append,
            InsertOp::Overwrite => Self::Overwrite,
            InsertOp::Replace => Self::Upsert,
        }
    }
}

impl TableSink {
    pub fn new(table: TableContext, work: WriteKind, schema: SchemaRef) -> Self {
        Self {
            table,
            work,
            schema,
            read_at: None,
            statement: None,
            inputs: InputList::default(),
            metrics: Default::default(),
        }
    }

    fn count(&self, event: &EventInfo) {
        for (name, count) in [
            ("added_records", event.added_records),
            ("deleted_records", event.deleted_records),
            ("updated_records", event.updated_records),
            ("added_segments", event.added_segments),
            ("removed_segments", event.removed_segments),
        ] {
            let metric = MetricBuilder::new(&self.metrics).with_type(MetricType::Summary);
            metric.global_counter(name).add(count as usize);
        }
    }

    pub fn plan(&self, input: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        // The input's schema, so that the table is what checks the rows, and names the column.
        let sink = Self { schema: input.schema(), metrics: Default::default(), ..self.clone() };
        Arc::new(DataSinkExec::new(input, Arc::new(sink), None))
    }

    async fn write(
        &self,
        table: TableContext,
        rows: SendableRecordBatchStream,
    ) -> Result<Option<EventInfo>> {
        let replaced = match &self.work {
            WriteKind::Edit(edit) => {
                drop(rows);
                return Box::pin(edit.commit(&table, self.read_at, &self.inputs)).await;
            }
            WriteKind::Upsert => Some(Replaced::SameKeys(UpsertOptions::new())),
            WriteKind::Append => None,
            WriteKind::Overwrite => Some(Replaced::All),
        };
        let rows = Rows::from(rows).replacing(replaced).read_at(self.read_at);
        append(&table, rows.of_files(self.inputs.clone(), None)).await
    }

    async fn plan_scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        internal_err!("the target of a write was scanned")
    }

    async fn plan_insert(
        &self,
        _: &dyn Session,
        input: Arc<dyn ExecutionPlan>,
        _: InsertOp,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        Ok(self.plan(input))
    }

    async fn write_counted(
        &self,
        rows: SendableRecordBatchStream,
        context: &Arc<TaskContext>,
    ) -> EngineResult<u64> {
        let session_options = SessionOptions::of(context.session_config().options());
        if self.statement.is_none() && !session_options.idempotency_key.is_empty() {
            return Err(
                Error::bad_input("an idempotency key needs a statement from SqlSession").into()
            );
        }
        let table = self.table.in_runtime(context.runtime_env());
        let done =
            session_options.run(&table, self.statement, |table| self.write(table, rows)).await?;
        done.iter().filter(|event| event.repeat.is_none()).for_each(|event| self.count(event));
        Ok(done.map_or(0, |event| match event.operation {
            Operation::Delete => event.deleted_records,
            Operation::Merge => event.added_records + event.updated_records + event.deleted_records,
            _ => event.added_records + event.updated_records,
        }))
    }
}

impl TableProvider for TableSink {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    forward_async!(TableSink, scan => plan_scan);

    forward_async!(TableSink, insert_into => plan_insert<'a>(
        session: &'a dyn Session, input: Arc<dyn ExecutionPlan>, operation: InsertOp
    ) -> Arc<dyn ExecutionPlan>);
}

impl DisplayAs for TableSink {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match &self.work {
            WriteKind::Append => "LedgerAppend",
            WriteKind::Overwrite => "LedgerOverwrite",
            WriteKind::Upsert => "LedgerUpsert",
            WriteKind::Edit(edit) => match edit.target.operation {
                Operation::Delete => "LedgerDelete",
                Operation::Update => "LedgerUpdate",
                _ => "LedgerMerge",
            },
        })
    }
}

impl DataSink for TableSink {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    forward_async!(TableSink, write_all => write_counted<'a>(
        rows: SendableRecordBatchStream, context: &'a Arc<TaskContext>
    ) -> u64);
}
