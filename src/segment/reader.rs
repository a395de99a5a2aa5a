//! The verifying reader. All decoding of segments goes through it.
//!
//! The event vouches for the tail, and the tail for each block. A range is
//! widened to whole blocks, which are hashed, and is then cut from those very
//! buffers: there is no moment at which the file could change unnoticed.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::StreamExt;
use ledgerlake_core::digest::{Digest, Id};
use ledgerlake_core::event::Segment;
use ledgerlake_core::history::LiveSegment;
use parquet::DecodeResult;
use parquet::errors::ParquetError;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataPushDecoder};

use super::cache::Cached;
use super::description::range_of;
use super::files::Files;
use super::proof::Proof;
use crate::error::{Damage, Error, Result, without_panic};
use crate::runtime::{in_parallel, runs};

pub const MISSING: &str = "is missing, and no sound event reclaimed it";

const PROVEN_AT_A_TIME_BYTES: u64 = 16 << 20;

/// A segment's verified end, and the footer and page index in it.
#[derive(Clone)]
struct Tail {
    bytes: Bytes,
    metadata: Arc<ParquetMetaData>,
    proof: Option<Arc<Proof>>,
}

pub struct SegmentReader {
    files: Files,
    record: Arc<Segment>,
    /// Set if the file is this segment's stand-in.
    stands_for: Option<LiveSegment>,
    tail: Option<Tail>,
    bytes_hashed: u64,
}

impl Files {
    /// For a file's bytes, whatever they are for.
    pub fn reader(&self, record: Arc<Segment>) -> SegmentReader {
        SegmentReader { files: self.clone(), record, stands_for: None, tail: None, bytes_hashed: 0 }
    }

    /// For a segment's rows. What is read of a stand-in is also held to the segment's commitments.
    pub fn reader_of(&self, live: &LiveSegment) -> SegmentReader {
        let stands_for = live.stand_in.as_ref().map(|_| live.clone());
        SegmentReader { stands_for, ..self.reader(live.file().clone()) }
    }

    /// Brings these segments' tails into the cache, and returns the bytes hashed for each.
    /// A failure is left for the segment's own reader to meet.
    pub async fn preload(&self, records: Vec<Arc<Segment>>) -> HashMap<Id, u64> {
        let unread = records.into_iter().filter(|record| self.tails.get(record).is_none());
        let sized = unread.map(|record| (record.clone(), record.tail_bytes())).collect();
        let loads = self.each(sized, |files, record| async move {
            let mut reader = files.reader(record);
            reader.tail().await.map(|_| reader.bytes_hashed)
        });
        loads.map(|(record, hashed)| (record.id, hashed.unwrap_or(0))).collect().await
    }
}

impl SegmentReader {
    pub fn record(&self) -> &Segment {
        &self.record
    }

    pub(super) fn store(&self) -> &crate::store::Store {
        &self.files.store
    }

    /// How many bytes were hashed since the last call.
    pub fn take_bytes_hashed(&mut self) -> u64 {
        std::mem::take(&mut self.bytes_hashed)
    }

    /// The footer and the page index.
    pub async fn metadata(&mut self) -> Result<Arc<ParquetMetaData>> {
        Ok(self.tail().await?.metadata)
    }

    pub(super) async fn proof(&mut self) -> Result<Option<Arc<Proof>>> {
        Ok(self.tail().await?.proof)
    }

    pub async fn read(&mut self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let Some(proof) = self.proof().await? else {
            return self.read_stored(ranges).await;
        };
        let (units, whole): (Vec<_>, Vec<_>) = proof.due(ranges).into_iter().unzip();
        let mut read = self.read_stored(&[ranges, &whole].concat()).await?;
        let due = units.into_iter().zip(read.split_off(ranges.len()));
        let jobs = Vec::from_iter(
            due.map(|(unit, bytes)| ((proof.clone(), unit, bytes.clone()), bytes.len())),
        );
        let work = jobs.iter().map(|(_, size)| *size as u64).sum();
        let check = move || in_parallel(jobs, |(proof, unit, bytes)| proof.check(unit, bytes));
        self.files.store.compute(work, check).await.map(|_| read)
    }

    /// The chunks of a row group.
    pub(super) async fn read_group(&mut self, group: usize) -> Result<Vec<Bytes>> {
        let footer = self.metadata().await?;
        self.read(&Vec::from_iter(footer.row_group(group).columns().iter().map(range_of))).await
    }

    /// Checks all that can be proven of a stand-in, and hasn't been.
    pub async fn prove_all(&mut self) -> Result<()> {
        let Some(proof) = self.proof().await? else {
            return Ok(());
        };
        let due = proof.due(std::slice::from_ref(&(0..self.record.size))).into_iter();
        let sized = due.map(|(_, bytes)| (bytes.clone(), bytes.end - bytes.start));
        for ranges in Vec::from_iter(runs(sized, usize::MAX, PROVEN_AT_A_TIME_BYTES)) {
            self.read(&ranges).await?;
        }
        Ok(())
    }

    async fn read_stored(&mut self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let (tail, record) = (self.tail().await?, self.record.clone());
        if ranges.iter().any(|range| range.start > range.end || range.end > record.size) {
            return Err(record.damage("points to bytes beyond its own end").into());
        }
        let runs = block_runs(ranges, record.block_size, record.tail_offset);
        let fetched = self.fetch(&runs).await?;
        for (run, bytes) in runs.iter().zip(&fetched) {
            check_blocks(&record, &tail, run.start, bytes)?;
        }
        let within = |start: u64, range: Range<u64>| {
            (range.start - start) as usize..(range.end - start) as usize
        };
        let cut = |range: &Range<u64>| {
            let (in_blocks, in_tail) = split(range, record.tail_offset);
            let end = tail.bytes.slice(within(record.tail_offset, in_tail));
            if in_blocks.is_empty() {
                return end;
            }
            let run = runs.partition_point(|run| run.end <= in_blocks.start);
            let start = fetched[run].slice(within(runs[run].start, in_blocks));
            if end.is_empty() { start } else { [start, end].concat().into() }
        };
        Ok(ranges.iter().map(cut).collect())
    }

    async fn tail(&mut self) -> Result<Tail> {
        if let Some(tail) = &self.tail {
            return Ok(tail.clone());
        }
        let Cached { bytes, metadata } = match self.files.tails.get(&self.record) {
            Some(cached) => cached,
            None => {
                let range = self.record.tail_offset..self.record.size;
                let bytes = self.fetch(&[range]).await?.pop().unwrap_or_default();
                check_tail(&self.record, &bytes)?;
                Cached { bytes, metadata: None }
            }
        };
        let metadata = match metadata {
            Some(metadata) => metadata,
            None => {
                let metadata = Arc::new(read_footer(&self.record, bytes.clone())?);
                let parsed = Cached { bytes: bytes.clone(), metadata: Some(metadata.clone()) };
                self.files.tails.insert(&self.record, parsed);
                metadata
            }
        };
        let proof = self.proof_with(&metadata)?;
        Ok(self.tail.insert(Tail { bytes, metadata, proof }).clone())
    }

    fn proof_with(&self, footer: &Arc<ParquetMetaData>) -> Result<Option<Arc<Proof>>> {
        let Some((live, stand_in)) =
            self.stands_for.as_ref().and_then(|it| Some((it, it.stand_in.as_ref()?)))
        else {
            return Ok(None);
        };
        let key = (live.record.id, self.record.tail_sha256, stand_in.erasures.len());
        if let Some(known) = self.files.proofs.get(&key) {
            return Ok(Some(known));
        }
        let proof = without_panic(|| Proof::new(live, stand_in, footer.clone()));
        let proof =
            Arc::new(proof.map_err(|panic| {
                self.record.damage(format!("has a malformed footer: {panic}"))
            })??);
        self.files.proofs.insert(key, proof.clone(), proof.bytes() + footer.memory_size());
        Ok(Some(proof))
    }

    /// Exactly these ranges, which the caller goes on to hash.
    async fn fetch(&mut self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if ranges.is_empty() {
            return Ok(Vec::new());
        }
        let (store, record) = (&self.files.store, &self.record);
        let lengths = || ranges.iter().map(|range| range.end - range.start);
        let failure = match store.get_ranges(&record.path(), ranges).await {
            Ok(Some(fetched)) if fetched.iter().map(|bytes| bytes.len() as u64).eq(lengths()) => {
                self.bytes_hashed += lengths().sum::<u64>();
                return Ok(fetched);
            }
            Ok(Some(_)) => record.damage("is cut short").into(),
            Ok(None) => return Err(missing(record)),
            Err(error) => error,
        };
        // Stores report a range past the end of a file like any other failure.
        match store.head(&record.path()).await {
            Ok(Some(found)) => {
                Err(check_size(record, found.size).map_or_else(Error::from, |()| failure))
            }
            Ok(None) => Err(missing(record)),
            Err(_) => Err(failure),
        }
    }
}

pub fn missing(record: &Segment) -> Error {
    record.damage(MISSING).into()
}

pub fn check_size(record: &Segment, found: u64) -> Result<(), Damage> {
    if found == record.size {
        return Ok(());
    }
    Err(record.damage(format!("has {found} bytes, but {} are on record", record.size)))
}

/// The parts of `range` before and from `offset`.
fn split(range: &Range<u64>, offset: u64) -> (Range<u64>, Range<u64>) {
    (range.start.min(offset)..range.end.min(offset), range.start.max(offset)..range.end.max(offset))
}

/// The runs of whole blocks that cover `ranges`, in order and apart from each other.
fn block_runs(ranges: &[Range<u64>], block_size: u64, tail_offset: u64) -> Vec<Range<u64>> {
    let in_blocks =
        ranges.iter().map(|range| split(range, tail_offset).0).filter(|range| !range.is_empty());
    let widen = |range: Range<u64>| {
        range.start - range.start % block_size
            ..range.end.next_multiple_of(block_size).min(tail_offset)
    };
    let mut runs: Vec<_> = in_blocks.map(widen).collect();
    runs.sort_unstable_by_key(|run| run.start);
    runs.dedup_by(|next, run| {
        let touches = next.start <= run.end;
        if touches {
            run.end = run.end.max(next.end);
        }
        touches
    });
    runs
}

fn check_blocks(record: &Segment, tail: &Tail, start: u64, bytes: &[u8]) -> Result<(), Damage> {
    // `Segment::check` has made sure that the tail holds a digest for each block.
    let (digests, _) = tail.bytes.as_chunks::<32>();
    let blocks = bytes.chunks(record.block_size as usize).map(Digest::of_block);
    for (number, found) in (start / record.block_size..).zip(blocks) {
        let expected = Digest(digests[number as usize]);
        if found != expected {
            let problem =
                format!("has changed in the block at byte {}", number * record.block_size);
            return Err(record.damage(problem).block_digests(expected, found));
        }
    }
    Ok(())
}

fn check_tail(record: &Segment, bytes: &[u8]) -> Result<(), Damage> {
    let found = Digest::of(bytes);
    if found != record.tail_sha256 {
        let problem = match record.tail_offset {
            0 => "has changed".to_owned(),
            offset => format!("has changed in its tail, from byte {offset} on"),
        };
        return Err(record.damage(problem).digests(record.tail_sha256, found));
    }
    Ok(())
}

pub(super) fn read_footer(record: &Segment, tail: Bytes) -> Result<ParquetMetaData, Damage> {
    let metadata = without_panic(|| parse_footer(record, tail).map_err(|error| error.to_string()))
        .flatten()
        .map_err(|error| record.damage(format!("has a tail that isn't Parquet: {error}")))?;
    let rows = metadata.file_metadata().num_rows();
    if u64::try_from(rows) != Ok(record.rows) {
        return Err(record.damage(format!("has {rows} rows, but {} are on record", record.rows)));
    }
    Ok(metadata)
}

fn parse_footer(record: &Segment, tail: Bytes) -> Result<ParquetMetaData, ParquetError> {
    let mut decoder = ParquetMetaDataPushDecoder::try_new(record.size)?
        .with_page_index_policy(PageIndexPolicy::Optional);
    decoder.push_range(record.tail_offset..record.size, tail)?;
    match decoder.try_decode()? {
        DecodeResult::Data(metadata) => Ok(metadata),
        _ => Err(ParquetError::General("the footer reaches outside it".to_owned())),
    }
}

#[cfg(test)]
mod tests {
    use super::block_runs;

    #[test]
    fn ranges_widen_to_blocks_and_merge_where_they_touch() {
        let ranges = [45..46, 3..12, 5..6, 20..21, 70..70, 88..99, 96..97];
        assert_eq!(block_runs(&ranges, 10, 95), [0..30, 40..50, 80..95]);
    }
}
