//! Checking everything that is on record, saving what is sound, and handing a point to an auditor.

mod chain;
mod constraints;
mod copies;
mod decoded;
mod deep;
mod erasures;
mod export;
mod recover;
mod repair;
mod salvage;
mod segments;
mod verify;

pub use deep::DeepCheck;
pub use erasures::ErasureCheck;
pub use export::{ExportOptions, Exported, export};
pub use salvage::{Salvaged, salvage};
pub use verify::{Depth, Verified, verify, verify_open};
