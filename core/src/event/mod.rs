//! Events, their hashes and the chain between them, as `docs/format.md` gives them.

mod action;
mod body;
mod chain;
mod decode;
mod erasure;
mod format1;
mod format2;
mod info;
mod json;
mod keys;
mod limits;
mod marks;
mod mask;
mod pack;
mod row_set;
mod seal;
mod segment;
mod source;
mod stand_in;
mod stored;
mod text;
mod time;
mod version;
mod window;

pub use action::{Action, Properties, Replacement, Rewrite, RowCounts, Settings, SortKey};
pub use body::{Body, MAIN};
pub use chain::{Link, unlinked};
pub use erasure::Erasure;
pub use info::{CommitInfo, Idempotency, InputInfo, Operation};
pub use json::refuse_repeated_keys;
pub use keys::{PublicKey, Signature, SigningKey};
pub use limits::{
    MAX_ERASED_RUNS, MAX_EVENT_BYTES, MAX_INPUTS, MAX_LISTED_RUNS, MAX_STATEMENT_BYTES, check_key,
    check_limits,
};
pub use marks::{Marks, file_id_at, file_id_of};
pub use pack::Pack;
pub use row_set::RowSet;
pub use seal::{Seal, unseal};
pub use segment::{Segment, SegmentBounds};
pub use source::SourceVersion;
pub use stand_in::{Assurance, ErasedCells, StandIn, StandIns};
pub use stored::Event;
pub use time::Time;
pub use version::Format;
pub use window::{INTERVAL, window_start};
