//! Rows as the files that people are handed.
//!
//! This is public for the program, which is a crate of its own. It is no part of the API.

mod decoded;
mod encoder;
mod escape;
mod grid;
mod json;
mod parquet_file;
mod text;
mod values;
mod words;

pub(crate) use decoded::{RowsHasher, digest_of_file};
pub(crate) use encoder::renamed;
pub use encoder::{Encoder, Format, unique_names};
pub use escape::{escape_formula, harmless, is_harmful};
pub use text::cell_texts;
pub use words::{age, count, size};
