//! Sorts a scan for a compaction, spilling to disk past a memory limit.

use std::sync::Arc;

use arrow::compute::SortOptions;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column as ColumnExpr;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::prelude::SessionConfig;

use crate::error::{Error, Result};
use crate::ledger::SortKey;
use crate::scan::Scan;
use crate::schema::{TableSchema, list_names};

/// Smaller than usual, since merging holds a batch or two of every spilled run.
const BATCH_ROWS: usize = 2048;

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

/// The scan's rows, in the order of `keys` if there are any.
pub fn sorted(
    mut scan: Scan,
    keys: &[SortKey],
    memory_bytes: u64,
) -> Result<SendableRecordBatchStream> {
    // Rows from many row groups meet in one batch, which a dictionary's keys might not cover.
    scan.schema = Arc::new(scan.schema.unencoded()?);
    let ordering = LexOrdering::new(keys.iter().filter_map(|key| {
        let (position, column) =
            scan.schema.columns().iter().enumerate().find(|(_, column)| column.id == key.id)?;
        let order = SortOptions { descending: key.descending, nulls_first: false };
        Some(PhysicalSortExpr::new(Arc::new(ColumnExpr::new(&column.name, position)), order))
    }));
    let Some(ordering) = ordering else {
        return Ok(scan.into_plan()?.execute(0, Arc::default())?);
    };
    let memory_bytes = usize::try_from(memory_bytes).unwrap_or(usize::MAX);
    let config = SessionConfig::new()
        .with_batch_size(BATCH_ROWS)
        .with_sort_spill_reservation_bytes(memory_bytes / 4);
    let runtime = RuntimeEnvBuilder::new()
        .with_memory_limit(memory_bytes, 1.0)
        .with_max_temp_directory_size(u64::MAX);
    let context =
        TaskContext::default().with_session_config(config).with_runtime(runtime.build_arc()?);
    Ok(SortExec::new(ordering, scan.into_plan()?).execute(0, Arc::new(context))?)
}
