//! Segment files: writing them, and reading them so that every byte handed out
//! has been checked against the ledger.

mod blanking;
mod bloom;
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
mod options;
mod proof;
mod reader;
mod rolling;
mod sink;
mod stand_ins;
mod tail;
mod unnamed;
mod writer;

pub use bloom::{BloomCheck, BloomUse};
pub use description::{column_index, has_sorted_pages, leaf_with_id};
pub use encoder::ROW_GROUP_ROWS;
pub use encodings::can_skip_rows;
pub use files::Files;
pub use full_hash::Recheck;
pub use leaf::leaves_of;
pub use marks::{Positions, positions_in, runs_of};
pub use options::WriteOptions;
pub use reader::SegmentReader;
pub use rolling::batch_bytes;
pub use writer::{LastUpload, Written};

#[cfg(feature = "cluster")]
pub use reader::MISSING;
