//! Counts what the scans of one point do.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use ledgerlake_core::digest::Id;

use crate::segment::Positions;

#[derive(Debug, Default)]
pub struct ScanMetrics {
    opened: Mutex<HashSet<Id>>,
    bytes_verified: AtomicU64,
    /// The rows that were read without what is erased of them, or not at all.
    erased: Mutex<HashMap<Id, Positions>>,
}

impl ScanMetrics {
    pub fn note_opened(&self, segment: Id) {
        self.opened.lock().unwrap_or_else(PoisonError::into_inner).insert(segment);
    }

    pub fn note_verified(&self, bytes: u64) {
        self.bytes_verified.fetch_add(bytes, Ordering::Relaxed);
    }

    pub fn note_erased(&self, segment: Id, rows: Positions) {
        *self.erased.lock().unwrap_or_else(PoisonError::into_inner).entry(segment).or_default() |=
            rows;
    }

    pub fn rows_erased(&self) -> u64 {
        self.erased
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .values()
            .map(Positions::len)
            .sum()
    }

    pub fn segments_opened(&self) -> u64 {
        self.opened.lock().unwrap_or_else(PoisonError::into_inner).len() as u64
    }

    pub fn bytes_verified(&self) -> u64 {
        self.bytes_verified.load(Ordering::Relaxed)
    }
}
