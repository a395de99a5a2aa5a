//! The operations. Each fills in a transaction and commits it.

pub mod alter;
pub mod append;
pub mod commit_staged;
pub mod compact;
mod compaction_plan;
mod convert;
pub mod create;
pub mod delete;
mod dry_run;
pub mod edit;
pub mod erase;
pub mod expire;
mod extract;
mod full_disk;
mod orphans;
mod overwrite;
pub mod properties;
pub mod reclaim;
pub mod record_loss;
pub mod refs;
pub mod revert;
mod rows;
mod rows_digest;
pub mod settings;
mod strictness;
mod trail;
pub mod upsert;

pub use reclaim::{MAX_FILES_RECLAIMED, Reclaimed};
pub use rows::{InputList, Replaced, Rows};
#[cfg(feature = "import")]
pub use strictness::lacking_field;
