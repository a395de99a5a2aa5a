//! Reading a table: one snapshot, pinned and verified, or the changes between two.

mod change_stream;
mod diagnose;
mod feed;
mod filter;
mod nulls;
mod pinned;
mod rows;
mod stale_names;

pub use change_stream::{ChangeStream, changes};
pub use diagnose::diagnosing_reader;
pub use feed::Feed;
pub use filter::Filter;
pub use nulls::check_no_nulls;
pub use pinned::{PinnedSnapshot, ScanStats};
pub use rows::RowReader;
