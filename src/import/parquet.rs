//! Parquet files from other writers.

pub(super) mod types;

use std::sync::Arc;

use self::types::{Int96Unit, columns_of};
use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use ledgerlake_core::schema::RangeIndex;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::ConvertedType;
use parquet::file::metadata::ParquetMetaData;

use super::batches::{BATCH_BYTES, Batches, batch_rows, decoding};
use super::input::{Input, Tap};
use crate::error::{Error, Result};
use crate::row_bytes::widest_in;
use crate::runtime::share;

/// The file's columns, and whether a time in them needs more range than nanoseconds have.
pub fn schema(input: &Input) -> Result<(SchemaRef, bool)> {
    let file = input.seekable()?;
    let metadata = decoding(|| ArrowReaderMetadata::load(&file, ArrowReaderOptions::new()))?;
    let (columns, is_wider) = columns_of(&file, &metadata, Int96Unit::ToBeFound)?;
    let index = RangeIndex::of(metadata.schema(), || Ok::<_, Error>(rows_in(metadata.metadata())))?;
    Ok((index.map_or_else(|| columns.clone(), |index| index.schema(&columns)), is_wider))
}

/// How many rows of the file make a batch, for a table of about `leaves` columns.
pub fn fitting_rows(file: &ParquetMetaData, leaves: usize) -> usize {
    (BATCH_BYTES as u64 / widest_in(file).max(1)).clamp(1, batch_rows(leaves) as u64) as usize
}

pub fn rows_in(file: &ParquetMetaData) -> u64 {
    let rows = file.row_groups().iter().map(|group| group.num_rows().unsigned_abs());
    rows.fold(0, u64::saturating_add)
}

/// `wider` is what [`schema`] gave, if it said so. The table has about `leaves` columns.
pub fn read(
    input: &Input,
    tap: Tap,
    wider: Option<SchemaRef>,
    leaves: usize,
) -> Result<(SchemaRef, Batches)> {
    let (file, size) = (input.seekable()?, input.size);
    let mut metadata = decoding(|| ArrowReaderMetadata::load(&file, ArrowReaderOptions::new()))?;
    let (footer, decoded) = (metadata.metadata().clone(), metadata.schema().clone());
    let schema = match wider {
        Some(all) => {
            let own = all.fields().iter().take(decoded.fields().len());
            Arc::new(Schema::new(own.cloned().collect::<Vec<_>>()))
        }
        None => columns_of(&file, &metadata, Int96Unit::Nanoseconds)?.0,
    };
    if schema.fields() != decoded.fields() {
        let options = ArrowReaderOptions::new().with_schema(schema.clone());
        metadata = decoding(|| ArrowReaderMetadata::try_new(footer.clone(), options))?;
    }
    // The decoder checks only what is marked as a string.
    let has_unchecked_text = (metadata.parquet_schema().columns().iter())
        .any(|leaf| matches!(leaf.converted_type(), ConvertedType::ENUM | ConvertedType::JSON));
    let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata);
    let mut reader = decoding(|| builder.with_batch_size(fitting_rows(&footer, leaves)).build())?;
    let (mut read, rows) = (0, rows_in(&footer));
    let next = move || {
        let batch = decoding(|| reader.next().transpose())?;
        batch.iter().filter(|_| has_unchecked_text).try_for_each(check_text)?;
        read += batch.as_ref().map_or(0, |batch| batch.num_rows() as u64);
        if batch.is_none() && read != rows {
            return Err(Error::bad_input(format!(
                "it is damaged: it counts {rows} rows, but has {read}"
            )));
        }
        tap.reach(share(size, read, rows));
        Ok(batch)
    };
    Ok(with_index(RangeIndex::of(&decoded, || Ok::<_, Error>(rows))?, schema, Box::new(next)))
}

fn check_text(batch: &RecordBatch) -> Result<()> {
    let mut columns = batch.schema_ref().fields().iter().zip(batch.columns());
    match columns.find(|(_, column)| column.to_data().validate_full().is_err()) {
        Some((field, _)) => {
            Err(Error::bad_input(format!("column {:?} has text that isn't UTF-8", field.name())))
        }
        None => Ok(()),
    }
}

/// The same rows, with the index as one more column.
pub fn with_index(
    index: Option<RangeIndex>,
    schema: SchemaRef,
    mut batches: Batches,
) -> (SchemaRef, Batches) {
    let Some(mut index) = index else {
        return (schema, batches);
    };
    let schema = index.schema(&schema);
    (schema, Box::new(move || Ok(batches()?.map(|batch| index.add_to(&batch)).transpose()?)))
}
