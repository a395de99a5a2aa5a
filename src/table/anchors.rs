//! A handle's anchors and proofs.

use chrono::{DateTime, Utc};

use super::AppendableTable;
use super::ledger::Ledger;
use crate::error::{Error, Result};
use crate::history::History;
use crate::proof::{Anchor, Proof};

impl AppendableTable {
    /// The anchor of the events that this handle has seen, signed if it
    /// [has a key](crate::TableBuilder::sign_key).
    pub fn anchor(&self) -> Result<Anchor> {
        let (ledger, head) = (&self.shared.ledger, self.newest()?);
        let anchor = ledger.with(|history| ledger.trust.anchor(history, head));
        Ok(self.shared.options.key.iter().fold(anchor, Anchor::signed))
    }

    /// Like [`TableBuilder::anchor`](crate::TableBuilder::anchor), for a handle that is open.
    /// The anchor may be newer than the handle, which doesn't move.
    ///
    /// ```
    /// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
    /// # use ledgerlake::arrow::datatypes as arrow_schema;
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// # let trades = ledgerlake::AppendableTable::builder(ledgerlake::Location::memory()).open_or_new().await?;
    /// trades.append(record_batch!(("qty", Int64, [50]))?).await?;
    /// let earlier = trades.anchor()?;
    /// trades.append(record_batch!(("qty", Int64, [70]))?).await?;
    /// trades.check_anchor(&earlier).await?;
    /// # Ok(()) }
    /// ```
    pub async fn check_anchor(&self, anchor: &Anchor) -> Result<()> {
        let ledger = self.ledger_reaching(anchor).await?;
        ledger.with(|history| ledger.trust.accept(history, anchor))
    }

    /// A clone that reads what this handle read when `anchor` was its own.
    pub(crate) async fn as_at(&self, anchor: &Anchor) -> Result<Self> {
        let ledger = self.ledger_reaching(anchor).await?;
        ledger.with(|history| ledger.trust.check_extends(history, anchor))?;
        Ok(Self { fixed_head: Some(anchor.last_event().into()), ..self.clone() })
    }

    pub(crate) fn has_fixed_head(&self) -> bool {
        self.fixed_head.is_some()
    }

    /// Undoes [`as_at`](Self::as_at).
    pub(crate) fn unfixed(&self) -> Self {
        Self { fixed_head: None, ..self.clone() }
    }

    /// The first event past this handle's head, if the store has one from `time` or earlier.
    pub(crate) async fn missed_by(&self, time: DateTime<Utc>) -> Result<Option<u64>> {
        let (ledger, next) = (&self.shared.ledger, self.newest()? + 1);
        if next == ledger.with(History::len) {
            ledger.catch_up().await?;
        }
        let is_missed = |history: &History| {
            history.events().get(next as usize).is_some_and(|event| event.body.time.utc() <= time)
        };
        Ok(ledger.with(is_missed).then_some(next))
    }

    async fn ledger_reaching(&self, anchor: &Anchor) -> Result<&Ledger> {
        let ledger = &self.shared.ledger;
        if anchor.last_event() >= ledger.with(History::len) {
            ledger.catch_up().await?;
        }
        Ok(ledger)
    }

    /// Proves that `event` is in the ledger that `anchor` covers.
    pub fn prove_event(&self, event: u64, anchor: &Anchor) -> Result<Proof> {
        let (ledger, last) = (&self.shared.ledger, anchor.last_event());
        ledger.with(|history| {
            ledger.trust.check_extends(history, anchor)?;
            if event > last {
                return Err(Error::no_such_point(format!(
                    "event {event} isn't in the anchor, which ends at event {last}"
                )));
            }
            let hash = history.events()[event as usize].hash;
            Ok(ledger.trust.with_tree(history, |tree| Proof::of_event(event, hash, tree, anchor)))
        })
    }

    /// Proves that `newer` extends `older`.
    pub fn prove_extension(&self, older: &Anchor, newer: &Anchor) -> Result<Proof> {
        let ledger = &self.shared.ledger;
        ledger.with(|history| {
            ledger.trust.check_extends(history, older)?;
            ledger.trust.check_extends(history, newer)?;
            let (from, to) = (older.last_event(), newer.last_event());
            if from > to {
                return Err(Error::bad_input(format!(
                    "an anchor through event {to} can't extend one through event {from}"
                )));
            }
            Ok(ledger.trust.with_tree(history, |tree| Proof::of_extension(older, tree, newer)))
        })
    }
}
