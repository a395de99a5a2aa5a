//! Who may write: the keys in force at each event, and what their signatures vouch for.

use std::collections::HashSet;

use super::Window;
use super::window::in_force;
use crate::error::{Damage, Mismatch, Result};
use crate::event::{Body, PublicKey};

impl Window {
    /// The keys that may write just after `event`. None if the table isn't signed by then.
    pub fn keys_after(&self, event: u64) -> &[PublicKey] {
        in_force(&self.keys, event).map_or(&[], |(_, keys)| keys)
    }

    /// The event that listed those, or else 0.
    pub fn keys_set_by(&self, event: u64) -> u64 {
        in_force(&self.keys, event).map_or(0, |&(since, _)| since)
    }

    /// The keys that were in force for `event`, or for any later one.
    pub fn keys_since(&self, event: u64) -> impl Iterator<Item = &PublicKey> {
        let first = self.keys.partition_point(|&(since, _)| since < event).saturating_sub(1);
        self.keys[first..].iter().flat_map(|(_, keys)| keys)
    }

    /// For an event of this window.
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
        if trusted.iter().any(|key| self.state().last_signed_by(key).is_some()) {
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
