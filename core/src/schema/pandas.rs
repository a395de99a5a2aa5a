//! What pandas keeps of a frame outside its columns, in the files that it writes.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use serde::Deserialize;
use serde_json::Value;

use crate::error::{Error, Result};

/// An index of evenly spaced numbers, of which only the ends are stored. With a name it is data,
/// such as invoice numbers.
#[derive(Deserialize)]
pub struct RangeIndex {
    name: String,
    start: i64,
    stop: i64,
    step: i64,
}

impl RangeIndex {
    /// Like pandas, it ignores an index that was left behind when rows were taken out or added.
    pub fn of<E: From<Error>>(
        schema: &Schema,
        rows: impl FnOnce() -> Result<u64, E>,
    ) -> Result<Option<Self>, E> {
        let described = || {
            let frame: Value = serde_json::from_str(schema.metadata().get("pandas")?).ok()?;
            let index = Self::deserialize(frame.get("index_columns")?.get(0)?).ok()?;
            (index.step != 0 && schema.fields().find(&index.name).is_none()).then_some(index)
        };
        let Some(index) = described() else {
            return Ok(None);
        };
        let span =
            (i128::from(index.stop) - i128::from(index.start)) * i128::from(index.step.signum());
        let length = u64::try_from(span).unwrap_or(0).div_ceil(index.step.unsigned_abs());
        Ok((length == rows()?).then_some(index))
    }

    /// The columns, and then the index.
    pub fn schema(&self, columns: &Schema) -> SchemaRef {
        let index = Arc::new(Field::new(&self.name, DataType::Int64, true));
        Arc::new(Schema::new([&columns.fields()[..], &[index]].concat()))
    }

    /// Gives the next rows their part of the index.
    pub fn add_to(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let rows = batch.num_rows();
        let labels = (0..rows).map(|_| {
            let next = self.start.wrapping_add(self.step);
            std::mem::replace(&mut self.start, next)
        });
        let mut columns = batch.columns().to_vec();
        columns.push(Arc::new(Int64Array::from_iter_values(labels)));
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(self.schema(batch.schema_ref()), columns, &options)?)
    }
}
