//! A snapshot's rows as one Parquet file, under its own column names.

use bytes::Bytes;
use futures::TryStreamExt;
use ledgerlake_core::digest::{Digest, Hasher};
use ledgerlake_core::schema::conform;

use crate::audit::exported::ROWS;
use crate::error::Result;
use crate::output::{Encoder, Format};
use crate::scan::Scan;

/// Writes the file beside the segments that `scan` reads, and gives its digest and its row count.
pub async fn write(scan: Scan) -> Result<(Digest, u64)> {
    let (store, schema, mut rows) = (scan.files.store().clone(), scan.schema.clone(), 0);
    let mut encoder = Encoder::new(Format::Parquet, schema.written(), false)?;
    let mut batches = scan.into_stream();
    let (mut upload, mut hasher) = (store.upload(ROWS), Hasher::default());
    let mut send = async |bytes: Vec<u8>| {
        hasher.update(&bytes);
        upload.write(Bytes::from(bytes)).await
    };
    while let Some(batch) = batches.try_next().await? {
        let schema = schema.clone();
        rows += batch.num_rows() as u64;
        let encode = move || Ok((encoder.encode(&conform(&batch, &schema)?)?, encoder));
        let bytes;
        (bytes, encoder) = store.block(encode).await?;
        send(bytes).await?;
    }
    send(store.block(move || encoder.finish()).await?).await?;
    upload.finish().await.map(|()| (hasher.take(), rows))
}
