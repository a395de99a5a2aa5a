//! Refuses rows that look like a failed export: none at all, or without one of the columns.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::StreamExt;
use ledgerlake_core::schema::{Column, TableSchema};

use super::{Replaced, Rows};
use crate::error::{Error, Result};

/// Why a write must have rows.
#[derive(Clone, Copy)]
pub enum Strictness {
    Asked,
    /// `INSERT OVERWRITE` isn't among these: a statement says itself what it means.
    Replacing,
}

impl Strictness {
    /// Has `rows` checked for their columns as they are read. `None` if there may be no rows.
    pub fn apply(rows: &mut Rows, schema: &Arc<TableSchema>) -> Option<Self> {
        let (strictness, way_out) = match (&rows.replaced, rows.strict) {
            (_, true) => (Self::Asked, "which a strict append refuses"),
            (Some(Replaced::Where(_) | Replaced::SameKeys(_)), _) => (
                Self::Replacing,
                "so they would replace others with nulls; allow_missing_columns lets them",
            ),
            _ => return None,
        };
        if !rows.allow_missing_columns {
            let schema = schema.clone();
            let check = move |batch: Result<RecordBatch>| {
                let batch = batch?;
                lacking(&batch, &schema).map_or(Ok(batch), |Column { name, .. }| {
                    Err(Error::bad_input(format!("the rows lack the column {name:?}, {way_out}")))
                })
            };
            let unchecked = std::mem::replace(&mut rows.batches, futures::stream::empty().boxed());
            rows.batches = unchecked.map(check).boxed();
        }
        Some(strictness).filter(|_| !rows.allow_empty)
    }

    /// For a write that has turned out to have no rows, and would take out so many.
    pub fn check_empty(self, replaced: u64) -> Result<()> {
        let problem = match (self, replaced) {
            (Self::Replacing, 0) => return Ok(()),
            (Self::Replacing, rows) => format!(
                "there are no rows to take the place of {rows}; --allow-empty takes those out all the same"
            ),
            _ => "there are no rows, which --strict refuses".to_owned(),
        };
        Err(Error::bad_input(problem))
    }
}

/// A batch with as many columns has them all, or is refused for one that the table lacks.
fn lacking<'a>(batch: &RecordBatch, schema: &'a TableSchema) -> Option<&'a Column> {
    let is_short = batch.num_rows() > 0 && batch.num_columns() < schema.columns().len();
    let columns = is_short.then_some(schema.columns())?;
    columns.iter().find(|column| batch.column_by_name(&column.name).is_none())
}
