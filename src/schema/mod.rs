//! Columns with ids, the values that may go into them, and their bounds.
//!
//! This module is pure: it takes Arrow values and returns values.

mod bounds;
mod categories;
mod change;
mod column;
mod conform;
mod evolution;
mod extension;
mod fit;
mod holding;
mod leaves;
mod lossless;
#[cfg(feature = "import")]
mod pandas;
mod queried;
mod shape;
mod spelling;
mod table;

pub use bounds::{Bounds, BoundsCollector, BoundsPolicy, bound_values};
pub use change::{ColumnPath, SchemaChange};
pub use column::{Column, ColumnId, Form, list_names};
pub use conform::{conform, conform_rewritten};
pub use evolution::{advise_widening, check_evolution, has_padding, reshape};
pub use extension::{EXTENSION_NAME, UUID, uuid_bytes};
pub use leaves::leaf_arrays;
pub use lossless::check_precision;
pub use shape::{Shape, parse_value_type, plain, spell_value_type};
pub use spelling::{spell_columns, spell_result, spell_rows, spell_value};
pub use table::{MAX_COLUMNS, MAX_METADATA_KEYS, MAX_SCHEMA_METADATA_KEYS, TableSchema};
#[cfg(feature = "import")]
pub use {
    categories::Categories,
    conform::conform_with,
    extension::{ADJUSTED_TO_UTC, JSON, normalize as normalize_extension},
    lossless::cast_losslessly,
    pandas::RangeIndex,
};
