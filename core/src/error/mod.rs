//! What can go wrong, and the details that a program can act on.

mod damage;

use std::fmt;
use std::sync::Arc;

use arrow::error::ArrowError;

pub use damage::{Damage, Mismatch, Spoiled, Subject};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, sorted by what the caller should do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Something on record was changed, cut off or lost, or isn't signed as it must be.
    /// See [`Error::damage`].
    Integrity,
    /// The point's files were deleted on purpose. See [`Error::reclaim`].
    Reclaimed,
    /// The read needs cells or rows that were erased. See [`Error::erased_by`].
    Erased,
    /// There is no table at that location.
    NoSuchTable,
    /// The table has no such point.
    NoSuchPoint,
    /// Another writer got in the way. Nothing was committed.
    Conflict,
    /// The table needs a newer release of ledgerlake.
    NewerFormat,
    /// The rows, file, query or option can't be used as given.
    BadInput,
    /// A receipt's statement read the same inputs, and gave another result.
    OtherResult,
    /// The store can't be reached. Trying again may help.
    Unavailable,
    /// A commit may or may not have happened. An append with an idempotency key can
    /// be repeated. The log is proof only once some event has the number that it tried for.
    OutcomeUnknown,
    /// Any other failure, such as a denied permission or a full disk.
    Other,
}

/// Why a point can no longer be read, and where to turn instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReclaimInfo {
    /// The event that reclaimed the point's files.
    pub event: u64,
    /// The closest event that still reads.
    pub nearest_readable_event: u64,
}

/// A failure or a refusal. `ledgerlake::Error` wraps it, and adds the conversions from and to the
/// errors of DataFusion and the stores.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    damage: Vec<Damage>,
    reclaim: Option<ReclaimInfo>,
    erased_by: Option<u64>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// What sort of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What is damaged. Empty unless the kind is [`ErrorKind::Integrity`].
    pub fn damage(&self) -> &[Damage] {
        &self.0.damage
    }

    /// What reclaimed the point, if the kind is [`ErrorKind::Reclaimed`].
    pub fn reclaim(&self) -> Option<ReclaimInfo> {
        self.0.reclaim
    }

    /// The event that erased what was needed, if the kind is [`ErrorKind::Erased`].
    pub fn erased_by(&self) -> Option<u64> {
        self.0.erased_by
    }

    pub fn erased(event: u64, message: impl Into<String>) -> Self {
        let mut error = Self::new(ErrorKind::Erased, message);
        error.0.erased_by = Some(event);
        error
    }

    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            damage: Vec::new(),
            reclaim: None,
            erased_by: None,
            source: None,
        }))
    }

    pub fn bad_input(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::BadInput, message)
    }

    pub fn no_such_point(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NoSuchPoint, message)
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Conflict, message)
    }

    pub fn damaged(damage: Vec<Damage>) -> Self {
        let message = match damage.as_slice() {
            [only] => format!("integrity check failed: {only}"),
            all => {
                let lines: String = all.iter().map(|piece| format!("\n  {piece}")).collect();
                format!("integrity check failed in {} places:{lines}", all.len())
            }
        };
        let mut error = Self::new(ErrorKind::Integrity, message);
        error.0.damage = damage;
        error
    }

    pub fn reclaimed(point: impl fmt::Display, event: u64, nearest_readable_event: u64) -> Self {
        let reclaim = ReclaimInfo { event, nearest_readable_event };
        let message = format!(
            "{point} can't be read: event {} reclaimed its files; \
             the nearest point that still reads is event {}",
            reclaim.event, reclaim.nearest_readable_event
        );
        let mut error = Self::new(ErrorKind::Reclaimed, message);
        error.0.reclaim = Some(reclaim);
        error
    }

    /// Says where the failure happened, keeping the kind.
    pub fn within(mut self, place: impl fmt::Display) -> Self {
        self.0.message = format!("{place}: {}", self.0.message);
        self
    }

    pub fn caused_by(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.source = Some(Arc::new(source));
        self
    }
}

impl From<Damage> for Error {
    fn from(damage: Damage) -> Self {
        Self::damaged(vec![damage])
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::bad_input(error.to_string()).caused_by(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.0.kind, self.0.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}
