//! Files of deletion marks. Each is hashed whole before it is decoded.

use std::ops::Range;
use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use ledgerlake_core::digest::{Digest, Id};
use ledgerlake_core::event::Marks;
use ledgerlake_core::history::LiveSegment;
use roaring::RoaringTreemap;

use super::files::Files;
use super::reader::MISSING;
use crate::error::{Error, Result};
use crate::store::{CONCURRENT_REQUESTS, Store};

/// Rows, by their numbers from 0.
pub type Positions = RoaringTreemap;

/// The stretches without a gap, in order.
pub fn runs_of(positions: &Positions) -> impl Iterator<Item = Range<u64>> {
    positions.bitmaps().flat_map(|(high, bitmap)| {
        let (base, mut low) = (u64::from(high) << 32, bitmap.iter());
        let widened = move |run: std::ops::RangeInclusive<u32>| {
            base + u64::from(*run.start())..base + u64::from(*run.end()) + 1
        };
        std::iter::from_fn(move || low.next_range()).map(widened)
    })
}

pub fn positions_in(runs: impl IntoIterator<Item = Range<u64>>) -> Positions {
    let mut positions = Positions::new();
    runs.into_iter().for_each(|run| _ = positions.insert_range(run));
    positions
}

impl Files {
    async fn read_marks(&self, marks: &Marks) -> Result<bytes::Bytes> {
        let object = self.store.get(&marks.path()).await?.ok_or_else(|| marks.damage(MISSING))?;
        if object.meta.size != marks.size {
            let problem =
                format!("has {} bytes, but {} are on record", object.meta.size, marks.size);
            return Err(marks.damage(problem).into());
        }
        let bytes = self.store.bytes_of(object).await?;
        match Digest::of(&bytes) {
            found if found == marks.sha256 => Ok(bytes),
            found => Err(marks.damage("has changed").digests(marks.sha256, found).into()),
        }
    }

    async fn decode_marks(&self, marks: &Marks) -> Result<Arc<Positions>> {
        let bytes = self.read_marks(marks).await?;
        let hidden = match self.marks.get(&marks.sha256) {
            Some(hidden) => hidden,
            None => Positions::deserialize_from(&bytes[..])
                .map_err(|error| marks.damage(format!("isn't a Roaring bitmap: {error}")))?
                .into(),
        };
        self.marks.insert(marks.sha256, hidden.clone(), marks.size as usize);
        Ok(hidden)
    }

    /// The rows that the segment's marks hide.
    pub async fn hidden_in(&self, live: &LiveSegment) -> Result<Arc<Positions>> {
        let Some(marks) = &live.marks else {
            return Ok(Arc::default());
        };
        let hidden = match self.marks.get(&marks.sha256) {
            Some(hidden) => hidden,
            None => self.decode_marks(marks).await?,
        };
        match hidden.len() == marks.rows && hidden.max() < Some(live.record.rows) {
            true => Ok(hidden),
            false => Err(marks.damage("hides other rows than are on record").into()),
        }
    }

    /// Reads and hashes the files afresh, in parallel. Yields, in order, how many bytes each took.
    pub fn check_marks(&self, all: Vec<Arc<Marks>>) -> BoxStream<'static, (Id, Result<u64>)> {
        let sized = all.into_iter().map(|marks| (marks.clone(), marks.size)).collect();
        let check = async |files: Self, marks: Arc<Marks>| {
            files.decode_marks(&marks).await.map(|_| marks.size)
        };
        self.each(sized, check).map(|(marks, hashed)| (marks.id, hashed)).boxed()
    }

    /// Stores a file for each segment, and tells `started` of every path that may then exist.
    pub async fn write_marks(
        &self,
        all: Vec<(Id, Positions)>,
        started: &mut Vec<String>,
    ) -> Result<Vec<Arc<Marks>>> {
        let (mut records, mut files) = (Vec::new(), Vec::new());
        for (segment, mut hidden) in all {
            hidden.optimize();
            let mut bytes = Vec::with_capacity(hidden.serialized_size());
            hidden.serialize_into(&mut bytes)?;
            let (id, size, rows) = (Id(rand::random()), bytes.len() as u64, hidden.len());
            let marks = Arc::new(Marks { segment, id, size, rows, sha256: Digest::of(&bytes) });
            self.marks.insert(marks.sha256, hidden.into(), bytes.len());
            started.push(marks.path());
            files.push((marks.path(), bytes));
            records.push(marks);
        }
        let put = |(path, bytes): (String, _)| async move { self.store.put(&path, bytes).await };
        // All run to their end, or a file might appear after it was cleared away.
        let puts = futures::stream::iter(files).map(put).buffer_unordered(CONCURRENT_REQUESTS);
        puts.collect::<Vec<_>>().await.into_iter().collect::<Result<()>>().map(|()| records)
    }

    /// Copies them, checked, to the same paths in another store, or gives the first that failed.
    pub async fn copy_marks(&self, all: Vec<Arc<Marks>>, to: &Store) -> Result<(), (Id, Error)> {
        let copy = |marks: Arc<Marks>| async move {
            let copied =
                async { to.put(&marks.path(), self.read_marks(&marks).await?.into()).await };
            copied.await.map_err(|error| (marks.id, error))
        };
        let copies = futures::stream::iter(all).map(copy).buffer_unordered(CONCURRENT_REQUESTS);
        copies.collect::<Vec<_>>().boxed().await.into_iter().collect()
    }
}
