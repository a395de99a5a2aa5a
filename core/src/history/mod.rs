//! A run of events with the state after them, for questions about the past.
//!
//! There are two lists, and they differ. The state's tree holds every snapshot ever made.
//! A branch's log says which of them was current from when.

mod changes;
mod edits;
mod events;
mod reclaimed;
mod ref_log;
mod signers;
mod snapshot;
mod spoiled;
mod undone;

pub use changes::{Change, Part, Source};
pub use edits::SegmentEdit;
pub use events::History;
pub use ref_log::RefLog;
pub use snapshot::{LiveSegment, Snapshot};
