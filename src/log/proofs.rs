//! The ledger's anchors, and proofs about it.

use ledgerlake_core::proof::{Anchor, Proof};

use super::Log;
use crate::error::{Error, Result};

impl Log {
    pub fn anchor(&self, event: u64) -> Anchor {
        self.loaded(|history| self.trust.anchor(history, event))
    }

    /// Refuses an anchor that the ledger doesn't extend. It may be newer than the known events.
    pub async fn check_extends(&self, anchor: &Anchor) -> Result<()> {
        self.ensure_loaded(anchor.last_event()).await?;
        self.history(|history| self.trust.check_extends(history, anchor)).await?
    }

    /// The same for one that the reader vouches for.
    pub async fn accept(&self, anchor: &Anchor) -> Result<()> {
        self.ensure_loaded(anchor.last_event()).await?;
        self.history(|history| self.trust.accept(history, anchor)).await?
    }

    pub fn prove_event(&self, event: u64, anchor: &Anchor) -> Result<Proof> {
        let (trust, last) = (&self.trust, anchor.last_event());
        self.loaded(|history| {
            trust.check_extends(history, anchor)?;
            if event > last {
                return Err(Error::no_such_point(format!(
                    "event {event} isn't in the anchor, which ends at event {last}"
                )));
            }
            let hash = history.events()[event as usize].hash;
            Ok(trust.with_tree(history, |tree| Proof::of_event(event, hash, tree, anchor)))
        })
    }

    pub fn prove_extension(&self, older: &Anchor, newer: &Anchor) -> Result<Proof> {
        let trust = &self.trust;
        self.loaded(|history| {
            trust.check_extends(history, older)?;
            trust.check_extends(history, newer)?;
            let (from, to) = (older.last_event(), newer.last_event());
            if from > to {
                return Err(Error::bad_input(format!(
                    "an anchor through event {to} can't extend one through event {from}"
                )));
            }
            Ok(trust.with_tree(history, |tree| Proof::of_extension(older, tree, newer)))
        })
    }
}
