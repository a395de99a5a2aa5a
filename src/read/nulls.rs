//! Whether the rows that are there allow a column to become NOT NULL.

use std::sync::Arc;

use futures::TryStreamExt;
use ledgerlake_core::history::LiveSegment;
use ledgerlake_core::schema::{Column, TableSchema, conform};

use crate::error::Result;
use crate::scan::Scan;

/// Reads the columns that `old` lets hold nulls and `new` doesn't, and refuses the first null.
/// `scan` is of the segments to check.
pub async fn check_no_nulls(scan: Scan, old: &TableSchema, new: &TableSchema) -> Result<()> {
    fn loosen(column: &mut Column, old: &TableSchema) {
        column.nullable |= old.column(column.id).is_some_and(|was| was.nullable);
        column.children.iter_mut().for_each(|child| loosen(child, old));
    }
    let mut columns = new.unencoded()?.columns().to_vec();
    columns.retain(|column| column.walk().any(|inner| old.loses_nulls(inner)));
    if columns.is_empty() {
        return Ok(());
    }
    let strict = TableSchema::try_from(columns.clone())?;
    columns.iter_mut().for_each(|column| loosen(column, old));
    let segments = scan.segments.iter().map(LiveSegment::without_bounds).collect();
    let mut rows = Scan { schema: Arc::new(columns.try_into()?), segments, ..scan }.into_stream();
    while let Some(batch) = rows.try_next().await? {
        conform(&batch, &strict)?;
    }
    Ok(())
}
