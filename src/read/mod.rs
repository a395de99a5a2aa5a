//! Reading a table: one snapshot, pinned and verified, or the changes between two.

mod change_stream;
mod diagnose;
mod diff;
mod erased;
mod feed;
mod filter;
mod net;
mod netting;
mod nulls;
mod pinned;
mod rows;
mod shape;
mod stale_names;
mod versions;

pub use change_stream::{ChangeStream, changes};
pub use diagnose::diagnosing_reader;
pub use diff::{Diff, DiffStream, replaced_column};
pub use erased::{erasures_in, schema_to_read};
pub use feed::Feed;
pub use filter::{Filter, may_pass};
pub use net::evenly_cut;
pub use nulls::check_no_nulls;
pub use pinned::{PinnedSnapshot, ScanStats};
pub use rows::{RowHash, RowReader, hash_rows, whole_scan};
pub use shape::{cut_to_fit, shape};
pub use versions::Versions;
