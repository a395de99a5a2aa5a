//! What holds just after one event, and the rules that the next must keep.

mod checkpoints;
mod combinations;
mod erasure_rules;
mod guards;
mod lineage;
mod losses;
mod next_event;
mod refs;
mod rules;
mod snapshot;
mod spans;
mod table_state;
#[cfg(test)]
mod tests;
mod tree;

pub use checkpoints::{Restoring, StoredSnapshot};
pub use guards::before;
pub use lineage::Lineage;
pub use refs::Tag;
pub use snapshot::{Snapshot, SnapshotNode};
pub use table_state::{Checkpoint, TableState};
pub use tree::SnapshotTree;
