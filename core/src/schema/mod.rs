//! Columns with ids, the values that may go into them, and their bounds.

mod arrays;
mod bounds;
mod canonical;
mod categories;
mod change;
mod column;
mod conform;
mod declared;
mod evolution;
mod extension;
mod extension_values;
mod leaves;
mod lossless;
mod merge;
mod pandas;
mod query_types;
mod supertype;
mod table;
mod types;

pub use bounds::{Bounds, BoundsCollector, BoundsPolicy, bound_values};
pub use canonical::{encode_cells, encode_columns, encode_result, encode_rows, encode_value};
pub use categories::Categories;
pub use change::{ColumnPath, Conversion, SchemaChange};
pub use column::{Column, ColumnId, Form, list_names};
pub use conform::{conform, conform_rewritten, conform_with};
pub use declared::{are_alike, is_alike};
pub use evolution::{advise_widening, check_evolution, has_padding, reshape, widens};
pub use extension::{
    ADJUSTED_TO_UTC, EXTENSION_NAME, JSON, UUID, normalize as normalize_extension,
};
pub use extension_values::uuid_bytes;
pub use leaves::leaf_arrays;
pub use lossless::{cast_losslessly, check_precision};
pub use pandas::RangeIndex;
pub use table::{MAX_COLUMNS, MAX_METADATA_KEYS, MAX_SCHEMA_METADATA_KEYS, TableSchema};
pub use types::{Shape, decoded_type, format_value_type, parse_value_type};
