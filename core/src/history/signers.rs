//! Who may write: the keys in force at each event, and what their signatures vouch for.

use std::collections::HashSet;

use super::History;
use crate::error::{Damage, Mismatch, Result};
use crate::event::{Body, PublicKey};

impl History {
    /// The keys that may write just after `event`. None if the table isn't signed by then.
    pub fn keys_after(&self, event: u64) -> &[PublicKey] {
        let last = self.key_changes.partition_point(|&change| change <= event).checked_sub(1);
        last.map_or(&[], |at| self.body(self.key_changes[at]).keys())
    }

    /// The keys that were in force for `event`, or for any later one.
    pub fn keys_since(&self, event: u64) -> impl Iterator<Item = &PublicKey> {
        let first = self.key_changes.partition_point(|&change| change < event).saturating_sub(1);
        self.key_changes[first..].iter().flat_map(|&change| self.body(change).keys())
    }

    /// For an event of this history.
    pub fn signer_of<'a>(&'a self, body: &'a Body) -> Option<&'a PublicKey> {
        let (signer, before) = (body.signer.as_deref()?, body.event.saturating_sub(1));
        self.keys_after(before).iter().chain(body.keys()).find(|key| key.as_str() == signer)
    }

    /// Checks the signatures that cover all the others: those of each signer's newest
    /// event, and of each change of keys.
    pub fn check_covering_signatures(&self) -> Result<()> {
        let (mut signers, mut later) = (HashSet::new(), None);
        for event in self.events().iter().rev().take_while(|event| event.body.signer.is_some()) {
            let signer = event.body.signer.as_deref();
            if (signer != later && signers.insert(signer)) || !event.body.keys().is_empty() {
                event.check_signature()?;
            }
            later = signer;
        }
        Ok(())
    }

    /// Refuses unless one of `trusted` has signed an event. To be listed isn't enough,
    /// since anyone can list a public key.
    pub fn check_descent(&self, trusted: &[PublicKey]) -> Result<(), Damage> {
        let mut signers = self.events().iter().filter_map(|event| event.body.signer.as_deref());
        if signers.any(|signer| trusted.iter().any(|key| key.as_str() == signer)) {
            return Ok(());
        }
        let why = match self.keys_after(u64::MAX) {
            [] => "no event is signed at all".to_owned(),
            _ if self.keys_since(0).any(|key| trusted.contains(key)) => {
                "it lists one, but that has signed no event".to_owned()
            }
            keys => format!("its keys are {}", PublicKey::list(keys)),
        };
        Err(Damage::ledger(Mismatch::Untrusted, format!("isn't signed by a trusted key: {why}")))
    }
}
