//! The two lines of a stored event: the body, and the seal that holds its hash and any signature.

use super::{PublicKey, Signature, SigningKey};
use crate::digest::{Digest, from_lower_hex};
use crate::error::Damage;

const OPENING: &[u8] = b"{\"sha256\":\"";
const BEFORE_SIGNATURE: &[u8] = b"\",\"ed25519\":\"";
const CLOSING: &[u8] = b"\"}\n";

/// No signed note holds a zero byte, so an anchor's signature can never pass for an event's.
const DOMAIN: &[u8] = b"ledgerlake event v1\0";

/// What a seal says.
#[derive(Debug, PartialEq)]
pub struct Seal {
    pub hash: Digest,
    pub signature: Option<Box<Signature>>,
}

fn message(hash: Digest) -> Vec<u8> {
    [DOMAIN, &hash.0].concat()
}

/// Appends the seal to `line`, which ends in a newline.
pub fn seal(line: &mut Vec<u8>, key: Option<&SigningKey>) -> Seal {
    let hash = Digest::of(line);
    let signature = key.map(|key| Box::new(key.sign(&message(hash))));
    line.extend([OPENING, hash.to_string().as_bytes()].concat());
    if let Some(signature) = &signature {
        line.extend([BEFORE_SIGNATURE, hex::encode(**signature).as_bytes()].concat());
    }
    line.extend(CLOSING);
    Seal { hash, signature }
}

pub fn is_signed_by(key: &PublicKey, hash: Digest, signature: &Signature) -> bool {
    key.has_signed(&message(hash), signature)
}

/// A stored event whose body has the hash that its seal gives.
pub struct Unsealed<'a> {
    pub body: &'a [u8],
    pub hash: Digest,
    after_hash: &'a [u8],
}

/// Checks the body against the seal. The rest of the seal is left to
/// `seal` on the result, because a newer format may put more in it.
pub fn unseal(number: u64, stored: &[u8]) -> Result<Unsealed<'_>, Damage> {
    let newline = memchr::memchr(b'\n', stored);
    let (body, seal) = stored.split_at(newline.map_or(stored.len(), |at| at + 1));
    let (sealed, after_hash) = (seal.strip_prefix(OPENING))
        .and_then(|rest| rest.split_at_checked(64))
        .and_then(|(hex, rest)| Some((Digest::parse(hex)?, rest)))
        .ok_or_else(|| broken_seal(number))?;
    let hash = Digest::of(body);
    if hash != sealed {
        return Err(Damage::event(number, "doesn't match its seal").digests(sealed, hash));
    }
    Ok(Unsealed { body, hash, after_hash })
}

impl Unsealed<'_> {
    /// The whole seal, which has one spelling. Its signature is not checked.
    pub fn seal(&self, number: u64) -> Result<Seal, Damage> {
        let signature = match self.after_hash.strip_suffix(CLOSING) {
            Some([]) => None,
            rest => {
                let hex = rest.and_then(|rest| rest.strip_prefix(BEFORE_SIGNATURE));
                Some(Box::new(hex.and_then(from_lower_hex).ok_or_else(|| broken_seal(number))?))
            }
        };
        Ok(Seal { hash: self.hash, signature })
    }
}

fn broken_seal(number: u64) -> Damage {
    Damage::event(number, "is cut short or has a broken seal")
}
