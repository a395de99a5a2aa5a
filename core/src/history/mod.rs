//! Runs of events with the state after them, for questions about the past.
//!
//! A [`Window`] starts at a checkpoint, and answers for its own events. A [`History`] starts at
//! event 0, and also answers what takes all of them, such as which files can expire.

mod changes;
mod edits;
mod part;
mod reclaimed;
mod ref_log;
mod signers;
mod spoiled;
mod undone;
mod whole;
mod window;

pub use changes::Change;
pub use edits::SegmentEdit;
pub use part::{Part, Source};
pub use ref_log::{RefLog, no_such_name};
pub use undone::taken_back;
pub use whole::History;
pub use window::Window;

pub use crate::checkpoint::LiveSegment;
pub use crate::state::Snapshot;
