//! Digests and random ids, each with one spelling: lower-case hex.

use std::fmt;

use serde::{Serialize, Serializer};
use sha2::{Digest as _, Sha256};

/// A SHA-256 digest, or for a block of a segment a BLAKE3 one. It prints, and parses,
/// as 64 hex digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Digest(#[doc(hidden)] pub [u8; 32]);

/// 128 random bits that name a table, a commit or a segment.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Id(pub [u8; 16]);

/// Computes a [`Digest`] piece by piece.
#[derive(Default)]
pub struct Hasher(Sha256, u64);

/// The digest and the length of some bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fingerprint {
    pub sha256: Digest,
    pub bytes: u64,
}

impl Digest {
    #[doc(hidden)]
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// A block's digest is BLAKE3, since every query pays for it. That is about four times as
    /// fast as SHA-256 where the processor has instructions for SHA-256, and more elsewhere.
    #[doc(hidden)]
    pub fn of_block(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }

    /// How many of the leading hex digits of `prefix` are this digest's.
    #[doc(hidden)]
    pub fn shared_digits(&self, prefix: &str) -> usize {
        let digits = self.0.iter().flat_map(|byte| [byte >> 4, byte & 15]);
        digits
            .zip(prefix.chars())
            .take_while(|&(digit, given)| given.to_digit(16) == Some(digit.into()))
            .count()
    }

    /// The digest's 32 bytes.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
        self.1 += bytes.len() as u64;
    }

    pub fn fingerprint(mut self) -> Fingerprint {
        Fingerprint { bytes: self.1, sha256: self.take() }
    }

    /// The digest of all that was given since the last call.
    pub fn take(&mut self) -> Digest {
        self.1 = 0;
        Digest(self.0.finalize_reset().into())
    }
}

impl std::io::Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

pub(crate) fn from_lower_hex<const N: usize>(text: &[u8]) -> Option<[u8; N]> {
    // The decoder would also take capitals, and `0x` in front.
    let is_lower = text.iter().fold(true, |all, byte| all & !byte.is_ascii_uppercase());
    const_hex::decode_to_array(text).ok().filter(|_| is_lower && text.len() == 2 * N)
}

macro_rules! spelled_in_hex {
    ($name:ident) => {
        impl $name {
            #[doc(hidden)]
            pub fn parse(text: impl AsRef<[u8]>) -> Option<Self> {
                from_lower_hex(text.as_ref()).map(Self)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(const_hex::const_encode::<_, false>(&self.0).as_str())
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
    };
}

spelled_in_hex!(Digest);
spelled_in_hex!(Id);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lower_case_hex_of_the_right_length_is_read() {
        assert_eq!(from_lower_hex(b"0a"), Some([10]));
        for text in ["", "0", "000", "0000", "0A", "0g", "0x", "0x0a"] {
            assert_eq!(from_lower_hex::<1>(text.as_bytes()), None);
        }
    }
}
