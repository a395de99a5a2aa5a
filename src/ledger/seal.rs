//! The two lines of a stored event: the body, and the seal that holds its hash.

use super::Digest;
use crate::error::Damage;

const OPENING: &[u8] = b"{\"sha256\":\"";
const CLOSING: &[u8] = b"\"}\n";

/// Appends the seal to `line`, which ends in a newline, and returns its hash.
pub fn seal(line: &mut Vec<u8>) -> Digest {
    let hash = Digest::of(line);
    line.extend([OPENING, hash.to_string().as_bytes(), CLOSING].concat());
    hash
}

/// A stored event whose body has the hash that its seal gives.
pub struct Unsealed<'a> {
    pub body: &'a [u8],
    pub hash: Digest,
    after_hash: &'a [u8],
}

/// Checks the body against the seal. The rest of the seal is left to
/// [`Unsealed::check_spelling`], because a newer format may put more in it.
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
    pub fn check_spelling(&self, number: u64) -> Result<(), Damage> {
        if self.after_hash == CLOSING { Ok(()) } else { Err(broken_seal(number)) }
    }
}

/// The hash of a soundly sealed event, without reading what it says.
pub fn sealed_hash(number: u64, stored: &[u8]) -> Result<Digest, Damage> {
    let unsealed = unseal(number, stored)?;
    unsealed.check_spelling(number)?;
    Ok(unsealed.hash)
}

fn broken_seal(number: u64) -> Damage {
    Damage::event(number, "is cut short or has a broken seal")
}
