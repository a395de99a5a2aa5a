//! Digests by which a file is compared with the rows that it should hold.
//!
//! The bytes of Parquet and Arrow depend on how the rows arrived, so those go by what they decode to.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::Schema;
use arrow::ipc::reader::StreamReader;
use ledgerlake_core::digest::{Digest, Hasher};
use ledgerlake_core::schema::{encode_result, encode_rows};
use parquet::arrow::arrow_reader::{DEFAULT_BATCH_SIZE, ParquetRecordBatchReaderBuilder};

use super::encoder::Format;
use crate::error::{Error, Result, without_panic};
use crate::row_bytes::{rows_per_batch, widest_in};

/// The digest of some columns and their rows, in order.
pub struct RowsHasher(Hasher);

impl RowsHasher {
    pub fn new(schema: &Schema) -> Result<Self> {
        let mut hasher = Hasher::default();
        hasher.update(&encode_result(schema.fields()).map_err(Error::bad_input)?);
        Ok(Self(hasher))
    }

    pub fn update(&mut self, batch: &RecordBatch) {
        encode_rows(batch, |row| self.0.update(row));
    }

    pub fn take(&mut self) -> Digest {
        self.0.take()
    }
}

/// That of its rows for a binary `format`, and otherwise that of its bytes. `None` if it doesn't decode.
pub async fn digest_of_file(path: &Path, format: Option<Format>) -> Result<Option<Digest>> {
    let path = path.to_owned();
    let digest = move || {
        let unreadable = |error| Error::from(error).within(path.display());
        let mut file = File::open(&path).map_err(unreadable)?;
        if let Some(format) = format.filter(|it| it.is_binary()) {
            return Ok(without_panic(|| decode(file, format).ok()).ok().flatten());
        }
        let mut hasher = Hasher::default();
        io::copy(&mut file, &mut hasher).map_err(unreadable).map(|_| Some(hasher.take()))
    };
    tokio::task::spawn_blocking(digest).await?
}

fn decode(file: File, format: Format) -> Result<Digest> {
    let batches: Box<dyn RecordBatchReader> = match format {
        Format::Parquet => {
            let reader = ParquetRecordBatchReaderBuilder::try_new(file)?;
            let fitting =
                rows_per_batch(widest_in(reader.metadata()), reader.schema().fields().len());
            Box::new(reader.with_batch_size(fitting.min(DEFAULT_BATCH_SIZE)).build()?)
        }
        _ => Box::new(StreamReader::try_new(BufReader::new(file), None)?),
    };
    let mut hasher = RowsHasher::new(&batches.schema())?;
    for batch in batches {
        hasher.update(&batch?);
    }
    Ok(hasher.take())
}
