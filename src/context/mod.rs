//! What one handle on a table has, and what every read and operation is given to work with.

mod options;
mod preflight;
mod table_context;

pub use options::{Clock, Options, SETTINGS, check_property_name, whole_seconds};
pub use preflight::Now;
pub use table_context::TableContext;
