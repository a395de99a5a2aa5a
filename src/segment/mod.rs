//! Segment files: writing them, and reading them so that every byte handed out
//! has been checked against the ledger.

mod blanking;
mod cache;
mod commitments;
mod creation_marks;
mod decoder;
mod description;
mod dictionary;
mod encoder;
mod encodings;
mod files;
mod footer;
mod full_hash;
mod layout;
mod leaf;
mod marks;
mod memory;
mod proof;
mod reader;
mod rolling;
mod sink;
mod stand_ins;
mod tail;
mod unnamed;
mod writer;

pub use files::Files;
pub use full_hash::Recheck;
pub use leaf::leaves_of;
pub use marks::{Positions, positions_in, runs_of};
pub use reader::SegmentReader;
pub use rolling::{WriteOptions, batch_bytes};
pub use writer::{LastUpload, Written};

#[cfg(feature = "cluster")]
pub use reader::MISSING;
