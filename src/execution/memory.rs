//! Settings under which DataFusion spills instead of failing.

use std::fmt;
use std::sync::Arc;

use datafusion::error::Result as EngineResult;
use datafusion::execution::memory_pool::{
    FairSpillPool, GreedyMemoryPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::prelude::SessionConfig;

use crate::error::Result;

/// With less of the limit than this each, more partitions only spill more.
const PARTITION_BYTES: usize = 64 << 20;
/// A merge would otherwise take all the memory for its files, and leave none for the next.
const MERGED_FILES: usize = 8;

/// Settings and resources for a `SessionContext` whose work holds about so many bytes at most.
/// Sorts, groups, joins and edits spill to the temporary folder.
///
/// ```
/// use ledgerlake::datafusion::prelude::{SessionConfig, SessionContext};
///
/// let (config, runtime) = ledgerlake::memory_limited(SessionConfig::new(), 256 << 20)?;
/// let session = ledgerlake::SqlSession::new(SessionContext::new_with_config_rt(config, runtime));
/// # Ok::<_, ledgerlake::Error>(())
/// ```
pub fn memory_limited(
    config: SessionConfig,
    bytes: u64,
) -> Result<(SessionConfig, Arc<RuntimeEnv>)> {
    let bytes = usize::try_from(bytes).unwrap_or(usize::MAX);
    let pool =
        TwoPools { spilling: FairSpillPool::new(bytes / 2), others: GreedyMemoryPool::new(bytes) };
    let runtime = RuntimeEnvBuilder::new()
        .with_memory_pool(Arc::new(pool))
        .with_max_spill_merge_fan_in(MERGED_FILES)
        .with_max_temp_directory_size(u64::MAX);
    Ok((tuned(config, bytes), runtime.build_arc()?))
}

pub(super) fn tuned(config: SessionConfig, bytes: usize) -> SessionConfig {
    // A hash join can't spill, and with one partition there is no other.
    let partitions = config.target_partitions().min(bytes / PARTITION_BYTES).max(2);
    config
        .set_bool("datafusion.optimizer.prefer_hash_join", false)
        .with_target_partitions(partitions)
        .with_batch_size((bytes / partitions / (32 << 10)).clamp(128, 8 << 10))
        // Each piece of a batch that is sorted in one go would count all its string views.
        .with_sort_in_place_threshold_bytes(0)
        .with_sort_spill_reservation_bytes(bytes / partitions / 16)
}

/// A sort needs memory that it can't spill in order to spill. In one pool, the sort of
/// another partition may have taken the last of it. A merge also counts rows that a sort
/// still counts, which is why the two pools add up to more than the limit.
#[derive(Debug)]
struct TwoPools {
    spilling: FairSpillPool,
    others: GreedyMemoryPool,
}

impl TwoPools {
    fn of(&self, consumer: &MemoryConsumer) -> &dyn MemoryPool {
        if consumer.can_spill() { &self.spilling } else { &self.others }
    }
}

impl fmt::Display for TwoPools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} and {}", self.spilling, self.others)
    }
}

impl MemoryPool for TwoPools {
    fn name(&self) -> &str {
        "two pools"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.of(consumer).register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.of(consumer).unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.of(reservation.consumer()).grow(reservation, additional);
    }

    fn shrink(&self, reservation: &MemoryReservation, shrink: usize) {
        self.of(reservation.consumer()).shrink(reservation, shrink);
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> EngineResult<()> {
        self.of(reservation.consumer()).try_grow(reservation, additional)
    }

    fn reserved(&self) -> usize {
        self.spilling.reserved() + self.others.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.others.memory_limit()
    }
}
