//! The segment files of one table, with their caches.

use std::sync::Arc;

use futures::stream::BoxStream;

use super::{cache, layout};
use crate::error::Result;
use crate::store::Store;

/// The segment files of one table, and what has been learnt about them.
#[derive(Clone, Debug)]
pub struct Files {
    pub(super) store: Store,
    pub(super) tails: Arc<cache::TailCache>,
    pub(super) marks: Arc<cache::MarksCache>,
    pub(super) proofs: Arc<cache::ProofCache>,
    pub(super) hashed: Arc<cache::Hashed>,
    pub(super) layout: Arc<layout::LastLayout>,
}

impl Files {
    pub fn new(store: Store) -> Self {
        Self {
            store,
            tails: Arc::default(),
            marks: Arc::default(),
            proofs: Arc::default(),
            hashed: Arc::default(),
            layout: Arc::default(),
        }
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Does `job` for each item, many at a time. See [`Store::each`].
    pub(super) fn each<
        I: Clone + Send + 'static,
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    >(
        &self,
        items: Vec<(I, u64)>,
        job: impl Fn(Self, I) -> F + Send + Sync + 'static,
    ) -> BoxStream<'static, (I, Result<T>)> {
        let files = self.clone();
        self.store
            .each(items.into_iter(), move |store, item| job(Self { store, ..files.clone() }, item))
    }
}
