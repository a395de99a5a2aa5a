//! The first rows of a source, for a notebook.

use std::sync::Arc;

use futures::TryStreamExt;
use ledgerlake::output::cell_texts;
use pyo3::prelude::*;

use crate::records::{Object, Record};
use crate::runtime::wait;
use crate::source::Source;

pub const ROWS: usize = 20;

/// It moves no cursor, and counts in no stats.
pub fn first_rows(py: Python<'_>, source: &Arc<Source>, caption: &str) -> PyResult<String> {
    let mut chunks = source.chunks();
    let mut rows = wait(py, async move {
        let mut rows = Vec::new();
        while rows.len() <= ROWS
            && let Some((Some(batch), _)) = chunks.try_next().await?
        {
            let batch = batch.slice(0, batch.num_rows().min(ROWS + 1));
            let columns = cell_texts(&batch)?;
            rows.extend(
                (0..batch.num_rows())
                    .map(|row| Vec::from_iter(columns.iter().map(|it| it[row].clone()))),
            );
        }
        Ok(rows)
    })?;
    let more = if rows.len() > ROWS { format!(", the first {ROWS} rows") } else { String::new() };
    rows.truncate(ROWS);
    let names = Vec::from_iter(source.schema.fields().iter().map(|field| field.name()));
    let module = py.import("ledgerlake._display")?;
    module.call_method1("table", (format!("{caption}{more}"), names, rows))?.extract()
}

/// Records that show as a table.
pub struct Listing<T>(pub Vec<T>);

impl<T: Record> Record for Listing<T> {
    fn record<'py>(&self, py: Python<'py>) -> Object<'py> {
        py.import("ledgerlake._display")?.call_method1("Records", (self.0.record(py)?,))
    }
}
