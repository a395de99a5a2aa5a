//! All integration tests, as one program: each further one would link DataFusion again.

mod support;

mod append;
#[cfg(feature = "cli")]
mod cli;
mod commits;
mod compaction;
mod format;
mod histories;
#[cfg(feature = "import")]
mod import;
mod provider;
mod pruning;
mod pushdown;
mod sql;
mod tamper;
mod types;
