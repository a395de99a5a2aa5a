//! One commit as bytes: sealing its body, and reading it back.

use std::sync::Arc;

use super::decode::decode;
use super::seal::{is_signed_by, seal, unseal};
use super::{Body, Link, MAX_EVENT_BYTES, PublicKey, Seal, Signature, SigningKey, format2};
use crate::digest::Digest;
use crate::error::{Damage, Error, Result};

/// A body and the hash of its stored bytes.
#[derive(Debug)]
pub struct Event {
    pub hash: Digest,
    /// There is one exactly if the body names a signer.
    pub signature: Option<Box<Signature>>,
    /// With the seal.
    pub stored_bytes: u64,
    pub body: Body,
}

impl Event {
    /// Seals `body`, whose signer is `key`, and returns the event with the bytes to store.
    pub fn encode(body: Body, key: Option<&SigningKey>) -> Result<(Arc<Self>, Vec<u8>)> {
        let mut stored = serde_json::to_vec(&format2::Line::of(&body))
            .map_err(|error| Error::bad_input(format!("can't write the event: {error}")))?;
        stored.push(b'\n');
        let Seal { hash, signature } = seal(&mut stored, key);
        let stored_bytes = stored.len() as u64;
        if stored_bytes > MAX_EVENT_BYTES {
            return Err(Error::bad_input(format!(
                "the event would have {stored_bytes} bytes, and the limit is {MAX_EVENT_BYTES}; \
                 commit less at a time, or in larger segments"
            )));
        }
        Ok((Arc::new(Self { hash, signature, stored_bytes, body }), stored))
    }

    /// Reads the bytes stored as event `number`. The hash is checked before
    /// anything that they say is believed.
    pub fn decode(number: u64, stored: &[u8]) -> Result<Arc<Self>> {
        let event = Self::decode_copy(number, stored)?;
        event.check_signature().map(|()| event)
    }

    /// Like [`decode`](Self::decode), but leaves [`check_signature`](Self::check_signature)
    /// to the caller.
    pub fn decode_copy(number: u64, stored: &[u8]) -> Result<Arc<Self>> {
        let stored_bytes = stored.len() as u64;
        Self::check_size(number, stored_bytes)?;
        let unsealed = unseal(number, stored)?;
        let body = decode(number, unsealed.body)?;
        let Seal { hash, signature } = unsealed.seal(number)?;
        if body.signer.is_some() != signature.is_some() {
            let problem = match signature {
                None => "has lost its signature",
                Some(_) => "has a signature, but names no signer",
            };
            return Err(Damage::event(number, problem).into());
        }
        Ok(Arc::new(Self { hash, signature, stored_bytes, body }))
    }

    /// The same for bytes from the copy at `path`, which gets the blame for any damage.
    pub fn decode_in_copy(path: &str, number: u64, stored: &[u8]) -> Result<Arc<Self>> {
        Self::decode_copy(number, stored).map_err(|error| {
            let problem = match error.damage() {
                [damage] => damage.to_string(),
                // Only an event's own object can ask for an upgrade.
                _ => format!("its event {number} is in no format that we know"),
            };
            Damage::copy(path.to_owned(), problem).into()
        })
    }

    pub fn link(&self) -> Link {
        let Body { format, table, event, time, .. } = self.body;
        Link { format, table, event, hash: self.hash, time }
    }

    /// Whether its signer may write is for the table's state to say.
    pub fn check_signature(&self) -> Result<()> {
        let (Some(signer), Some(signature)) = (&self.body.signer, &self.signature) else {
            return Ok(());
        };
        let problem = match PublicKey::parse(signer) {
            Some(key) if is_signed_by(&key, self.hash, signature) => return Ok(()),
            Some(key) => format!("has a signature that its signer, {}, didn't make", key.name()),
            None => "is malformed: its signer isn't a public key".to_owned(),
        };
        Err(Damage::event(self.body.event, problem).into())
    }

    pub fn check_size(number: u64, bytes: u64) -> Result<()> {
        if bytes <= MAX_EVENT_BYTES {
            return Ok(());
        }
        let problem = format!("has {bytes} bytes, and the limit is {MAX_EVENT_BYTES}");
        Err(Damage::event(number, problem).into())
    }
}
