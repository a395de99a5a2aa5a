//! Reads what a segment keeps in its footer: its bounds, and the opening of its commitments.

use std::sync::Arc;

use futures::StreamExt;
use ledgerlake_core::cells::CellHasher;
use ledgerlake_core::digest::Digest;
use ledgerlake_core::history::LiveSegment;
use ledgerlake_core::schema::TableSchema;
use memchr::memmem;
use parquet::file::metadata::ParquetMetaData;

use super::commitments::{CellDigests, ChunkDigests, Opening, Seed};
use super::decoder::{Chunks, Decoder};
use super::description::{columns_of, range_of};
use super::tail::{CELLS_KEY, SEED_KEY, bounds_text, value};
use super::{Files, SegmentReader};
use crate::error::Result;

fn secrets(footer: &ParquetMetaData) -> Option<(Seed, CellDigests)> {
    let cells = value(footer, CELLS_KEY).map_or(Ok(CellDigests::new()), serde_json::from_str);
    Some((Seed(Digest::parse(value(footer, SEED_KEY)?)?), cells.ok()?))
}

impl SegmentReader {
    /// Checks the footer's bounds against the record, which from then on has them.
    pub async fn load_bounds(&mut self) -> Result<()> {
        let (footer, record) = (self.metadata().await?, self.record());
        if record.bounds_sha256.is_none() {
            return Ok(());
        }
        Ok(record.set_bounds(bounds_text(&footer, record)?).map_err(|it| record.damage(it))?)
    }

    /// The rows of the file that it was imported from which it lacks.
    #[cfg(any(feature = "delta", feature = "iceberg"))]
    pub async fn omitted(&mut self) -> Result<super::Positions> {
        use base64::prelude::{BASE64_STANDARD, Engine};
        let footer = self.metadata().await?;
        let Some(text) = value(&footer, super::tail::OMITTED_KEY) else {
            return Ok(Default::default());
        };
        let rows = BASE64_STANDARD
            .decode(text)
            .ok()
            .and_then(|it| super::Positions::deserialize_from(&it[..]).ok());
        Ok(rows.ok_or_else(|| self.record().damage("has a malformed list of omitted rows"))?)
    }

    /// That of a segment's own file lacks the digests of its chunks.
    pub(super) async fn opening(&mut self) -> Result<Opening> {
        if let Some(proof) = self.proof().await? {
            return Ok(proof.opening.clone());
        }
        let (footer, record) = (self.metadata().await?, self.record());
        match (record.columns_sha256, secrets(&footer)) {
            (None, _) => Ok(Opening { segment: record.id, columns: Vec::new() }),
            (_, Some((seed, cells))) => Ok(seed.opening(record.id, &footer, &cells)),
            (_, None) => Err(record.damage("lacks the seed of its commitments").into()),
        }
    }

    /// Whether `other` is this file's tail but for its salt and what comes from its seed. The tail has the digests
    /// of the blocks, so both files then have the same rows.
    pub async fn has_twin_tail(&mut self, other: &[u8]) -> Result<bool> {
        let (footer, range) =
            (self.metadata().await?, self.record().tail_offset..self.record().size);
        let mut own = self.read(&[range]).await?.concat();
        let salt = self.record().salt().map(|salt| salt.to_string());
        for secret in salt
            .as_deref()
            .into_iter()
            .chain([SEED_KEY, CELLS_KEY].into_iter().filter_map(|key| value(&footer, key)))
        {
            let place = memmem::rfind(&own, secret.as_bytes()).map(|at| at..at + secret.len());
            if let Some((place, theirs)) = place.and_then(|it| Some((it.clone(), other.get(it)?))) {
                own[place].copy_from_slice(theirs);
            }
        }
        Ok(own == other)
    }

    /// Whether a segment's own file, written under `schema`, is what its record commits to. If
    /// not, none of its cells can be erased.
    pub async fn keeps_commitments(&mut self, schema: &TableSchema) -> Result<bool> {
        self.load_bounds().await?;
        let footer = self.metadata().await?;
        let (Some(expected), secrets) = (self.record().columns_sha256, secrets(&footer)) else {
            return Ok(true);
        };
        let Some((seed, stated)) = secrets else {
            return Ok(false);
        };
        let (mut digests, mut cells) = (ChunkDigests::default(), CellDigests::new());
        let mut personal = Vec::from_iter(columns_of(&footer).into_iter().filter_map(|column| {
            self.record().personal.binary_search(&column.id).ok()?;
            Some((CellHasher::new(seed.of_cells(column.id)), column))
        }));
        let decoder = Arc::new(Decoder::new(footer.clone(), schema)?);
        for group in 0..footer.num_row_groups() {
            let (chunks, footer, decoder) =
                (self.read_group(group).await?, footer.clone(), decoder.clone());
            let hash = move || {
                digests.push(chunks.iter().map(|bytes| Digest::of(bytes)).collect());
                let own = |leaf| {
                    (range_of(footer.row_group(group).column(leaf)).start, chunks[leaf].clone())
                };
                for (hasher, column) in &mut personal {
                    let own = Chunks(column.leaves.clone().map(own).collect());
                    for values in decoder.values(group, column.position, own)? {
                        hasher.update(&values?);
                    }
                    cells.entry(column.id).or_default().push(hasher.end_group());
                }
                Ok((digests, cells, personal))
            };
            (digests, cells, personal) = self.store().block(hash).await?;
        }
        let record = self.record();
        let mut opening = seed.opening(record.id, &footer, &cells);
        digests.fill_in(&mut opening, &footer);
        let root = opening.root(&footer, record.bounds.get().map_or(&[], |it| &it.bounds));
        Ok(root == Some(expected) && cells == stated && cells.keys().eq(&record.personal))
    }
}

impl Files {
    /// Loads the bounds of these segments from their own tails, and gives the bytes hashed. Where
    /// that fails they stay unknown, and whoever reads the segment meets the failure.
    pub async fn load_bounds(&self, segments: Vec<LiveSegment>) -> u64 {
        let sized = segments.into_iter().map(|live| (live.clone(), live.file().tail_bytes()));
        let loads = self.each(sized.collect(), |files, live| async move {
            let mut reader = files.reader_of(&live);
            reader.load_bounds().await.map(|()| reader.take_bytes_hashed())
        });
        loads.fold(0, |sum, (_, hashed)| std::future::ready(sum + hashed.unwrap_or(0))).await
    }
}
