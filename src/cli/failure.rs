//! How the program ends when it can't do its job.

use std::process::ExitCode;
use std::{fmt, io};

use ledgerlake::arrow::error::ArrowError;
use ledgerlake::datafusion::error::DataFusionError;
use ledgerlake::{Error, ErrorKind};
use parquet::errors::ParquetError;

use crate::terminal::stderr::note;

pub type Outcome<T = ()> = Result<T, Failure>;

pub enum Failure {
    Library(Error),
    Usage(String),
    Other(String),
    /// A check that was asked to be strict.
    Unproven(String),
    /// With the number of a script's statement.
    InStatement(Box<Self>, usize),
    /// With what a script committed before it failed.
    AfterCommits(Box<Self>, String),
    /// Whoever read our output has stopped, as `head` does. That is no error.
    ClosedPipe,
}

impl Failure {
    /// Says what went wrong, and returns the exit code.
    pub fn report(&self) -> ExitCode {
        if !matches!(self, Self::ClosedPipe) {
            note(&format!("error: {self}"));
        }
        self.code().into()
    }

    fn code(&self) -> u8 {
        match self {
            Self::Library(error) => exit_code(error.kind()),
            Self::Usage(_) => 2,
            Self::Other(_) => 1,
            Self::Unproven(_) => 3,
            Self::InStatement(failure, _) | Self::AfterCommits(failure, _) => failure.code(),
            Self::ClosedPipe => 0,
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Library(error) => error.fmt(f),
            Self::Usage(message) | Self::Other(message) | Self::Unproven(message) => {
                f.write_str(message)
            }
            Self::InStatement(failure, number) => write!(f, "statement {number}: {failure}"),
            Self::AfterCommits(failure, commits) => {
                write!(f, "{failure}\ncommitted before that, and not to be run again: {commits}")
            }
            Self::ClosedPipe => f.write_str("the output was closed"),
        }
    }
}

fn exit_code(kind: ErrorKind) -> u8 {
    match kind {
        ErrorKind::Integrity => 3,
        ErrorKind::Reclaimed | ErrorKind::Erased => 4,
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
