//! Parquet files under a segment's name that no event has a record of.

use std::sync::Arc;

use arrow::datatypes::Field;
use bytes::Bytes;
use ledgerlake_core::digest::{Digest, Id};
use ledgerlake_core::event::Segment;
use ledgerlake_core::history::LiveSegment;
use ledgerlake_core::schema::{Column, Shape, TableSchema};
use parquet::arrow::{PARQUET_FIELD_ID_META_KEY, parquet_to_arrow_schema};
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{FooterTail, ParquetMetaDataReader};

use super::commitments::Opening;
use super::files::Files;
use super::sink::BLOCK_BYTES;
use super::tail::{OPENING_KEY, value};
use crate::error::{Error, Result, without_panic};

/// It is read whole.
const MAX_BYTES: u64 = 1 << 30;

impl Files {
    /// The segment that the file was written to stand in for, if it was.
    pub async fn stands_for(&self, id: Id, size: u64) -> Result<Option<Id>> {
        let read = async |bytes: u64| {
            let end = size.saturating_sub(bytes)..size;
            Ok::<_, Error>(Bytes::from(
                self.store
                    .get_ranges(&Segment::path_of(id), &[end])
                    .await?
                    .unwrap_or_default()
                    .concat(),
            ))
        };
        let Ok(end) = FooterTail::try_from(&read(FOOTER_SIZE as u64).await?[..]) else {
            return Ok(None);
        };
        let bytes = read(MAX_BYTES.min((end.metadata_length() + FOOTER_SIZE) as u64)).await?;
        let footer = without_panic(|| ParquetMetaDataReader::new().parse_and_finish(&bytes).ok())
            .ok()
            .flatten();
        let opening =
            footer.and_then(|it| serde_json::from_str::<Opening>(value(&it, OPENING_KEY)?).ok());
        Ok(opening.map(|opening| opening.segment))
    }

    /// The file as it describes itself. `None` if it is gone, or isn't such as a writer makes.
    pub async fn read_unnamed(&self, id: Id, size: u64) -> Result<Option<LiveSegment>> {
        let object = self.store.get(&Segment::path_of(id)).await?.filter(|_| size <= MAX_BYTES);
        let Some(object) = object else {
            return Ok(None);
        };
        let bytes = self.store.bytes_of(object).await?;
        self.store
            .compute(size, move || Ok(without_panic(|| describe(id, &bytes)).ok().flatten()))
            .await
    }
}

fn describe(id: Id, bytes: &Bytes) -> Option<LiveSegment> {
    let footer = ParquetMetaDataReader::new().parse_and_finish(bytes).ok()?;
    let (file, sha256) = (footer.file_metadata(), Digest::of(bytes));
    let arrow = parquet_to_arrow_schema(file.schema_descr(), file.key_value_metadata()).ok()?;
    let mut columns = TableSchema::from_arrow(&arrow).ok()?.columns().to_vec();
    columns
        .iter_mut()
        .zip(arrow.fields())
        .try_for_each(|(column, field)| take_ids(column, field))?;
    let record = Segment {
        id,
        size: bytes.len() as u64,
        rows: file.num_rows().cast_unsigned(),
        sha256,
        block_size: BLOCK_BYTES,
        tail_offset: 0,
        tail_sha256: sha256,
        bounds_sha256: None,
        columns_sha256: None,
        personal: Vec::new(),
        row_bytes: None,
        bounds: Default::default(),
    };
    record.check().ok()?;
    Some(LiveSegment::new(&record.into(), &Arc::new(columns.try_into().ok()?)))
}

fn take_ids(column: &mut Column, field: &Field) -> Option<()> {
    column.id = field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok()?;
    let inside = Shape::of(field.data_type())?.1;
    column.children.iter_mut().zip(inside).try_for_each(|(column, field)| take_ids(column, field))
}
