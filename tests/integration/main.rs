//! All integration tests, as one program: each further one would link DataFusion again.

#[cfg(all(feature = "s3", feature = "gcs", feature = "azure"))]
mod stores;
mod support;

mod anchors;
mod append;
mod audit;
mod backup;
mod bounds_copies;
mod bundle;
mod catalogs;
mod changes;
mod checkpoints;
#[cfg(feature = "cli")]
mod cli;
#[cfg(all(feature = "s3", feature = "gcs", feature = "azure"))]
mod cloud;
#[cfg(all(feature = "cli", feature = "cluster"))]
mod cluster;
mod clustering;
mod commits;
mod compaction;
mod conflicts;
#[cfg(feature = "cli")]
mod conversions;
mod corrections;
#[cfg(feature = "cli")]
mod create_table;
#[cfg(feature = "cli")]
mod crowd;
#[cfg(feature = "cli")]
mod daily;
mod edits;
mod embedding;
mod encodings;
mod erasure;
#[cfg(feature = "cli")]
mod evidence;
mod evolution;
#[cfg(all(feature = "cli", target_os = "linux"))]
mod exit_codes;
mod expiry;
mod export;
mod faults;
mod fine_times;
mod first_values;
mod format;
#[cfg(feature = "cli")]
mod golden;
mod guards;
mod histories;
mod idempotency;
#[cfg(feature = "import")]
mod import;
mod isolation;
mod keyed_histories;
mod keys;
mod large_rows;
mod last_copy;
mod layers;
mod limits;
mod live_edits;
mod lookups;
mod marks;
mod names;
#[cfg(feature = "cli")]
mod output;
mod overtaken;
mod packs;
mod preflight;
#[cfg(feature = "cli")]
mod privacy;
mod program;
mod properties;
mod provider;
mod pruning;
mod pushdown;
mod queries;
mod races;
mod receipts;
mod refusals;
mod report;
mod requests;
mod revert;
mod rewrite;
mod salvage;
mod signing;
#[cfg(feature = "cli")]
mod snapshots;
mod sql;
mod tamper;
mod time;
mod types;
