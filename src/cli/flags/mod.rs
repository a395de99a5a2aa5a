//! The flags and units that several commands share.

pub mod common;
pub mod storage;
pub mod trust;
pub mod units;
