//! The operations. Each fills in a transaction and commits it.

pub mod alter;
pub mod append;
pub mod compact;
mod convert;
pub mod create;
pub mod delete;
mod edit;
pub mod expire;
mod orphans;
mod overwrite;
pub mod properties;
mod reclaim;
pub mod refs;
pub mod revert;
mod rows;
mod rows_digest;
pub mod settings;
mod sort;
mod strictness;

pub use edit::{Target, edit};
pub use reclaim::{MAX_FILES_RECLAIMED, Reclaimed};
#[cfg(feature = "import")]
pub use rows::InputList;
pub use rows::{Replaced, Rows};
