//! Segment files: writing them, and reading them so that every byte handed out
//! has been checked against the ledger.

mod cache;
mod dictionary;
mod encoder;
mod encodings;
mod layout;
mod leaf;
mod marks;
mod memory;
mod pairs;
mod reader;
mod series;
mod sink;
mod whole;
mod writer;

use std::sync::Arc;

use futures::stream::BoxStream;

pub use leaf::leaves_of;
#[cfg(feature = "cluster")]
pub use reader::MISSING;
pub use reader::SegmentReader;
pub use series::{WriteOptions, batch_bytes};
pub use whole::Recheck;
pub use writer::{LastUpload, Written};

use crate::error::Result;
use crate::store::Store;

/// The segment files of one table, and what has been learnt about them.
#[derive(Clone, Debug)]
pub struct Files {
    store: Store,
    tails: Arc<cache::TailCache>,
    hashed: Arc<whole::Hashed>,
    layout: Arc<layout::LastLayout>,
}

impl Files {
    pub fn new(store: Store) -> Self {
        Self { store, tails: Arc::default(), hashed: Arc::default(), layout: Arc::default() }
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Does `job` for each item, many at a time. See [`Store::each`].
    fn each<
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
