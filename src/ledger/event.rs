//! One commit as bytes: sealing its body, and reading it back.

use std::sync::Arc;

use serde::Deserialize;

use super::body::FORMAT;
use super::json::check_outline;
use super::plain::read_plain;
use super::seal::{is_signed_by, seal, unseal};
use super::{Body, Digest, MAX_EVENT_BYTES, PublicKey, Seal, Signature, SigningKey};
use crate::error::{Damage, Error, ErrorKind, Result};

/// A larger event has its outline checked before any of it is kept.
const PLAIN_BYTES: usize = 1 << 20;

/// The fields that every format version keeps, so that any reader can tell
/// whether it may read on.
#[derive(Deserialize)]
struct Demands {
    format: u64,
    #[serde(default)]
    reader_features: Vec<String>,
}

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
        let mut stored = serde_json::to_vec(&body)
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
        let body = match (stored.len() <= PLAIN_BYTES).then(|| read_plain(unsealed.body)).flatten()
        {
            Some(body) => body,
            None => read_any_spelling(number, unsealed.body)?,
        };
        check_readable(number, body.format, &body.reader_features)?;
        let Seal { hash, signature } = unsealed.seal(number)?;
        if body.signer.is_some() != signature.is_some() {
            let problem = match signature {
                None => "has lost its signature",
                Some(_) => "has a signature, but names no signer",
            };
            return Err(Damage::event(number, problem).into());
        }
        if body.event != number {
            let problem = format!("is out of place: its file holds event {}", body.event);
            return Err(Damage::event(number, problem).into());
        }
        Ok(Arc::new(Self { hash, signature, stored_bytes, body }))
    }

    /// Whether its signer may write is for the history to say.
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

/// What can't be parsed is damage, unless it says that it needs a newer reader.
fn read_any_spelling(number: u64, line: &[u8]) -> Result<Body> {
    let malformed = |error: serde_json::Error| {
        // It may quote a value of any length.
        Damage::event(number, format!("is malformed: {:.300}", error.to_string()))
    };
    check_outline(line).map_err(malformed)?;
    serde_json::from_slice(line).or_else(|error| {
        let demands: Demands = serde_json::from_slice(line).map_err(malformed)?;
        check_readable(number, demands.format, &demands.reader_features)?;
        Err(malformed(error).into())
    })
}

fn check_readable(number: u64, format: u64, features: &[String]) -> Result<()> {
    let needs = match (format, features.first()) {
        (0, _) => return Err(Damage::event(number, "is malformed: there is no format 0").into()),
        (FORMAT, None) => return Ok(()),
        (FORMAT, Some(feature)) => format!("the feature {:?}", format!("{feature:.255}")),
        _ => format!("format {format}"),
    };
    Err(Error::new(
        ErrorKind::NewerFormat,
        format!("event {number} uses {needs}; upgrade ledgerlake to read this table"),
    ))
}
