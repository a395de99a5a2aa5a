//! The two levels of verification.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};

/// How much a read checks before its first row.
///
/// Neither level can give a wrong answer, because each byte is hashed before it
/// is decoded. They differ in how much damage a read will notice.
///
/// ```
/// use ledgerlake::{AppendableTable, Verify};
///
/// assert_eq!("on-read".parse::<Verify>()?, Verify::OnRead);
/// let options = AppendableTable::builder("trades").verification(Verify::OnRead);
/// # Ok::<(), ledgerlake::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verify {
    /// Reads every event from its own object, and hashes every segment of the
    /// snapshot whole, also those that a filter skips. Any damage to the history or
    /// the snapshot is a refusal.
    #[default]
    Full,
    /// Starts from a checkpoint, and hashes only the blocks that a query reads,
    /// so a query may fail part-way.
    OnRead,
}

impl FromStr for Verify {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "full" => Ok(Self::Full),
            "on-read" => Ok(Self::OnRead),
            _ => Err(Error::bad_input(format!(
                "{text:?} is no verification level; use full or on-read"
            ))),
        }
    }
}

impl fmt::Display for Verify {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Full => "full",
            Self::OnRead => "on-read",
        })
    }
}
