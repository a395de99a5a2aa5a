//! How large batches and rows may be, and the errors that all the readers share.

use arrow::array::RecordBatch;

use crate::error::{Error, Result, without_panic};

pub const BATCH_ROWS: usize = 8192;

/// A batch ends early once it is this large, or has this many cells.
pub const BATCH_BYTES: usize = 4 << 20;

pub const BATCH_CELLS: usize = 1 << 20;

/// A row is held in memory whole, in arrays with 32-bit offsets.
pub const MAX_ROW_BYTES: usize = 1 << 30;

/// Gives the next batch, or `None` at the end.
pub type Batches = Box<dyn FnMut() -> Result<Option<RecordBatch>> + Send>;

pub fn batch_rows(columns: usize) -> usize {
    (BATCH_CELLS / columns.max(1)).clamp(1, BATCH_ROWS)
}

pub fn at_line(line: u64, error: Error) -> Error {
    error.within(format_args!("line {line}"))
}

pub fn row_too_long() -> Error {
    Error::bad_input(format!(
        "the row is longer than {MAX_ROW_BYTES} bytes, or a quote in it is never closed"
    ))
}

/// Parquet's and Arrow's decoders trust parts of their input, and panic on some damaged files.
pub fn decoding<T, E: Into<Error>>(decode: impl FnOnce() -> Result<T, E>) -> Result<T> {
    match without_panic(decode) {
        Ok(result) => result.map_err(|error| Error::bad_input(error.into().to_string())),
        Err(_) => Err(Error::bad_input("it is damaged")),
    }
}
