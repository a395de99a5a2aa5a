//! One folder with all the evidence for one query: its result, its receipt, and an export of each point
//! that it read. The query runs again on those exports, so checking it needs none of the tables.

mod check;
mod layout;
mod write;

pub use check::{BundleCheck, BundleTrust};
pub use write::BundleOptions;
