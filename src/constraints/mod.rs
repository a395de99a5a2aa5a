//! Holds rows to a table's primary key and its `CHECK` constraints.

mod checks;
mod describe;
mod keys;
mod order;
mod stored;

pub use checks::RowChecks;
pub use describe::describe_row;
pub use keys::{KeyRange, Keys};
pub use order::Ascending;
pub use stored::check_stored_rows;
