//! The pieces of a checkpoint, which holds a table's state so that readers needn't replay its past.
//!
//! A checkpoint is a copy-on-write tree of objects. An event has the digest of its root, and the
//! root has those of the [`Part`]s below it. A part that hasn't changed is shared with the
//! checkpoint before.

mod index;
mod live_segment;
mod manifest;
mod part;
mod timeline;

pub use index::{Index, IndexValue};
pub use live_segment::LiveSegment;
pub use manifest::{Manifest, SegmentList};
pub use part::{
    CHECKPOINTS, Content, Load, Objects, Part, Unloaded, digest_at, root_at, root_path,
};
pub use timeline::{Found, Timeline};

pub use crate::event::{INTERVAL, window_start};
