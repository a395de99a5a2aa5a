//! Proofs that can be checked without the table.

use std::fmt;
use std::str::FromStr;

use ledgerlake_core::digest::Digest;
use ledgerlake_core::proof as core;

use super::{Anchor, AnchorOptions, Attestation, PublicKey};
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
/// assert_eq!(extension.check(None, &[march, june], &[], &Default::default())?.extends_event, Some(0));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proof(core::Proof, Anchor);

/// What a [`Proof`] was found to show, which has an example.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProofCheck {
    /// The id of its table.
    pub table_id: String,
    /// The last event of its anchor.
    pub anchored_through: u64,
    /// The event that is in that anchor's ledger, if it is about one.
    pub event: Option<u64>,
    /// That event's hash.
    pub hash: Option<Digest>,
    /// Otherwise the last event of the older anchor.
    pub extends_event: Option<u64>,
    /// The trusted key that has signed its anchor.
    pub signer: Option<PublicKey>,
    /// What the trusted authorities and witnesses say of its anchor.
    pub attestations: Vec<Attestation>,
}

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

    /// Checks whatever it claims, against what the reader brings, as the program's `check-proof` does.
    ///
    /// Each of `anchors` must be its own or the older one. If there are `keys`, one must have signed its
    /// anchor. `hash` is the one that an event must have, if not the one that it names.
    pub fn check(
        &self,
        hash: Option<Digest>,
        anchors: &[Anchor],
        keys: &[PublicKey],
        trusted: &AnchorOptions,
    ) -> Result<ProofCheck> {
        let (own, last, hash) =
            (self.anchor(), self.anchor().last_event(), hash.or(self.event_hash()));
        let (same, others): (Vec<_>, Vec<_>) = anchors.iter().partition(|it| it.agrees_with(own));
        let is_held =
            !anchors.is_empty() || !keys.is_empty() || !trusted.attesters.witnesses.is_empty();
        let unclear = |words: &str| Err(Error::bad_input(words));
        let event = match (self.extends_event(), hash) {
            _ if self.0.is_first() => {
                return unclear("this is a first request to a witness, which proves nothing");
            }
            (Some(_), Some(_)) => {
                return unclear("this proof is about anchors, and takes no --hash");
            }
            (Some(older), None) if others.is_empty() && (older < last || same.is_empty()) => {
                return unclear("give the older anchor, with --anchor");
            }
            (Some(older), None) => {
                let mut olders = others.iter().chain(same.iter().filter(|_| older == last));
                olders.try_for_each(|older| self.check_extends(older)).map(|()| None)?
            }
            (None, None) => {
                return unclear("this proof doesn't name the event's hash; give --hash");
            }
            (None, Some(_)) if !is_held => {
                return unclear(
                    "anyone can prove against an anchor of their own; give --anchor or --trust-key",
                );
            }
            (None, Some(hash)) => {
                others.iter().try_for_each(|it| self.check_leads_to(it))?;
                Some(self.check_event(hash)?)
            }
        };
        // A timestamp lies only beside the reader's own copy.
        let copies = Vec::from_iter(same.into_iter().chain([own]).map(|it| &it.0));
        let mut attestations = trusted.attesters.check(&copies)?;
        attestations.dedup();
        Ok(ProofCheck {
            table_id: own.table_id(),
            anchored_through: last,
            event,
            hash,
            extends_event: self.extends_event(),
            signer: (!keys.is_empty()).then(|| own.check_signed(keys).cloned()).transpose()?,
            attestations,
        })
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
