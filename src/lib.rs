//! An appendable Parquet table for Apache Arrow and DataFusion, whose every
//! change is a link in a hash-chained ledger.
//!
//! **A read of the past returns exactly what was on record then, or refuses and
//! names the cause.**
//!
//! - [`AppendableTable`] is the handle: it appends, corrects, compacts, verifies, and reads
//!   any [`Point`] as Arrow batches or as a DataFusion `TableProvider`.
//! - [`SqlSession`] runs SQL with `AS OF` in a `SessionContext` of your own.
//! - [`protect`] keeps that context's own queries from DataFusion's wrong answers.
//! - [`TableDirectory`], [`VersionedNames`] and [`Rewritten`] fit tables into your catalog, or
//!   under your own SQL front end.
//! - [`Anchor`], [`SigningKey`], [`Proof`] and [`Receipt`] give evidence that others can check.
//!   [`SqlSession::bundle`] puts all of it for one query in a folder, with a [`Report`].
//! - With the features `delta` and `iceberg`, `AppendableTable::import_from` copies such a table with its
//!   history, and `AppendableTable::mirror` lets Iceberg's readers read ours.
//! - With the feature `cluster`, `SqlSession::with_cluster` runs queries on Ballista.
//! - [`Error`] has a [kind](ErrorKind) that survives the trip through DataFusion.
//!
//! Everything that is `async` needs a Tokio runtime with its timer enabled.
//!
//! Warnings, and notes on how files were read, go to `tracing`. So do these, at `DEBUG`:
//!
//! | target | fields |
//! | --- | --- |
//! | `ledgerlake::open` | `table`, `head`, `verify` |
//! | `ledgerlake::scan` | `table`, `as_of_event`, `snapshot_id`, `segments_total`, `segments_skipped` |
//! | `ledgerlake::commit` | `table`, `event`, `operation`, `added_records`, `deleted_records`, `updated_records` |
//! | `ledgerlake::progress` | `task`, `done` and `total` in bytes, `ended` |
//!
//! The tasks are `survey` and `append` for files, `import`, `copy`, `compact`, `erase`, `check` for the hashing at
//! [`Verify::Full`], and `verify` and `decode`.

#![forbid(unsafe_code)]
#![warn(missing_docs, missing_debug_implementations)]

mod audit;
#[cfg(feature = "cluster")]
mod cluster;
mod constraints;
mod context;
mod engine;
mod error;
mod evidence;
mod execution;
#[cfg(test)]
mod fault_tests;
#[cfg(feature = "import")]
mod import;
mod log;
#[cfg(any(feature = "delta", feature = "iceberg"))]
mod migration;
mod mirror;
mod ops;
#[doc(hidden)]
pub mod output;
mod properties;
mod provider;
mod read;
mod row_bytes;
mod runtime;
mod scan;
mod segment;
mod sql;
mod store;
mod table;
mod transaction;

#[cfg(feature = "cluster")]
pub use datafusion_proto;
pub use {arrow, chrono, datafusion, futures, object_store};

pub use audit::{
    Copied, DeepCheck, ErasureCheck, ExportCheck, ExportOptions, Exported, RecordedLoss, Report,
    ReportOptions, Salvaged, Verified,
};
#[cfg(feature = "cluster")]
pub use cluster::{Cluster, ClusterLogicalCodec, ClusterPhysicalCodec};
pub use error::{Damage, Error, ErrorKind, Mismatch, ReclaimInfo, Result, Spoiled, Subject};
pub use evidence::{
    Anchor, AnchorOptions, Attestation, Proof, ProofCheck, PublicKey, SigningKey, TsaCertificate,
    WitnessKey,
};
/// For the program and the Python package. No part of the API.
#[doc(hidden)]
pub use execution::fit_threads;
pub use execution::{memory_limited, protect};
#[cfg(feature = "import")]
pub use import::{DateOrder, DecimalMark, FileFormat, ImportOptions, Preview};
///
/// ```
/// let hash: ledgerlake::Digest = "9F".repeat(32).parse()?;
/// assert_eq!(format!("{hash:.8}"), "9f9f9f9f");
/// assert_eq!(hash.as_bytes(), &[0x9f; 32]);
/// # Ok::<(), ledgerlake::Error>(())
/// ```
pub use ledgerlake_core::digest::Digest;
pub use ledgerlake_core::event::{InputInfo, Operation, RowCounts};
pub use ledgerlake_core::schema::{ColumnPath, SchemaChange};
pub use log::{
    Cursor, EventInfo, NameInfo, Point, PointInfo, Repeat, SegmentInfo, SnapshotInfo, SourceInfo,
    Verify,
};
#[cfg(any(feature = "delta", feature = "iceberg"))]
pub use migration::{Imported, SourceOptions};
#[cfg(feature = "iceberg")]
pub use mirror::Mirrored;
pub use ops::compact::{CompactOptions, Compacted};
pub use ops::edit::MaxDeletes;
pub use ops::erase::{EraseOptions, Erased};
pub use ops::expire::{ExpireOptions, Expired};
pub use ops::upsert::UpsertOptions;
pub use ops::{Reclaimed, Rows};
pub use output::escape_formula;
/// For the program, which is a crate of its own. No part of the API.
#[doc(hidden)]
pub use properties::column_list;
pub use provider::{ScanOptions, ScanStream, TableDirectory, TableFactory, VersionedNames};
pub use read::{ChangeStream, DiffStream, Filter, ScanStats};
pub use sql::{
    BundleCheck, BundleOptions, BundleTrust, NamedPoint, Query, Receipt, ReceiptFile,
    ReceiptParameter, ReceiptPoint, ReceiptTable, Recording, Rewritten, SqlSession,
};
pub use store::Location;
pub use table::{AppendableTable, TableBuilder, Transaction};
