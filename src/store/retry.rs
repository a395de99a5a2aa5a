//! What the cloud clients don't retry.
//!
//! After a broken connection they send again only what HTTP calls idempotent, which a
//! delete and a conditional put are not. MinIO breaks one after each put that it refuses.

use crate::error::{ErrorKind, store_kind, was_retried};

const SENDS: usize = 4;

/// For a request that does no harm if it takes effect twice.
pub async fn persist<T, F: Future<Output = object_store::Result<T>>>(
    request: impl Fn() -> F,
) -> object_store::Result<T> {
    for _ in 1..SENDS {
        match request().await {
            Err(error) if store_kind(&error) == ErrorKind::Unavailable && !was_retried(&error) => {}
            answered => return answered,
        }
    }
    request().await
}
