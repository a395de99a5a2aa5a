//! A table's ledger in its store: events and packs, opening, and what a point stands for.
//!
//! Only this module knows how a state is found. Others ask [`Log`], and await what may have to be
//! read. Today it replays the whole ledger on opening and keeps it, but its callers don't rely on that.

mod bounds;
mod cursor;
mod events;
mod info;
mod level;
mod listings;
mod packing;
mod packs;
mod point;
mod proofs;
mod replay;
mod resolve;
mod table_log;
mod trust;

pub use bounds::{bounds_lines, list_bounds, read_bounds};
pub use cursor::Cursor;
pub use events::{
    create_event, decode_events, event_path, list_events, list_staged, list_tables, read_events,
};
pub use info::{EventInfo, NameInfo, PointInfo, Repeat, SegmentInfo, SnapshotInfo};
pub use level::Verify;
pub use packs::{list_packs, read_pack, read_packs};
pub use point::{Point, Resolved};
pub use replay::cut_off;
pub use table_log::{Log, forked, no_such_table};
pub use trust::{Expected, Pinned, Trust};
