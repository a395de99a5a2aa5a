//! Proofs that can be checked without the table.

use std::fmt;
use std::str::FromStr;

use ledgerlake_core::digest::Digest;
use ledgerlake_core::proof as core;

use super::Anchor;
use crate::error::{Error, Result};

/// Shows that an event is in an anchor's ledger, or that an anchor extends an older one.
///
/// The first prints as a [C2SP tlog-proof](https://c2sp.org/tlog-proof), and the second as a
/// [witness](https://c2sp.org/tlog-witness) takes it. A proof brings its [`anchor`](Self::anchor)
/// along, so it is worth only as much as your reason to believe that.
///
/// ```
/// use ledgerlake::arrow::array::record_batch;
/// use ledgerlake::{AppendableTable, Location, Proof};
/// # use ledgerlake::arrow::{array as arrow_array, datatypes as arrow_schema};
///
/// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
/// let trades = AppendableTable::builder(Location::memory()).open_or_new().await?;
/// let first = trades.append(record_batch!(("qty", Int64, [50]))?).await?;
/// let march = trades.anchor()?;
/// trades.append(record_batch!(("qty", Int64, [70]))?).await?;
/// let june = trades.anchor()?;
///
/// let proof: Proof = trades.prove_event(0, &june).await?.to_string().parse()?;
/// proof.check_leads_to(&june)?;
/// assert_eq!(proof.check_event(first.hash)?, 0);
/// assert_eq!(proof.event_hash(), Some(first.hash));
///
/// let extension = trades.prove_extension(&march, &june).await?;
/// extension.check_extends(&march)?;
/// assert_eq!(extension.extends_event(), Some(0));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proof(core::Proof, Anchor);

impl Proof {
    pub(crate) fn new(proof: core::Proof) -> Self {
        let anchor = Anchor(proof.anchor().clone());
        Self(proof, anchor)
    }

    /// The anchor that it leads to.
    pub fn anchor(&self) -> &Anchor {
        &self.1
    }

    /// The hash that it claims an event has, for [`check_event`](Self::check_event).
    pub fn event_hash(&self) -> Option<Digest> {
        self.0.event_hash()
    }

    /// The [last event](Anchor::last_event) of the older anchor, if it is about one.
    pub fn extends_event(&self) -> Option<u64> {
        self.0.extends_event()
    }

    /// Checks that its anchor says the same as `own`.
    pub fn check_leads_to(&self, own: &Anchor) -> Result<()> {
        Ok(self.0.check_leads_to(&own.0)?)
    }

    /// Checks that an event with this hash is in the anchor's ledger, and gives its number.
    pub fn check_event(&self, hash: Digest) -> Result<u64> {
        Ok(self.0.check_event(hash)?)
    }

    /// Checks that the anchor's ledger starts with the events that `older` covers.
    pub fn check_extends(&self, older: &Anchor) -> Result<()> {
        Ok(self.0.check_extends(&older.0)?)
    }
}

impl FromStr for Proof {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(Self::new(text.parse()?))
    }
}

impl fmt::Display for Proof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
