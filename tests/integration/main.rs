//! All integration tests, as one program: each further one would link DataFusion again.

mod support;

mod append;
mod audit;
#[cfg(feature = "cli")]
mod cli;
#[cfg(all(feature = "s3", feature = "gcs", feature = "azure"))]
mod cloud;
mod commits;
mod compaction;
mod conflicts;
#[cfg(feature = "cli")]
mod crowd;
mod evolution;
mod expiry;
mod fitness;
mod format;
mod histories;
mod idempotency;
#[cfg(feature = "import")]
mod import;
mod isolation;
mod limits;
mod names;
mod packs;
#[cfg(feature = "cli")]
mod program;
mod provider;
mod pruning;
mod pushdown;
mod queries;
mod races;
mod requests;
mod salvage;
mod sql;
mod tamper;
mod time;
mod types;
