//! Writing the file that stands in for a segment once cells are erased, and checking one whole.

use std::sync::Arc;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use ledgerlake_core::digest::{Digest, Hasher, Id};
use ledgerlake_core::event::{ErasedCells, Segment, StandIn};
use ledgerlake_core::history::LiveSegment;

use super::blanking::Blanking;
use super::commitments::ChunkDigests;
use super::files::Files;
use crate::error::{Error, Result};
use crate::store::Upload;

impl Files {
    /// Writes the file `id` among those of `to`, with `more` erased than `old` has, and checks it.
    /// After an error, part of that file may be left.
    pub async fn write_stand_in(
        &self,
        old: &LiveSegment,
        more: impl IntoIterator<Item = ErasedCells>,
        (to, id): (&Self, Id),
    ) -> Result<StandIn> {
        let earlier = old.stand_in.iter().flat_map(|it| it.erasures.clone());
        let mut after =
            StandIn { file: old.file().clone(), erasures: earlier.chain(more).collect() };
        let mut upload = to.store.upload(&Segment::path_of(id));
        match Box::pin(self.blank(old, &after, id, &mut upload)).await {
            Ok(file) => after.file = file.into(),
            Err(error) => {
                upload.abort().await;
                return Err(error);
            }
        }
        upload.finish().await?;
        let new = LiveSegment { stand_in: Some(after.clone().into()), ..old.clone() };
        // The old file is about to go. If its own commitments were false, this one couldn't be read.
        to.reader_of(&new).prove_all().await.map(|()| after)
    }

    async fn blank(
        &self,
        old: &LiveSegment,
        after: &StandIn,
        id: Id,
        upload: &mut Upload,
    ) -> Result<Segment> {
        let (mut reader, store) = (self.reader_of(old), &self.store);
        reader.load_bounds().await?;
        let (footer, mut opening) = (reader.metadata().await?, reader.opening().await?);
        let mut blanking = Blanking::new(old, footer.clone(), &opening, after)?;
        let (mut whole, mut digests) = (Hasher::default(), ChunkDigests::default());
        let has_seed = old.stand_in.is_none() && old.record.columns_sha256.is_some();
        let mut send = async |pieces: Vec<Bytes>| {
            let (mut hasher, hashed) = (std::mem::take(&mut whole), pieces.clone());
            let hash = store.block(move || {
                hashed.iter().for_each(|bytes| hasher.update(bytes));
                Ok(hasher)
            });
            let write = async {
                for bytes in pieces {
                    upload.write(bytes).await?;
                }
                Ok(())
            };
            let (hashed, written) = futures::join!(hash, write);
            whole = written.and(hashed)?;
            Ok::<_, Error>(())
        };
        for group in 0..footer.num_row_groups() {
            let chunks: Arc<[Bytes]> = reader.read_group(group).await?.into();
            let own = chunks.clone();
            let write =
                store.block(move || blanking.write_group(&own).map(|bytes| (blanking, bytes)));
            let hash = store.block(move || {
                Ok(Vec::from_iter(
                    chunks.iter().filter(|_| has_seed).map(|bytes| Digest::of(bytes)),
                ))
            });
            let ((next, pieces), hashed) = futures::try_join!(write, hash)?;
            blanking = next;
            digests.push(hashed);
            send(pieces).await?;
        }
        if has_seed {
            digests.fill_in(&mut opening, &footer);
        }
        let ended = store.block(move || blanking.finish(id, opening)).await?;
        send(ended.bytes).await?;
        Ok(Segment { sha256: whole.take(), ..ended.record })
    }

    /// Holds the stand-ins among these to their segments' commitments. Yields each one's file.
    pub fn prove_all(&self, segments: &[LiveSegment]) -> BoxStream<'static, (Id, Result<u64>)> {
        let erased = segments.iter().filter(|live| live.stand_in.is_some());
        let sized = erased.map(|live| (live.clone(), live.file().size)).collect();
        let prove = async |files: Self, live: LiveSegment| {
            let mut reader = files.reader_of(&live);
            reader.prove_all().await.map(|()| reader.take_bytes_hashed())
        };
        self.each(sized, prove).map(|(live, hashed)| (live.file().id, hashed)).boxed()
    }
}
