//! How the program ends when it can't do its job.

use std::io;
use std::process::ExitCode;

use ledgerlake::arrow::error::ArrowError;
use ledgerlake::datafusion::error::DataFusionError;
use ledgerlake::{Error, ErrorKind};
use parquet::errors::ParquetError;

use crate::terminal::note;

pub type Outcome<T = ()> = Result<T, Failure>;

pub enum Failure {
    Library(Error),
    Usage(String),
    Other(String),
    /// Whoever read our output has stopped, as `head` does. That is no error.
    ClosedPipe,
}

impl Failure {
    /// Says what went wrong, and returns the exit code.
    pub fn report(&self) -> ExitCode {
        let (message, code) = match self {
            Self::Library(error) => (error.to_string(), exit_code(error.kind())),
            Self::Usage(message) => (message.clone(), 2),
            Self::Other(message) => (message.clone(), 1),
            Self::ClosedPipe => return ExitCode::SUCCESS,
        };
        note(&format!("error: {message}"));
        code.into()
    }
}

fn exit_code(kind: ErrorKind) -> u8 {
    match kind {
        ErrorKind::Integrity => 3,
        ErrorKind::Reclaimed => 4,
        ErrorKind::Conflict => 5,
        ErrorKind::Unavailable | ErrorKind::OutcomeUnknown => 6,
        _ => 1,
    }
}

/// Only the program's own writes come this way. A store's broken connection
/// arrives as a library error, and never passes for a closed pipe.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => Self::Other(error.to_string()),
        }
    }
}

macro_rules! through_library_error {
    ($($error:ty),*) => {
        $(impl From<$error> for Failure {
            fn from(error: $error) -> Self {
                Self::Library(error.into())
            }
        })*
    };
}
through_library_error!(Error, ArrowError, ParquetError, DataFusionError);
