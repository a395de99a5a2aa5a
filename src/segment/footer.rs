//! What a segment keeps in its footer, because it must go when the file does: its bounds, and the
//! seed of its columns' commitments. The event has only their digests.

use std::sync::Arc;

use futures::StreamExt;
use ledgerlake_core::digest::Digest;
use ledgerlake_core::event::{Segment, columns_root};
use memchr::memmem;
use parquet::file::metadata::{KeyValue, ParquetMetaData};

use super::encoder::{BOUNDS_KEY, SEED_KEY};
use super::{Files, SegmentReader};
use crate::error::Result;

fn value<'a>(footer: &'a ParquetMetaData, key: &str) -> Option<&'a str> {
    let pairs: &[KeyValue] = footer.file_metadata().key_value_metadata()?;
    pairs.iter().find(|pair| pair.key == key)?.value.as_deref()
}

impl SegmentReader {
    /// Checks the footer's bounds against the record, which from then on has them.
    pub async fn load_bounds(&mut self) -> Result<()> {
        let (footer, record) = (self.metadata().await?, self.record());
        let Some(expected) = record.bounds_sha256 else {
            return Ok(());
        };
        let text = value(&footer, BOUNDS_KEY).unwrap_or_default().as_bytes();
        if Digest::of(text) != expected {
            return Err(record.damage("has other bounds than those on record").into());
        }
        Ok(record.set_bounds(text).map_err(|problem| record.damage(problem))?)
    }

    /// Whether `other` is this file's tail but for the salt and the seed. The tail has the digests
    /// of the blocks, so both files then have the same rows.
    pub async fn has_twin_tail(&mut self, other: &[u8]) -> Result<bool> {
        let (footer, range) =
            (self.metadata().await?, self.record().tail_offset..self.record().size);
        let mut own = self.read(&[range]).await?.concat();
        let salt = self.record().salt().map(|salt| salt.to_string());
        for secret in salt.as_deref().into_iter().chain(value(&footer, SEED_KEY)) {
            let place = memmem::rfind(&own, secret.as_bytes()).map(|at| at..at + secret.len());
            if let Some((place, theirs)) = place.and_then(|it| Some((it.clone(), other.get(it)?))) {
                own[place].copy_from_slice(theirs);
            }
        }
        Ok(own == other)
    }

    /// Whether the file's column chunks are those that its record commits to.
    pub async fn keeps_commitments(&mut self) -> Result<bool> {
        let (footer, Some(expected)) = (self.metadata().await?, self.record().columns_sha256)
        else {
            return Ok(true);
        };
        let leaves = footer.file_metadata().schema_descr().columns();
        let mut chunks = vec![Vec::new(); leaves.len()];
        for group in footer.row_groups() {
            let ranges = group.columns().iter().map(|chunk| {
                let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
                start.cast_unsigned()..start.saturating_add(chunk.compressed_size()).cast_unsigned()
            });
            let read = self.read(&Vec::from_iter(ranges)).await?;
            chunks.iter_mut().zip(read).for_each(|(all, bytes)| all.push(Digest::of(&bytes)));
        }
        let infos = leaves.iter().map(|leaf| leaf.self_type().get_basic_info());
        let ids = infos.map(|info| if info.has_id() { info.id() } else { 0 });
        let columns = ids.zip(chunks.iter().map(Vec::as_slice));
        let seed = value(&footer, SEED_KEY).and_then(Digest::parse);
        Ok(seed.is_some_and(|seed| columns_root(seed, columns) == expected))
    }
}

impl Files {
    /// Loads the bounds of these segments from their own tails, and gives the bytes hashed. Where
    /// that fails they stay unknown, and whoever reads the segment meets the failure.
    pub async fn load_bounds(&self, records: Vec<Arc<Segment>>) -> u64 {
        let sized = records.into_iter().map(|record| (record.clone(), record.tail_bytes()));
        let loads = self.each(sized.collect(), |files, record| async move {
            let mut reader = files.reader(record);
            reader.load_bounds().await.map(|()| reader.take_bytes_hashed())
        });
        loads.fold(0, |sum, (_, hashed)| std::future::ready(sum + hashed.unwrap_or(0))).await
    }
}
