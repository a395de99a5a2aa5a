//! What one handle on a table has, and what every read and operation is given to work with.

mod options;
mod preflight;
mod read_set;
mod staging;
mod table_context;

pub use options::{Clock, Options, SETTINGS, check_property_name, whole_seconds};
pub use preflight::Now;
pub use read_set::{Predicate, ReadSet};
pub use staging::{Staged, Staging};
pub use table_context::TableContext;
