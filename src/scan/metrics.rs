//! Counts what the scans of one point do.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use ledgerlake_core::digest::Id;

#[derive(Debug, Default)]
pub struct ScanMetrics {
    opened: Mutex<HashSet<Id>>,
    bytes_verified: AtomicU64,
}

impl ScanMetrics {
    pub fn note_opened(&self, segment: Id) {
        self.opened.lock().unwrap_or_else(PoisonError::into_inner).insert(segment);
    }

    pub fn note_verified(&self, bytes: u64) {
        self.bytes_verified.fetch_add(bytes, Ordering::Relaxed);
    }

    pub fn segments_opened(&self) -> u64 {
        self.opened.lock().unwrap_or_else(PoisonError::into_inner).len() as u64
    }

    pub fn bytes_verified(&self) -> u64 {
        self.bytes_verified.load(Ordering::Relaxed)
    }
}
