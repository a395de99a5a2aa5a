//! `--memory-limit`: settings under which DataFusion spills instead of failing.

use std::fmt;
use std::sync::Arc;

use ledgerlake::datafusion::error::Result;
use ledgerlake::datafusion::execution::memory_pool::{
    FairSpillPool, GreedyMemoryPool, MemoryConsumer, MemoryPool, MemoryReservation,
};
use ledgerlake::datafusion::execution::runtime_env::RuntimeEnvBuilder;
use ledgerlake::datafusion::prelude::SessionConfig;

/// With less of the limit than this each, more partitions only spill more.
const PARTITION_BYTES: usize = 64 << 20;
/// A merge would otherwise take all the memory for its files, and leave none for the next.
const MERGED_FILES: usize = 8;

pub fn limit(
    config: SessionConfig,
    runtime: RuntimeEnvBuilder,
    bytes: usize,
) -> (SessionConfig, RuntimeEnvBuilder) {
    // A hash join can't spill, and with one partition there is no other.
    let partitions = config.target_partitions().min(bytes / PARTITION_BYTES).max(2);
    let config = config
        .set_bool("datafusion.optimizer.prefer_hash_join", false)
        .with_target_partitions(partitions)
        .with_batch_size((bytes / partitions / (32 << 10)).clamp(128, 8 << 10))
        .with_sort_spill_reservation_bytes(bytes / partitions / 16);
    let pool =
        TwoPools { spilling: FairSpillPool::new(bytes / 2), others: GreedyMemoryPool::new(bytes) };
    let runtime = runtime
        .with_memory_pool(Arc::new(pool))
        .with_max_spill_merge_fan_in(MERGED_FILES)
        .with_max_temp_directory_size(u64::MAX);
    (config, runtime)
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

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        self.of(reservation.consumer()).try_grow(reservation, additional)
    }

    fn reserved(&self) -> usize {
        self.spilling.reserved() + self.others.reserved()
    }
}
