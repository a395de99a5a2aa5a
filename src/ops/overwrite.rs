//! An append that takes the place of all the rows, or of those that pass a filter.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use datafusion::common::DFSchema;
use datafusion::prelude::Expr;
use futures::StreamExt;
use ledgerlake_core::schema::{TableSchema, conform};

use crate::context::TableContext;
use crate::error::{Error, Result};
use crate::execution::engine;
use crate::read::Filter;
use crate::scan::Batches;

/// The filter for the rows to replace, with `now()` worked out, so that old rows and new meet one
/// condition.
pub fn bind(table: &TableContext, filter: Filter, schema: &TableSchema) -> Result<Expr> {
    let filter = filter.bind_at(table.now().time, schema)?;
    match filter.is_volatile() {
        true => Err(Error::bad_input("the filter for the rows to replace can't be volatile")),
        false => Ok(filter),
    }
}

/// Passes the new rows on, and refuses one that lies outside the filter.
pub fn guard(filter: &Expr, rows: Batches, schema: &Arc<TableSchema>) -> Result<Batches> {
    let columns = DFSchema::try_from(schema.written().clone())?;
    let is_outside = engine().create_physical_expr(filter.clone().is_not_true(), &columns)?;
    let (schema, mut seen) = (schema.clone(), 0);
    let check = move |batch: Result<RecordBatch>| {
        let batch = conform(&batch?, &schema)?;
        let verdicts = is_outside.evaluate(&batch)?.into_array(batch.num_rows())?;
        if let Some(row) = verdicts.as_boolean().values().set_indices().next() {
            return Err(Error::bad_input(format!(
                "new row {} doesn't pass the filter for the rows to replace, as all must",
                seen + row + 1
            )));
        }
        seen += batch.num_rows();
        Ok(batch)
    };
    Ok(rows.map(check).boxed())
}
