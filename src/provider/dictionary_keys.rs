//! Gives scanned rows the small dictionary keys that their table was made with.
//!
//! A filter puts rows of many row groups in one batch, so they are scanned unencoded, and a
//! batch whose values the keys can't count is cut up.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions, UInt64Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::SchemaRef;
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result as EngineResult;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{TryStreamExt, stream};
use ledgerlake_core::schema::{Column, TableSchema, reshape};

use crate::error::Result;

/// `rows` have some of the table's columns, by name.
pub fn narrowed(
    rows: SendableRecordBatchStream,
    table: &TableSchema,
) -> Result<SendableRecordBatchStream> {
    let given = rows.schema();
    let positions = given.fields().iter().map(|field| table.declared().index_of(field.name()));
    let positions = positions.collect::<Result<Vec<_>, _>>()?;
    let columns: Vec<_> = positions.iter().map(|&at| table.columns()[at].clone()).collect();
    let schema = Arc::new(table.declared().project(&positions)?);
    let (declared, encode) = (schema.clone(), move |batch| {
        let mut parts = Vec::new();
        let encoded = encode(&batch, &columns, &schema, &mut parts);
        std::future::ready(encoded.map(|()| stream::iter(parts.into_iter().map(Ok))))
    });
    Ok(Box::pin(RecordBatchStreamAdapter::new(declared, rows.and_then(encode).try_flatten())))
}

fn encode(
    batch: &RecordBatch,
    columns: &[Column],
    schema: &SchemaRef,
    parts: &mut Vec<RecordBatch>,
) -> EngineResult<()> {
    let rows = batch.num_rows();
    let arrays = batch.columns().iter().zip(columns);
    match arrays.map(|(array, column)| reshape(array, column, column)).collect() {
        Ok(arrays) => {
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            parts.push(RecordBatch::try_new_with_options(schema.clone(), arrays, &options)?);
            Ok(())
        }
        Err(problem) if rows <= 1 => Err(internal_datafusion_err!("{problem}")),
        Err(_) => [0..rows / 2, rows / 2..rows].into_iter().try_for_each(|half| {
            // A slice of a list would keep all the items.
            let half = UInt64Array::from_iter_values(half.map(|row| row as u64));
            encode(&take_record_batch(batch, &half)?, columns, schema, parts)
        }),
    }
}
