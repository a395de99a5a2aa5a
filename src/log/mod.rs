//! A table's ledger in its store: events, packs and checkpoints, opening, and what a point stands for.
//!
//! Only this module knows how a state is found. Others ask [`Log`], and await what may have to be read.

mod attested;
mod bounds;
mod checkpoints;
mod cursor;
mod events;
mod exported;
mod faults;
mod info;
mod level;
mod listings;
mod older;
mod open;
mod packs;
mod point;
mod position;
mod proofs;
mod readable;
mod recent;
mod reclaims;
mod replay;
mod resolve;
mod stand_ins;
mod table_log;
mod trust;
mod upkeep;
mod windows;

pub use bounds::{bounds_lines, list_bounds, read_bounds};
pub use checkpoints::list_checkpoints;
pub use cursor::Cursor;
pub use events::{
    StoredEvent, create_event, decode_events, event_path, list_events, list_staged, list_tables,
};
pub use exported::{ExportedStandIn, NO_EVENT, POINT};
pub use info::{EventInfo, NameInfo, PointInfo, Repeat, SegmentInfo, SnapshotInfo, SourceInfo};
pub use level::Verify;
pub use open::cut_off;
pub use packs::{list_packs, read_copy, read_pack};
pub use point::{Point, Resolved};
pub use position::Position;
pub use recent::{Recent, read_recent};
pub use table_log::{Committed, Log, no_such_table};
pub use trust::{Expected, Pinned, Trust};
pub use windows::{Windows, forked};
