//! Anchors.

use std::fmt;
use std::str::FromStr;

use ledgerlake_core::proof as core;

use super::{PublicKey, SigningKey};
use crate::error::{Error, Result};
use serde::{Deserialize, Serialize};

/// A short statement of a ledger's size and root hash, to keep outside the table.
///
/// A ledger that was cut off or rewritten no longer extends it. It prints, and parses,
/// as a [C2SP checkpoint](https://c2sp.org/tlog-checkpoint).
///
/// ```
/// use ledgerlake::arrow::array::record_batch;
/// use ledgerlake::{AppendableTable, Location};
/// # use ledgerlake::arrow::{array as arrow_array, datatypes as arrow_schema};
///
/// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
/// let place = Location::memory();
/// let trades = AppendableTable::builder(&place).open_or_new().await?;
/// trades.append(record_batch!(("qty", Int64, [50]))?).await?;
/// let handed_over = trades.anchor()?.to_string();
/// trades.append(record_batch!(("qty", Int64, [70]))?).await?;
///
/// let audit = AppendableTable::builder(&place).anchor(handed_over.parse()?).verify().await?;
/// assert_eq!((audit.events, audit.anchored_through), (2, Some(0)));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Anchor(pub(crate) core::Anchor);

impl Anchor {
    /// The id of its table, in hex.
    pub fn table_id(&self) -> String {
        self.0.table_id()
    }

    /// The number of the newest event that it covers.
    pub fn last_event(&self) -> u64 {
        self.0.last_event()
    }

    /// Whether both say the same of the same table, whoever signed them.
    ///
    /// ```
    /// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
    /// # use ledgerlake::arrow::datatypes as arrow_schema;
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// # let trades = ledgerlake::AppendableTable::builder(ledgerlake::Location::memory()).open_or_new().await?;
    /// trades.append(record_batch!(("qty", Int64, [50, 70]))?).await?;
    /// let signed = trades.anchor()?.signed(&ledgerlake::SigningKey::generate("audit")?);
    /// assert!(signed.agrees_with(&trades.anchor()?));
    /// # Ok(()) }
    /// ```
    pub fn agrees_with(&self, other: &Self) -> bool {
        self.0.agrees_with(&other.0)
    }

    /// The same anchor with a signature by `key`, as a [signed note](https://c2sp.org/signed-note).
    #[must_use]
    pub fn signed(self, key: &SigningKey) -> Self {
        Self(self.0.signed(&key.0))
    }

    /// The reply of a time-stamping authority, in DER. It isn't part of the anchor's text, so keep it
    /// beside that, as `FILE.tsr`.
    pub fn timestamp(&self) -> Option<&[u8]> {
        self.0.timestamp()
    }

    /// The same anchor with such a reply. Only a reader that [trusts an
    /// authority](crate::TableBuilder::trust_tsa) looks at it.
    #[must_use]
    pub fn with_timestamp(self, reply: &[u8]) -> Self {
        Self(self.0.with_timestamp(reply.into()))
    }

    /// Gives one of `trusted` that has signed it, or refuses.
    ///
    /// ```
    /// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
    /// # use ledgerlake::arrow::datatypes as arrow_schema;
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// # let trades = ledgerlake::AppendableTable::builder(ledgerlake::Location::memory()).open_or_new().await?;
    /// # trades.append(record_batch!(("qty", Int64, [50]))?).await?;
    /// let key = ledgerlake::SigningKey::generate("audit")?;
    /// let (anchor, trusted) = (trades.anchor()?.signed(&key), [key.public_key().clone()]);
    /// assert_eq!(anchor.check_signed(&trusted)?.name(), "audit");
    /// println!("vouches for table {} through event {}", anchor.table_id(), anchor.last_event());
    ///
    /// assert!(trades.anchor()?.check_signed(&trusted).is_err());
    /// # Ok(()) }
    /// ```
    pub fn check_signed<'a>(&self, trusted: &'a [PublicKey]) -> Result<&'a PublicKey> {
        Ok(&trusted[self.0.check_signed(trusted.iter().map(|key| &key.0))?])
    }
}

impl FromStr for Anchor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(Self(text.parse()?))
    }
}

impl fmt::Display for Anchor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
