//! Carries errors into our dependencies and back without losing their kind.

use std::error::Error as StdError;
use std::io;

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use parquet::errors::ParquetError;

use super::store::{find, store_kind};
use super::{Error, ErrorKind, wording};

/// Recovers one of our errors from inside `error`, or else wraps it.
fn recover(error: impl StdError + Send + Sync + 'static, otherwise: ErrorKind) -> Error {
    if let Some(ours) = find::<Error>(&error) {
        return ours.clone();
    }
    let kind = find(&error).map_or(otherwise, store_kind);
    // The path and the system's words say all there is to say about a file.
    Error::new(kind, wording::describe(&error).replacen("Generic file error: ", "", 1))
        .caused_by(error)
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        let kind = match error.find_root() {
            DataFusionError::Internal(_)
            | DataFusionError::IoError(_)
            | DataFusionError::ExecutionJoin(_)
            | DataFusionError::External(_)
            | DataFusionError::ResourcesExhausted(_) => ErrorKind::Other,
            _ => ErrorKind::BadInput,
        };
        recover(error, kind)
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        let kind = match error {
            ArrowError::IoError(..) | ArrowError::ExternalError(_) => ErrorKind::Other,
            _ => ErrorKind::BadInput,
        };
        recover(error, kind)
    }
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        recover(error, ErrorKind::BadInput)
    }
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        recover(error, ErrorKind::Other)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        recover(error, ErrorKind::Other)
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        recover(error, ErrorKind::Other)
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<Error> for ParquetError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

/// Parquet's decoder panics on some malformed files. This gives the panic's words instead.
pub fn without_panic<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).map_err(|panic| {
        let words = panic.downcast_ref::<String>().map(String::as_str);
        words.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic").to_owned()
    })
}
