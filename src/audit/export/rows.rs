//! A snapshot's rows as one Parquet file, under its own column names.

use bytes::Bytes;
use futures::TryStreamExt;
use ledgerlake_core::digest::{Digest, Hasher};
use ledgerlake_core::schema::conform;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use crate::audit::exported::ROWS;
use crate::error::Result;
use crate::scan::Scan;

/// A row group is held in memory until it is complete.
const ROW_GROUP_BYTES: usize = 64 << 20;

/// Writes the file beside the segments that `scan` reads, and gives its digest and its row count.
pub async fn write(scan: Scan) -> Result<(Digest, u64)> {
    let (store, schema, mut rows) = (scan.files.store().clone(), scan.schema.clone(), 0);
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_max_row_group_bytes(Some(ROW_GROUP_BYTES))
        .build();
    let mut writer = ArrowWriter::try_new(Vec::new(), schema.written().clone(), Some(properties))?;
    let mut batches = scan.into_stream();
    let (mut upload, mut hasher) = (store.upload(ROWS), Hasher::default());
    let mut send = async |bytes: Vec<u8>| {
        hasher.update(&bytes);
        upload.write(Bytes::from(bytes)).await
    };
    while let Some(batch) = batches.try_next().await? {
        let schema = schema.clone();
        rows += batch.num_rows() as u64;
        let encode = move || Ok(writer.write(&conform(&batch, &schema)?).map(|()| writer)?);
        writer = store.block(encode).await?;
        send(std::mem::take(writer.inner_mut())).await?;
    }
    send(store.block(move || Ok(writer.into_inner()?)).await?).await?;
    upload.finish().await.map(|()| (hasher.take(), rows))
}
