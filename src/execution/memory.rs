//! Settings under which DataFusion spills instead of failing.

use std::fmt;
use std::sync::{Arc, LazyLock};

use datafusion::error::Result as EngineResult;
use datafusion::execution::memory_pool::{
    FairSpillPool, GreedyMemoryPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::prelude::SessionConfig;

use super::allowance::allowed_bytes;
use crate::error::Result;

/// With less of the limit than this each, more partitions only spill more.
const PARTITION_BYTES: usize = 64 << 20;
/// A merge would otherwise take all the memory for its files, and leave none for the next.
const MERGED_FILES: usize = 8;
/// Each sort sets this aside, however small it is.
const MAX_SPILL_RESERVATION_BYTES: usize = 32 << 20;

/// Its parts add up to twice its limit at worst, and not all memory is counted.
static DEFAULT_POOL: LazyLock<Arc<TwoPools>> =
    LazyLock::new(|| TwoPools::new(allowed_bytes() / 5 * 2, true).into());

/// Settings and resources for a `SessionContext` whose work holds about so many bytes at most.
/// Sorts, groups, joins and edits spill to the temporary folder.
///
/// With `None`, as in the program and in Python, all such sessions share 40% of what the machine or its
/// container allows. Joins then stay as quick as without a limit, and one that doesn't fit is refused.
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
    bytes: impl Into<Option<u64>>,
) -> Result<(SessionConfig, Arc<RuntimeEnv>)> {
    let pool = match bytes.into() {
        Some(bytes) => Arc::new(TwoPools::new(bytes, false)),
        None => DEFAULT_POOL.clone(),
    };
    let runtime = RuntimeEnvBuilder::new()
        .with_memory_pool(pool.clone())
        .with_max_spill_merge_fan_in(MERGED_FILES)
        .with_max_temp_directory_size(u64::MAX);
    Ok((tuned(config, &*pool), runtime.build_arc()?))
}

/// The settings under which work spills from this pool.
pub(super) fn tuned(config: SessionConfig, pool: &dyn MemoryPool) -> SessionConfig {
    let MemoryLimit::Finite(bytes) = pool.memory_limit() else {
        return config;
    };
    let partitions = config.target_partitions().min(bytes / PARTITION_BYTES).max(1);
    let config = match pool.downcast_ref::<TwoPools>() {
        Some(pool) if pool.unshared_bytes.is_some() => config.with_target_partitions(partitions),
        // A hash join can't spill, and with one partition there is no other.
        _ => config
            .set_bool("datafusion.optimizer.prefer_hash_join", false)
            .with_target_partitions(partitions.max(2)),
    };
    let share = bytes / config.target_partitions();
    config
        .with_batch_size((share / (32 << 10)).clamp(128, 8 << 10))
        // Each piece of a batch that is sorted in one go would count all its string views.
        .with_sort_in_place_threshold_bytes(0)
        .with_sort_spill_reservation_bytes((share / 16).min(MAX_SPILL_RESERVATION_BYTES))
}

/// A sort needs memory that it can't spill in order to spill. In one pool, the sort of
/// another partition may have taken the last of it. A merge also counts rows that a sort
/// still counts, which is why the two pools add up to more than the limit.
#[derive(Debug)]
struct TwoPools {
    spilling: FairSpillPool,
    others: GreedyMemoryPool,
    /// Only in the default pool. Up to so many, steps that can spill aren't held to their fair shares.
    unshared_bytes: Option<usize>,
}

impl TwoPools {
    fn new(bytes: u64, is_default: bool) -> Self {
        let bytes = usize::try_from(bytes).unwrap_or(usize::MAX);
        Self {
            spilling: FairSpillPool::new(bytes / 2),
            others: GreedyMemoryPool::new(bytes),
            unshared_bytes: is_default.then_some(bytes / 2),
        }
    }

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
        let pool = self.of(reservation.consumer());
        if self
            .unshared_bytes
            .is_some_and(|most| pool.reserved().saturating_add(additional) <= most)
        {
            pool.grow(reservation, additional);
            return Ok(());
        }
        pool.try_grow(reservation, additional)
    }

    fn reserved(&self) -> usize {
        self.spilling.reserved() + self.others.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.others.memory_limit()
    }
}
