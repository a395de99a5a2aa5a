//! Segment files: writing them, and reading them so that every byte handed out
//! has been checked against the ledger.

mod cache;
mod dictionary;
mod encoder;
mod parallel;
mod reader;
mod sink;
mod whole;
mod writer;

use std::sync::Arc;

pub use parallel::cores;
pub use reader::SegmentReader;
pub use whole::Recheck;
pub use writer::{WriteOptions, batch_bytes};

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
}
