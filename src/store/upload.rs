//! Streams one object into the store.

use std::sync::Arc;

use bytes::Bytes;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutPayload, WriteMultipart};

use crate::error::Result;

/// Objects up to this size go in one request, and larger ones in parts of it.
const PART_BYTES: usize = 8 << 20;
const PARTS_IN_FLIGHT: usize = 4;

/// An object being written. It is whole and durable after [`Upload::finish`].
pub struct Upload {
    objects: Arc<dyn ObjectStore>,
    path: Path,
    held: Vec<Bytes>,
    held_bytes: usize,
    parts: Option<WriteMultipart>,
}

impl Upload {
    pub(super) fn new(objects: Arc<dyn ObjectStore>, path: Path) -> Self {
        Self { objects, path, held: Vec::new(), held_bytes: 0, parts: None }
    }

    pub async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.held_bytes += bytes.len();
        self.held.push(bytes);
        if self.parts.is_none() && self.held_bytes > PART_BYTES {
            let upload = self.objects.put_multipart(&self.path).await?;
            self.parts = Some(WriteMultipart::new_with_chunk_size(upload, PART_BYTES));
        }
        let Some(parts) = &mut self.parts else {
            return Ok(());
        };
        for mut bytes in self.held.drain(..) {
            while !bytes.is_empty() {
                parts.wait_for_capacity(PARTS_IN_FLIGHT).await?;
                parts.put(bytes.split_to(bytes.len().min(PART_BYTES)));
            }
        }
        Ok(())
    }

    pub async fn finish(self) -> Result<()> {
        match self.parts {
            Some(parts) => parts.finish().await?,
            None => self.objects.put(&self.path, PutPayload::from_iter(self.held)).await?,
        };
        Ok(())
    }

    /// Gives up the parts sent so far. A failure only leaves litter, so it is logged.
    pub async fn abort(self) {
        if let Some(parts) = self.parts
            && let Err(error) = parts.abort().await
        {
            tracing::warn!(path = %self.path, %error, "couldn't abort an upload");
        }
    }
}
