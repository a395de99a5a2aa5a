//! Checking everything that is on record, copying what is sound, and handing a point to an auditor.

mod backup;
mod chain;
mod constraints;
mod copies;
mod decoded;
mod deep;
mod erasures;
mod export;
mod exported;
mod recover;
mod repair;
mod report;
mod salvage;
mod segments;
mod staging;
mod verify;

pub use backup::{Copied, copy};
pub use chain::RecordedLoss;
pub use deep::DeepCheck;
pub use erasures::ErasureCheck;
pub use export::{ExportOptions, Exported, export, write_export};
pub use exported::{EXPORTED, ExportCheck, REPORT};
pub use report::{Chapter, Report, ReportOptions, bundle_page, report};
pub use salvage::{Salvaged, salvage};
pub use staging::{SUMS, Unfinished, check_sums, read_part};
pub use verify::{Depth, Verified, verify, verify_open};
