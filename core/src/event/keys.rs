//! Ed25519 keys, spelled as in signed notes, so that other tools can use the same files.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_dalek::{Signer, VerifyingKey};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::text::parse_text;
use crate::digest::Digest;
use crate::error::{Error, Result};

const ED25519: u8 = 1;
const PRIVATE: &str = "PRIVATE+KEY+";
const MAX_NAME_BYTES: usize = 255;

pub type Signature = [u8; 64];

/// A key that checks signatures. It prints, and parses, as `NAME+ID+BASE64`.
#[derive(Clone, PartialEq, Eq)]
pub struct PublicKey {
    text: Arc<str>,
    id: [u8; 4],
    key: Arc<VerifyingKey>,
}

/// A private key, which signs events and anchors. It parses from the text that
/// [`reveal`](Self::reveal) gives, and `Debug` shows only its public half.
#[derive(Clone)]
pub struct SigningKey {
    public: PublicKey,
    key: Arc<ed25519_dalek::SigningKey>,
}

fn encode(key: &[u8; 32]) -> String {
    BASE64_STANDARD.encode([&[ED25519], &key[..]].concat())
}

/// The name and the bytes of `NAME+ID+BASE64`.
fn decode(text: &str) -> Option<(&str, [u8; 32])> {
    let (name, rest) = text.split_once('+')?;
    let bytes = BASE64_STANDARD.decode(rest.split_once('+')?.1).ok()?;
    Some((name, bytes.strip_prefix(&[ED25519])?.try_into().ok()?))
}

/// As it may stand in a file.
fn trimmed(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}

impl PublicKey {
    fn new(name: &str, key: VerifyingKey) -> Option<Self> {
        let is_barred = |c: char| c == '+' || c.is_whitespace() || c.is_control();
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) || name.contains(is_barred) || key.is_weak()
        {
            return None;
        }
        let hash = Digest::of(&[name.as_bytes(), b"\n", &[ED25519], key.as_bytes()].concat());
        let id = *hash.0.first_chunk()?;
        let text = format!("{name}+{}+{}", hex::encode(id), encode(key.as_bytes()));
        Some(Self { text: text.into(), id, key: key.into() })
    }

    /// Takes only the one spelling, so that keys can be compared as text.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (name, bytes) = decode(text)?;
        Self::new(name, VerifyingKey::from_bytes(&bytes).ok()?).filter(|key| *key.text == *text)
    }

    /// What its maker called it. Anyone can give a key any name.
    pub fn name(&self) -> &str {
        self.text.split('+').next().unwrap_or_default()
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// `loader+1a2b3c4d`, from the whole text of a key.
    pub(crate) fn shorten(text: &str) -> &str {
        text.match_indices('+').nth(1).map_or(text, |(at, _)| &text[..at])
    }

    /// For a message.
    pub(crate) fn list(keys: &[Self]) -> String {
        keys.iter().map(|key| Self::shorten(key.as_str())).collect::<Vec<_>>().join(", ")
    }

    pub(crate) fn id(&self) -> [u8; 4] {
        self.id
    }

    pub(crate) fn has_signed(&self, message: &[u8], signature: &Signature) -> bool {
        self.key.verify_strict(message, &ed25519_dalek::Signature::from_bytes(signature)).is_ok()
    }
}

impl SigningKey {
    pub fn from_seed(name: &str, seed: &[u8; 32]) -> Result<Self> {
        let key = ed25519_dalek::SigningKey::from_bytes(seed);
        let public = PublicKey::new(name, key.verifying_key()).ok_or_else(|| {
            Error::bad_input(format!(
                "a key's name has 1 to {MAX_NAME_BYTES} bytes, and no +, space or control character"
            ))
        })?;
        Ok(Self { public, key: key.into() })
    }

    /// The half to hand out.
    pub fn public_key(&self) -> &PublicKey {
        &self.public
    }

    /// The secret as text, `PRIVATE+KEY+NAME+ID+BASE64`. Whoever reads it can sign.
    pub fn reveal(&self) -> String {
        let (name, id) = (self.public.name(), hex::encode(self.public.id));
        format!("{PRIVATE}{name}+{id}+{}", encode(self.key.as_bytes()))
    }

    pub(crate) fn sign(&self, message: &[u8]) -> Signature {
        self.key.sign(message).to_bytes()
    }
}

/// Neither parser quotes what it refuses, which may be a secret.
impl FromStr for PublicKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(trimmed(text)).ok_or_else(|| {
            Error::bad_input(match trimmed(text).starts_with(PRIVATE) {
                true => "that is a private key, and a public one is needed",
                false => "that isn't a public key, which is spelled NAME+ID+BASE64",
            })
        })
    }
}

impl FromStr for SigningKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = trimmed(text);
        let parts = text.strip_prefix(PRIVATE).and_then(decode);
        let key = parts.and_then(|(name, seed)| Self::from_seed(name, &seed).ok());
        key.filter(|key| key.reveal() == text).ok_or_else(|| {
            Error::bad_input(match PublicKey::parse(text) {
                Some(_) => "that is a public key, and a private one is needed",
                None => "that isn't a private key, which is spelled PRIVATE+KEY+NAME+ID+BASE64",
            })
        })
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SigningKey").field(&self.public).finish()
    }
}

impl Serialize for PublicKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl<'de> Deserialize<'de> for PublicKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse_text(deserializer, "a public key", Self::parse)
    }
}
