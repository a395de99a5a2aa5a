//! A snapshot's rows as one Parquet file, under its own column names.

use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use ledgerlake_core::digest::{Digest, Hasher};
use ledgerlake_core::history::Snapshot;
use ledgerlake_core::schema::conform;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use crate::error::Result;
use crate::scan::Scan;
use crate::segment::Files;

pub const NAME: &str = "rows.parquet";

/// A row group is held in memory until it is complete.
const ROW_GROUP_BYTES: usize = 64 << 20;

/// Reads the segments in `files`, writes the file beside them, and gives its digest.
pub async fn write(snapshot: &Snapshot, files: Files) -> Result<Digest> {
    let (store, schema) = (files.store().clone(), Arc::new(snapshot.schema.unencoded()?));
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_max_row_group_bytes(Some(ROW_GROUP_BYTES))
        .build();
    let mut writer = ArrowWriter::try_new(Vec::new(), schema.written().clone(), Some(properties))?;
    let scan = Scan::in_order(files, schema.clone(), snapshot.segments.clone());
    let mut batches = scan.into_stream();
    let (mut upload, mut hasher) = (store.upload(NAME), Hasher::default());
    let mut send = async |bytes: Vec<u8>| {
        hasher.update(&bytes);
        upload.write(Bytes::from(bytes)).await
    };
    while let Some(batch) = batches.try_next().await? {
        let schema = schema.clone();
        let encode = move || Ok(writer.write(&conform(&batch, &schema)?).map(|()| writer)?);
        writer = store.block(encode).await?;
        send(std::mem::take(writer.inner_mut())).await?;
    }
    send(store.block(move || Ok(writer.into_inner()?)).await?).await?;
    upload.finish().await.map(|()| hasher.take())
}
