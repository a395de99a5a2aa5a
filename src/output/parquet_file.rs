//! A result as a Parquet file, a row group at a time.

use std::mem::take;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::Compression;
use parquet::file::properties::{DEFAULT_MAX_ROW_GROUP_ROW_COUNT, WriterProperties};

use crate::error::Result;
use crate::row_bytes::{DICTIONARY_COLUMNS, GROUP_BYTES, row_sizes};

/// A row group is held in memory until it is complete.
const ENCODED_GROUP_BYTES: usize = 32 << 20;

pub struct ParquetFile {
    writer: ArrowWriter<Vec<u8>>,
    /// The decoded size of the open row group.
    open_bytes: u64,
}

impl ParquetFile {
    pub fn new(schema: &SchemaRef) -> Result<Self> {
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_max_row_group_row_count(None);
        for leaf in
            ArrowSchemaConverter::new().convert(schema)?.columns().iter().skip(DICTIONARY_COLUMNS)
        {
            properties = properties.set_column_dictionary_enabled(leaf.path().clone(), false);
        }
        let writer = ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties.build()))?;
        Ok(Self { writer, open_bytes: 0 })
    }

    /// Returns the bytes that are ready.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        self.writer.write(batch)?;
        self.open_bytes += row_sizes(batch).iter().sum::<u64>();
        let encoded_bytes = self.writer.in_progress_size();
        if self.open_bytes >= GROUP_BYTES
            || encoded_bytes >= ENCODED_GROUP_BYTES
            || self.writer.in_progress_rows() >= DEFAULT_MAX_ROW_GROUP_ROW_COUNT
        {
            // A buffer that grew by doubling would take four times the room.
            self.writer.inner_mut().reserve(encoded_bytes + encoded_bytes / 16);
            self.writer.flush()?;
            self.open_bytes = 0;
        }
        Ok(take(self.writer.inner_mut()))
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        Ok(self.writer.into_inner()?)
    }
}
