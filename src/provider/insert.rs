//! `INSERT INTO`, as one append.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::datasource::sink::{DataSink, DataSinkExec};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan};

use crate::error::{Error, Result};
use crate::table::AppendableTable;

pub fn plan(
    table: AppendableTable,
    input: Arc<dyn ExecutionPlan>,
    operation: InsertOp,
) -> Result<Arc<dyn ExecutionPlan>> {
    if operation != InsertOp::Append {
        return Err(Error::bad_input(format!(
            "{operation} isn't supported on a ledger table; use INSERT INTO"
        )));
    }
    let sink = AppendSink { table, schema: input.schema() };
    Ok(Arc::new(DataSinkExec::new(input, Arc::new(sink), None)))
}

#[derive(Debug)]
struct AppendSink {
    table: AppendableTable,
    /// The input's schema, so that the append is what checks the rows, and names the column.
    schema: SchemaRef,
}

impl DisplayAs for AppendSink {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("LedgerAppend")
    }
}

#[async_trait]
impl DataSink for AppendSink {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    async fn write_all(
        &self,
        rows: SendableRecordBatchStream,
        _: &Arc<TaskContext>,
    ) -> datafusion::error::Result<u64> {
        Ok(self.table.append(rows).await?.added_records)
    }
}
