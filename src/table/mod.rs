//! The handle. Its methods only forward to the modules that do the work.

mod batches;
mod builder;
mod evidence;
mod handle;
mod history;
mod transaction;
mod writes;

pub use builder::TableBuilder;
pub use handle::AppendableTable;
pub use transaction::Transaction;
