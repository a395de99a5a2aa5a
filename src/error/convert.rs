//! Carries errors into our dependencies and back without losing their kind.

use std::error::Error as StdError;
use std::io;

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use parquet::errors::ParquetError;

use super::{Error, ErrorKind};

/// The first error of type `T` in the chain of causes.
fn find<'a, T: StdError + 'static>(error: &'a (dyn StdError + 'static)) -> Option<&'a T> {
    std::iter::successors(Some(error), |&error| error.source())
        .find_map(|error| error.downcast_ref())
}

/// Recovers one of our errors from inside `error`, or else wraps it.
fn recover(error: impl StdError + Send + Sync + 'static, otherwise: ErrorKind) -> Error {
    if let Some(ours) = find::<Error>(&error) {
        return ours.clone();
    }
    let kind = find(&error).map_or(otherwise, store_kind);
    Error::new(kind, error.to_string()).caused_by(error)
}

fn store_kind(error: &object_store::Error) -> ErrorKind {
    use io::ErrorKind as Io;
    let lasting = find::<io::Error>(error).is_some_and(|error| {
        matches!(
            error.kind(),
            Io::PermissionDenied
                | Io::StorageFull
                | Io::QuotaExceeded
                | Io::FileTooLarge
                | Io::ReadOnlyFilesystem
                | Io::NotADirectory
                | Io::IsADirectory
                | Io::InvalidFilename
                | Io::InvalidInput
                | Io::Unsupported
        )
    });
    match error {
        object_store::Error::Generic { .. } if !lasting => ErrorKind::Unavailable,
        _ => ErrorKind::Other,
    }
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
