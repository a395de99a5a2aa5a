//! Decodes one column of one row group from bytes that have been checked. Queries go through `scan`.

use std::io::Cursor;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{Fields, Schema};
use bytes::Bytes;
use ledgerlake_core::schema::{Form, TableSchema, reshape};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::reader::{ChunkReader, Length};

use crate::error::{Error, Result};
use crate::row_bytes::{row_bytes_in, rows_per_batch};

const BATCH_ROWS: usize = 8192;

/// Some column chunks, in order, each with where it starts in its file.
#[derive(Clone)]
pub struct Chunks(pub Vec<(u64, Bytes)>);

impl Chunks {
    pub fn bytes(&self) -> usize {
        self.0.iter().map(|(_, bytes)| bytes.len()).sum()
    }

    fn from(&self, start: u64) -> ParquetResult<Bytes> {
        let chunk = self.0[..self.0.partition_point(|&(first, _)| first <= start)].last();
        let rest = chunk.and_then(|(first, bytes)| {
            Some(bytes.slice_ref(bytes.get(usize::try_from(start - first).ok()?..)?))
        });
        rest.ok_or_else(outside)
    }
}

fn outside() -> ParquetError {
    ParquetError::General("a page lies outside its column".to_owned())
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.0.last().map_or(0, |(first, bytes)| first + bytes.len() as u64)
    }
}

impl ChunkReader for Chunks {
    type T = Cursor<Bytes>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        self.from(start).map(Cursor::new)
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        let rest = self.from(start)?;
        rest.get(..length).map(|bytes| rest.slice_ref(bytes)).ok_or_else(outside)
    }
}

pub struct Decoder {
    metadata: ArrowReaderMetadata,
    schema: TableSchema,
}

impl Decoder {
    /// For a file that was written under `schema`.
    pub fn new(footer: Arc<ParquetMetaData>, schema: &TableSchema) -> Result<Self> {
        let schema = schema.unencoded()?;
        let fields: Fields = schema.columns().iter().map(|it| it.field(Form::Decoded)).collect();
        let options = ArrowReaderOptions::new().with_schema(Schema::new(fields).into());
        Ok(Self { metadata: ArrowReaderMetadata::try_new(footer, options)?, schema })
    }

    /// The values of the top-level column at `position`, without dictionaries, in batches.
    pub fn values(
        &self,
        group: usize,
        position: usize,
        chunks: Chunks,
    ) -> Result<impl Iterator<Item = Result<ArrayRef>>> {
        let mask = ProjectionMask::roots(self.metadata.parquet_schema(), [position]);
        let row_bytes = row_bytes_in(self.metadata.metadata().row_group(group));
        let batches =
            ParquetRecordBatchReaderBuilder::new_with_metadata(chunks, self.metadata.clone())
                .with_row_groups(vec![group])
                .with_projection(mask)
                .with_batch_size(
                    BATCH_ROWS.min(rows_per_batch(row_bytes, self.schema.columns().len())),
                )
                .build()?;
        let column = &self.schema.columns()[position];
        Ok(batches
            .map(move |batch| reshape(batch?.column(0), column, column).map_err(Error::bad_input)))
    }
}
