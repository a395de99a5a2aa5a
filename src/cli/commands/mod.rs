//! The commands, other than `sql` and `cluster`.

pub mod append;
pub mod backup;
pub mod changes;
pub mod demo;
pub mod diff;
pub mod duckdb;
pub mod erase;
pub mod evidence;
pub mod history;
pub mod inspect;
#[cfg(any(feature = "delta", feature = "iceberg"))]
pub mod interop;
pub mod keys;
pub mod log;
pub mod report;
pub mod salvage;
pub mod verify;
pub mod write;
