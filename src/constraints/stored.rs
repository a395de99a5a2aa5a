//! Holds rows that are already in segments to constraints.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{Field, Fields, Schema};
use futures::TryStreamExt;
use ledgerlake_core::history::LiveSegment;

use super::checks::RowChecks;
use super::keys::Keys;
use crate::error::Result;
use crate::execution::Executor;
use crate::properties::TableProperties;
use crate::scan::Scan;

/// Refuses the first row of the scan that breaks a constraint, or has the key of another. It reads
/// the constraints' columns, and trusts no bounds.
pub async fn check_stored_rows(
    executor: &Executor,
    scan: Scan,
    properties: &TableProperties,
) -> Result<()> {
    let schema = Arc::new(scan.schema.unencoded()?);
    let segments = scan.segments.iter().map(LiveSegment::without_bounds).collect();
    let (checks, scan) = (RowChecks::new(properties, &schema)?, Scan { schema, segments, ..scan });
    if checks.is_empty() {
        return Ok(());
    }
    let (read, all) = (Vec::from_iter(checks.columns()), scan.schema.written().fields());
    let loose = all.iter().map(|field| Field::clone(field).with_nullable(true));
    let loose = Arc::new(Schema::new(loose.collect::<Fields>()));
    let mut batches = Scan { projection: Some(read.clone()), ..scan.clone() }.into_stream();
    while let Some(rows) = batches.try_next().await? {
        // The checks find columns by position, so nulls stand in for those that they don't read.
        let column = |(at, field): (usize, &Arc<Field>)| match read.binary_search(&at) {
            Ok(own) => Ok(cast(rows.column(own), field.data_type())?),
            Err(_) => Ok(new_null_array(field.data_type(), rows.num_rows())),
        };
        let columns = all.iter().enumerate().map(column).collect::<Result<_>>()?;
        let count = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
        checks.check(&RecordBatch::try_new_with_options(loose.clone(), columns, &count)?)?;
    }
    let keys = Keys { executor, properties };
    match properties.key.is_empty() {
        true => Ok(()),
        false => keys.check_unique(keys.read(scan)).await,
    }
}
