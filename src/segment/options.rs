//! How a write's segments are to be made.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::execution::memory_pool::MemoryPool;
use ledgerlake_core::history::LiveSegment;
use ledgerlake_core::schema::{ColumnId, TableSchema};

use super::bloom::BloomUse;
use super::marks::Positions;

#[derive(Clone)]
pub struct WriteOptions {
    pub schema: Arc<TableSchema>,
    /// The columns that get bounds.
    pub bounded: HashSet<ColumnId>,
    /// The top-level columns whose cells are hashed.
    pub personal: HashSet<ColumnId>,
    /// The top-level columns that get Bloom filters.
    pub bloom: HashMap<ColumnId, BloomUse>,
    /// The columns that mustn't be personal, whatever the table's properties say.
    pub ordinary: HashSet<ColumnId>,
    /// Whether only personal columns may be erased.
    pub is_guarded: bool,
    pub target_bytes: u64,
    /// For the one segment that copies another format's file, the rows of that which it lacks.
    pub omitted: Arc<Positions>,
    /// Whether the rows come from other segments.
    pub is_rewrite: bool,
    /// Whether there is no table yet, so that the segments must be marked.
    pub is_first: bool,
    pub pool: Option<Arc<dyn MemoryPool>>,
}

impl WriteOptions {
    /// For rows that come from these segments. On a guarded table, that makes no cell erasable.
    pub fn replacing(&self, old: &[LiveSegment]) -> Self {
        let ordinary =
            old.iter().filter(|_| self.is_guarded).flat_map(LiveSegment::ordinary_columns);
        Self { ordinary: ordinary.collect(), ..self.clone() }
    }
}
