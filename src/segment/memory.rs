//! A writer's share of the embedder's memory pool.
//!
//! A writer that is refused doesn't fail. It encodes what it has gathered, or ends its row group.

use std::sync::Arc;

use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};

/// A full pool shouldn't leave files of tiny row groups for good, so this much is held anyway.
const ALWAYS_HELD_BYTES: usize = 2 << 20;

/// It is given back when it is dropped.
pub struct Reservation(Option<MemoryReservation>);

impl Reservation {
    pub fn of(pool: Option<&Arc<dyn MemoryPool>>) -> Self {
        Self(pool.map(|pool| {
            MemoryConsumer::new("ledgerlake writer").with_can_spill(true).register(pool)
        }))
    }

    /// An empty share for the same writer.
    pub fn another(&self) -> Self {
        Self(self.0.as_ref().map(MemoryReservation::new_empty))
    }

    /// Asks for this much in all.
    pub fn may_hold(&self, bytes: usize) -> bool {
        self.0.as_ref().is_none_or(|held| held.try_resize(bytes).is_ok())
            || bytes < ALWAYS_HELD_BYTES
    }

    pub fn free(&self) {
        self.0.as_ref().map(MemoryReservation::free);
    }
}
