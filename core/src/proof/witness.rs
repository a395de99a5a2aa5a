//! The keys of witnesses, and their [cosignatures](https://c2sp.org/tlog-cosignature) of anchors.

use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_dalek::{Signature, VerifyingKey};

use crate::digest::Digest;
use crate::error::{Error, Result};

const ED25519: u8 = 1;
const COSIGNATURE: u8 = 4;
const ML_DSA: u8 = 6;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WitnessKey {
    text: String,
    id: [u8; 4],
    key: VerifyingKey,
}

impl WitnessKey {
    pub fn name(&self) -> &str {
        self.text.split('+').next().unwrap_or_default()
    }

    /// A cosignature doesn't cover its key's name, so two names for one key are one witness.
    pub fn is_same(&self, other: &Self) -> bool {
        self.key == other.key
    }

    pub(super) fn id(&self) -> [u8; 4] {
        self.id
    }

    /// The seconds since 1970 that `cosignature` states, if it holds for this text of an anchor.
    pub(super) fn cosigned_at(&self, anchor: &str, cosignature: &[u8]) -> Option<i64> {
        let (time, signature) = cosignature.split_first_chunk()?;
        let time = i64::try_from(u64::from_be_bytes(*time)).ok()?;
        let message = format!("cosignature/v1\ntime {time}\n{anchor}");
        let signature = Signature::from_slice(signature).ok()?;
        self.key.verify_strict(message.as_bytes(), &signature).ok().map(|()| time)
    }
}

impl FromStr for WitnessKey {
    type Err = Error;

    /// Some witnesses publish their key as one for plain notes, so that spelling counts too.
    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}').trim();
        let malformed =
            || Error::bad_input("that isn't a witness's key, which is spelled NAME+ID+BASE64");
        let [name, id, bytes] = Vec::from_iter(text.splitn(3, '+'))[..] else {
            return Err(malformed());
        };
        let bytes = BASE64_STANDARD.decode(bytes).map_err(|_| malformed())?;
        let (kind, key) = match bytes.split_first() {
            Some((&kind @ (ED25519 | COSIGNATURE), key)) => (kind, key),
            Some((&ML_DSA, _)) => {
                return Err(Error::bad_input(
                    "that key is for ML-DSA; give the witness's Ed25519 key",
                ));
            }
            _ => return Err(malformed()),
        };
        let id_as = |kind: u8| {
            let hash = Digest::of(&[name.as_bytes(), b"\n", &[kind], key].concat());
            std::array::from_fn::<u8, 4, _>(|at| hash.0[at])
        };
        let is_sound = |key: &VerifyingKey| !key.is_weak() && hex::encode(id_as(kind)) == id;
        let parsed = VerifyingKey::try_from(key).ok().filter(is_sound).ok_or_else(malformed)?;
        Ok(Self { text: text.to_owned(), id: id_as(COSIGNATURE), key: parsed })
    }
}

impl fmt::Display for WitnessKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}
