//! The digest that stands for rows beside an idempotency key.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use ledgerlake_core::digest::{Fingerprint, Hasher};
use ledgerlake_core::schema::{TableSchema, conform, encode_columns, encode_rows};

use crate::error::{Error, Result};
use crate::store::Store;

/// The digest of rows as they were given, so that it outlives changes to the table's columns.
#[derive(Clone, Default)]
pub struct RowsDigest(Arc<Mutex<Progress>>);

#[derive(Default)]
struct Progress {
    hasher: Hasher,
    columns: Vec<u8>,
    /// The last batch's schema, as given and as a table's.
    last: Option<(SchemaRef, TableSchema)>,
}

impl RowsDigest {
    /// Passes the batches on, and hashes them on the way.
    pub fn follow(
        &self,
        batches: BoxStream<'static, Result<RecordBatch>>,
        store: &Store,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let (digest, store) = (self.clone(), store.clone());
        let hash = move |batch: RecordBatch| {
            let (digest, store, bytes) =
                (digest.clone(), store.clone(), batch.get_array_memory_size());
            async move {
                store.compute(bytes as u64, move || digest.update(&batch).map(|()| batch)).await
            }
        };
        batches.and_then(hash).boxed()
    }

    fn update(&self, batch: &RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let Progress { hasher, columns, last } =
            &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        last.take_if(|(given, _)| given != batch.schema_ref());
        let (_, schema) = match last {
            Some(known) => known,
            None => {
                // A row's bytes start with 1.
                let (schema, mut spelled) = (TableSchema::from_arrow(batch.schema_ref())?, vec![2]);
                encode_columns(schema.declared().fields(), &mut spelled)
                    .map_err(Error::bad_input)?;
                if spelled != *columns {
                    hasher.update(&spelled);
                    *columns = spelled;
                }
                last.insert((batch.schema(), schema))
            }
        };
        encode_rows(&conform(batch, schema)?, |row| hasher.update(row));
        Ok(())
    }

    pub fn finish(self) -> Fingerprint {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner).hasher)
            .fingerprint()
    }
}
