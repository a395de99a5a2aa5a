//! All integration tests, as one program: each further one would link DataFusion again.

mod support;

mod append;
#[cfg(feature = "cli")]
mod cli;
mod commits;
mod compaction;
mod conflicts;
mod evolution;
mod expiry;
mod format;
mod histories;
#[cfg(feature = "import")]
mod import;
mod isolation;
mod names;
mod packs;
mod provider;
mod pruning;
mod pushdown;
mod queries;
mod requests;
mod sql;
mod tamper;
mod time;
mod types;
