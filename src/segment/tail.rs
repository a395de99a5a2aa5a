//! The end of a segment or a stand-in: the digests of its blocks, and what its footer keeps because
//! it must go when the file does. The event has only digests of that.

use bytes::Bytes;
use ledgerlake_core::digest::{Digest, Id};
use ledgerlake_core::event::{Segment, SegmentBounds};
use ledgerlake_core::schema::Bounds;
use parquet::file::metadata::{KeyValue, ParquetMetaData};
use parquet::file::writer::SerializedFileWriter;

use super::sink::{BLOCK_BYTES, HashingSink};
use crate::error::Result;

pub const BOUNDS_KEY: &str = "ledgerlake.bounds";
pub const SEED_KEY: &str = "ledgerlake.seed";
/// For each personal column, the digest of its cells in each row group.
pub const CELLS_KEY: &str = "ledgerlake.cells";
/// The rows of an imported file that were deleted before it was copied, as a Roaring bitmap in base64.
pub const OMITTED_KEY: &str = "ledgerlake.omitted";
/// Where its Bloom filters lie. A stand-in has none.
pub const BLOOM_KEY: &str = "ledgerlake.bloom";
/// A stand-in has this in place of the seed and the cells.
pub const OPENING_KEY: &str = "ledgerlake.opening";

pub fn value<'a>(footer: &'a ParquetMetaData, key: &str) -> Option<&'a str> {
    let pairs: &[KeyValue] = footer.file_metadata().key_value_metadata()?;
    pairs.iter().find(|pair| pair.key == key)?.value.as_deref()
}

/// The text of the file's bounds, if it has the digest on record.
pub fn bounds_text<'a>(footer: &'a ParquetMetaData, record: &Segment) -> Result<&'a [u8]> {
    let text = value(footer, BOUNDS_KEY).unwrap_or_default().as_bytes();
    match Some(Digest::of(text)) == record.bounds_sha256 {
        true => Ok(text),
        false => Err(record.damage("has other bounds than those on record").into()),
    }
}

pub struct Ended {
    /// The rest of the file.
    pub bytes: Vec<Bytes>,
    pub footer: ParquetMetaData,
    /// It still lacks the digest of the whole file, which is taken as that is stored.
    pub record: Segment,
}

pub fn end_file(
    mut file: SerializedFileWriter<HashingSink>,
    id: Id,
    mut bounds: Vec<Bounds>,
    pairs: Vec<(&str, String)>,
) -> Result<Ended> {
    file.flush()?;
    let block_digests = file.inner_mut().start_tail();
    file.write_all(&block_digests)?;
    bounds.sort_by_key(|bounds| bounds.id);
    let bounds = SegmentBounds { salt: Some(Digest(rand::random())), bounds };
    let text = bounds.to_text();
    let bounds_sha256 = Some(Digest::of(text.as_bytes()));
    for (key, value) in [(BOUNDS_KEY, text)].into_iter().chain(pairs) {
        file.append_key_value_metadata(KeyValue::new(key.to_owned(), value));
    }
    let footer = file.finish()?;
    let digests = file.inner_mut().finish();
    let record = Segment {
        id,
        size: digests.size,
        rows: footer.file_metadata().num_rows().cast_unsigned(),
        sha256: Digest([0; 32]),
        block_size: BLOCK_BYTES,
        tail_offset: digests.tail_offset,
        tail_sha256: digests.tail_sha256,
        bounds_sha256,
        columns_sha256: None,
        personal: Vec::new(),
        row_bytes: None,
        bounds: bounds.into(),
    };
    Ok(Ended { bytes: file.inner_mut().take_bytes(), footer, record })
}
