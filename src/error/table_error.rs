//! The error that users get. It is a type of this crate, and not the core's own, since only so can
//! it convert from and to DataFusion's.

use std::fmt;

use ledgerlake_core::error::{self as core, Damage, ErrorKind, ReclaimInfo};

/// The result of a ledgerlake operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure or a refusal.
///
/// An error that went through DataFusion keeps its kind and details. Convert
/// it back with [`Error::from`], or with `?`:
///
/// ```
/// use ledgerlake::datafusion::error::DataFusionError;
/// use ledgerlake::{AppendableTable, Error, ErrorKind, Location};
///
/// # #[tokio::main] async fn main() {
/// let refusal = AppendableTable::open(Location::memory()).await.unwrap_err();
/// let wrapped = DataFusionError::from(refusal).context("while planning");
/// assert_eq!(Error::from(wrapped).kind(), ErrorKind::NoSuchTable);
/// # }
/// ```
#[derive(Clone)]
pub struct Error(core::Error);

impl Error {
    /// What sort of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind()
    }

    /// What is damaged. Empty unless the kind is [`ErrorKind::Integrity`].
    pub fn damage(&self) -> &[Damage] {
        self.0.damage()
    }

    /// What reclaimed the point, if the kind is [`ErrorKind::Reclaimed`].
    pub fn reclaim(&self) -> Option<ReclaimInfo> {
        self.0.reclaim()
    }

    /// The event that erased what was needed, if the kind is [`ErrorKind::Erased`].
    pub fn erased_by(&self) -> Option<u64> {
        // An export may lack cells that no event of its ledger erased.
        self.0.erased_by().filter(|&event| event != u64::MAX)
    }

    pub(crate) fn erased(event: u64, message: impl Into<String>) -> Self {
        Self(core::Error::erased(event, message))
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(core::Error::new(kind, message))
    }

    pub(crate) fn bad_input(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::BadInput, message)
    }

    pub(crate) fn no_such_point(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NoSuchPoint, message)
    }

    pub(crate) fn conflict(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Conflict, message)
    }

    /// A conflict that a second try, from the newest state, gets past.
    pub(crate) fn overtaken(cause: impl fmt::Display) -> Self {
        Self::conflict(format!(
            "{cause}; nothing was committed, and the statement can be run again \
             (on an open table, after REFRESH TABLE or reload)"
        ))
    }

    pub(crate) fn damaged(damage: Vec<Damage>) -> Self {
        Self(core::Error::damaged(damage))
    }

    /// Says where the failure happened, keeping the kind.
    pub(crate) fn within(self, place: impl fmt::Display) -> Self {
        Self(self.0.within(place))
    }

    pub(crate) fn caused_by(self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self(self.0.caused_by(source))
    }
}

impl From<core::Error> for Error {
    fn from(error: core::Error) -> Self {
        Self(error)
    }
}

impl From<Damage> for Error {
    fn from(damage: Damage) -> Self {
        Self(damage.into())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source()
    }
}
