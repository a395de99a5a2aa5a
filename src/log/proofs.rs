//! The ledger's anchors, and proofs about it.

use std::sync::PoisonError;

use ledgerlake_core::history::History;
use ledgerlake_core::proof::{Anchor, MerkleTree, Proof};

use super::Log;
use crate::error::{Error, Result};

impl Log {
    /// Refuses an anchor that the ledger doesn't extend. It may be newer than the known events.
    pub async fn check_reaches(&self, anchor: &Anchor) -> Result<()> {
        self.ensure_loaded(anchor.last_event()).await?;
        self.check_extends(anchor).await
    }

    /// The same for one that the reader vouches for.
    pub async fn accept(&self, anchor: &Anchor) -> Result<()> {
        self.ensure_loaded(anchor.last_event()).await?;
        self.trust.accept(self, anchor).await
    }

    async fn with_tree<T>(&self, look: impl FnOnce(&History, &MerkleTree) -> T) -> Result<T> {
        let grown = |history: &History| {
            let mut tree = self.merkle_tree.lock().unwrap_or_else(PoisonError::into_inner);
            let known = tree.size() as usize;
            history.events()[known..].iter().for_each(|event| tree.push(event.hash));
            look(history, &tree)
        };
        self.history(grown).await
    }

    pub async fn prove_event(&self, event: u64, anchor: &Anchor) -> Result<Proof> {
        self.check_extends(anchor).await?;
        if event > anchor.last_event() {
            return Err(Error::no_such_point(format!(
                "event {event} isn't in the anchor, which ends at event {}",
                anchor.last_event()
            )));
        }
        self.with_tree(|history, tree| {
            Proof::of_event(event, history.event(event).hash, tree, anchor)
        })
        .await
    }

    pub async fn prove_extension(&self, older: &Anchor, newer: &Anchor) -> Result<Proof> {
        self.check_extends(older).await?;
        self.prove_from_size(older.last_event() + 1, newer).await
    }

    /// That `newer` extends the ledger's first `size` events.
    pub async fn prove_from_size(&self, size: u64, newer: &Anchor) -> Result<Proof> {
        self.check_extends(newer).await?;
        let (from, to) = (size.saturating_sub(1), newer.last_event());
        if from > to {
            return Err(Error::bad_input(format!(
                "an anchor through event {to} can't extend one through event {from}"
            )));
        }
        self.with_tree(|_, tree| Proof::of_extension(size, tree, newer)).await
    }
}
