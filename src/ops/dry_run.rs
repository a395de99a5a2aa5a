//! Holds rows to the table's constraints without writing them.

use std::sync::Arc;

use futures::TryStreamExt;
use ledgerlake_core::schema::{TableSchema, conform};

use crate::constraints::{Keys, RowChecks};
use crate::error::Result;
use crate::execution::{Executor, SpooledRows};
use crate::properties::TableProperties;
use crate::scan::{Batches, Scan};

/// Gives how many they are. `rest` are the rows that they would stand beside.
pub async fn check_new_rows(
    executor: &Executor,
    (schema, properties): (&Arc<TableSchema>, &TableProperties),
    mut rows: Batches,
    rest: Option<Scan>,
) -> Result<u64> {
    let (checks, mut count) = (RowChecks::new(properties, schema)?, 0);
    let mut keys = executor.spool_writer(schema.written().project(&properties.key)?.into())?;
    while let Some(batch) = rows.try_next().await? {
        let batch = conform(&batch, schema)?;
        checks.check(&batch)?;
        count += batch.num_rows() as u64;
        if !properties.key.is_empty() {
            keys.push(batch.project(&properties.key)?)?;
        }
    }
    let (spool, keys) = (keys.finish()?, Keys { executor, properties });
    keys.check_unique(spool.read()?).await?;
    if let Some(rest) = rest.filter(|_| spool.rows() > 0) {
        keys.check_disjoint(Arc::new(SpooledRows { spool, only: None }), rest).await?;
    }
    Ok(count)
}
