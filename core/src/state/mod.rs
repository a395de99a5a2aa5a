//! What holds just after one event, and the rules that the next must keep.

mod combinations;
mod guards;
mod rules;
mod spans;
mod table_state;
#[cfg(test)]
mod tests;
mod tree;

pub use guards::before;
pub use table_state::TableState;
pub use tree::{Node, SnapshotIndex, SnapshotTree};
