//! Segment files: writing them, and reading them so that every byte handed out
//! has been checked against the ledger.

mod cache;
mod dictionary;
mod encoder;
mod reader;
mod series;
mod sink;
mod whole;
mod writer;

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::BoxStream;

pub use reader::SegmentReader;
pub use series::{WriteOptions, batch_bytes};
pub use whole::Recheck;

use crate::error::Result;
use crate::ledger::{Id, Segment};
use crate::store::Store;

/// The segment files of one table, and what has been learnt about them.
#[derive(Clone, Debug)]
pub struct Files {
    store: Store,
    tails: Arc<cache::TailCache>,
    hashed: Arc<whole::Hashed>,
}

impl Files {
    pub fn new(store: Store) -> Self {
        Self { store, tails: Arc::default(), hashed: Arc::default() }
    }

    /// Does `job` for each segment, many at a time. See [`Store::each`].
    fn each<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        records: Vec<Arc<Segment>>,
        bytes: fn(&Segment) -> u64,
        job: impl Fn(Self, Arc<Segment>) -> F + Send + Sync + 'static,
    ) -> BoxStream<'static, (Id, Result<T>)> {
        let (tails, hashed) = (self.tails.clone(), self.hashed.clone());
        let sized = records.into_iter().map(move |record| (record.clone(), bytes(&record)));
        let outcomes = self.store.each(sized, move |store, record| {
            job(Self { store, tails: tails.clone(), hashed: hashed.clone() }, record)
        });
        outcomes.map(|(record, outcome)| (record.id, outcome)).boxed()
    }
}
