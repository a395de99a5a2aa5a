//! The handle. Its methods only forward to the modules that do the work.

mod batches;
mod builder;
pub mod column_list;
mod evidence;
mod handle;
mod history;
mod writes;

pub use builder::TableBuilder;
pub use handle::AppendableTable;
