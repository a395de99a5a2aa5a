//! Work for DataFusion that is part of no user's query: joins, sorts, and rows that are put aside.

mod allowance;
mod executor;
mod memory;
mod sort;
mod spool;
mod threads;
mod views;

pub use executor::{Executor, engine, protect, spilling};
pub use memory::memory_limited;
pub use sort::SORT_MEMORY_BYTES;
pub use spool::{Spool, SpoolWriter, SpooledRows};
pub use threads::fit_threads;
