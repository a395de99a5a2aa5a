//! Streams one object into the store.

use bytes::Bytes;
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStoreExt, PutPayloadMut};
use tokio::task::JoinSet;

use super::Store;
use crate::error::Result;

/// Objects up to this size go in one request, and larger ones in parts of it.
/// Unit tests fail each part in turn.
const PART_BYTES: usize = if cfg!(test) { 2 << 10 } else { 8 << 20 };

/// The size of the part after `sent` others. A store takes 10,000 parts, which must hold the
/// largest segment, 1 TiB. They grow only late, since some stores want all to have one size.
fn part_bytes(sent: usize) -> usize {
    PART_BYTES << (sent.saturating_sub(4_500) / 500).min(8)
}

/// An object being written. It is whole and durable after [`Upload::finish`].
///
/// A store keeps, and bills for, the parts of an upload that is never finished. So one
/// that fails is aborted, and so is one that is dropped, which `WriteMultipart` wouldn't do.
pub struct Upload {
    store: Store,
    path: Path,
    held: PutPayloadMut,
    sent: usize,
    parts: Option<Parts>,
}

struct Parts {
    upload: Box<dyn MultipartUpload>,
    sending: JoinSet<object_store::Result<()>>,
}

impl Store {
    pub fn upload(&self, path: &str) -> Upload {
        let (store, path) = (self.clone(), path.into());
        Upload { store, path, held: PutPayloadMut::new(), sent: 0, parts: None }
    }
}

impl Upload {
    pub async fn write(&mut self, mut bytes: Bytes) -> Result<()> {
        while !bytes.is_empty() {
            if self.held.content_length() == part_bytes(self.sent) {
                self.send_held(self.store.tuning().parts_in_flight).await?;
            }
            let room = part_bytes(self.sent) - self.held.content_length();
            self.held.push(bytes.split_to(bytes.len().min(room)));
        }
        Ok(())
    }

    /// Sends a part, and waits until no more than `in_flight` are on their way.
    async fn send_held(&mut self, in_flight: usize) -> Result<&mut Parts> {
        let failure = |error| self.store.failure(error);
        let parts = match self.parts.take() {
            Some(parts) => parts,
            None => Parts {
                upload: self
                    .store
                    .backend
                    .objects()
                    .put_multipart(&self.path)
                    .await
                    .map_err(failure)?,
                sending: JoinSet::new(),
            },
        };
        let parts = self.parts.insert(parts);
        parts.sending.spawn(parts.upload.put_part(std::mem::take(&mut self.held).freeze()));
        self.sent += 1;
        while parts.sending.len() > in_flight
            && let Some(sent) = parts.sending.join_next().await
        {
            sent?.map_err(failure)?;
        }
        Ok(parts)
    }

    pub async fn finish(mut self) -> Result<()> {
        let finished = self.complete().await;
        if finished.is_ok() {
            self.parts = None;
        }
        self.abort().await;
        finished
    }

    async fn complete(&mut self) -> Result<()> {
        let stored = match self.parts {
            Some(_) => self.send_held(0).await?.upload.complete().await,
            None => {
                self.store
                    .backend
                    .objects()
                    .put(&self.path, std::mem::take(&mut self.held).freeze())
                    .await
            }
        };
        stored.map(drop).map_err(|error| self.store.failure(error))
    }

    /// Gives up the parts sent so far.
    pub async fn abort(mut self) {
        if let Some(parts) = self.parts.take() {
            parts.abort(self.store.clone(), self.path.clone()).await;
        }
    }
}

impl Parts {
    /// A failure only leaves litter, so it is logged.
    async fn abort(mut self, store: Store, path: Path) {
        self.sending.shutdown().await;
        if let Err(error) = store.found(self.upload.abort().await) {
            tracing::warn!("couldn't abort the upload of {path}: {error}");
        }
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let (Some(parts), Ok(runtime)) =
            (self.parts.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(parts.abort(self.store.clone(), self.path.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn ten_thousand_parts_hold_the_largest_segment() {
        // Outside unit tests, each part is 4,096 times as large.
        let real_bytes = |sent| part_bytes(sent) as u64 * ((8 << 20) / PART_BYTES as u64);
        assert!((0..10_000).map(real_bytes).sum::<u64>() >= 1 << 40);
        assert!(real_bytes(9_999) <= 4_000 << 20, "Azure's limit, which is below S3's");

        let store = crate::Location::memory().connect(None).await.unwrap();
        let block: Vec<u8> = (0..=250).collect();
        let bytes = Bytes::from(block.repeat(11_000 * PART_BYTES / block.len()));
        let mut upload = store.upload("large");
        upload.write(bytes.clone()).await.unwrap();
        assert!(upload.sent < 7_000);
        upload.finish().await.unwrap();
        assert!(store.get("large").await.unwrap().unwrap().bytes().await.unwrap() == bytes);
    }
}
