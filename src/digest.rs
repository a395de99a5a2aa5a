//! Digests and random ids, each with one spelling: lower-case hex.

use std::fmt;

use serde::{Serialize, Serializer};
use sha2::{Digest as _, Sha256};

/// A SHA-256 digest, or for a block of a segment a BLAKE3 one. It prints, and parses,
/// as 64 hex digits.
///
/// ```
/// let hash: ledgerlake::Digest = "9F".repeat(32).parse()?;
/// assert_eq!(format!("{hash:.8}"), "9f9f9f9f");
/// assert_eq!(hash.as_bytes(), &[0x9f; 32]);
/// # Ok::<(), ledgerlake::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Digest(pub(crate) [u8; 32]);

/// 128 random bits that name a table, a commit or a segment.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Id(pub [u8; 16]);

/// Computes a [`Digest`] piece by piece.
#[derive(Default)]
pub struct Hasher(Sha256);

impl Digest {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// A block's digest is BLAKE3, since every query pays for it. That is about four times as
    /// fast as SHA-256 where the processor has instructions for SHA-256, and more elsewhere.
    pub(crate) fn of_block(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }

    /// How many of the leading hex digits of `prefix` are this digest's.
    pub(crate) fn shared_digits(&self, prefix: &str) -> usize {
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
    }

    /// Updates two hashers by turns. Each step of SHA-256 waits for the one before,
    /// so a processor may get through two inputs together in less time than apart.
    pub fn update_both(
        (left, left_bytes): (&mut Self, &[u8]),
        (right, right_bytes): (&mut Self, &[u8]),
    ) {
        const TURN_BYTES: usize = 128;
        let together = left_bytes.len().min(right_bytes.len()) / TURN_BYTES * TURN_BYTES;
        let (lefts, rights) =
            (left_bytes.as_chunks::<TURN_BYTES>().0, right_bytes.as_chunks::<TURN_BYTES>().0);
        for (left_turn, right_turn) in lefts.iter().zip(rights) {
            left.update(left_turn);
            right.update(right_turn);
        }
        left.update(&left_bytes[together..]);
        right.update(&right_bytes[together..]);
    }

    /// The digest of all that was given since the last call.
    pub fn take(&mut self) -> Digest {
        Digest(self.0.finalize_reset().into())
    }
}

/// It has no branch for any digit, so that it is compiled to vector instructions.
/// Opening a table reads 400 digits for each event.
pub fn from_lower_hex<const N: usize>(text: &[u8]) -> Option<[u8; N]> {
    let (pairs, []) = text.as_chunks::<2>() else {
        return None;
    };
    let pairs: &[[u8; 2]; N] = pairs.try_into().ok()?;
    let is_digit = |byte: u8| (byte.wrapping_sub(b'0') < 10) | (byte.wrapping_sub(b'a') < 6);
    let value = |byte: u8| (byte & 15) + 9 * (byte >> 6);
    let is_hex = pairs.as_flattened().iter().fold(true, |all, &byte| all & is_digit(byte));
    is_hex.then(|| std::array::from_fn(|at| value(pairs[at][0]) << 4 | value(pairs[at][1])))
}

macro_rules! spelled_in_hex {
    ($name:ident) => {
        impl $name {
            pub(crate) fn parse(text: impl AsRef<[u8]>) -> Option<Self> {
                from_lower_hex(text.as_ref()).map(Self)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&hex::encode(self.0))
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
        for pair in (0..=u16::MAX).map(u16::to_be_bytes) {
            let expected =
                hex::decode(pair).ok().filter(|_| !pair.iter().any(u8::is_ascii_uppercase));
            assert_eq!(from_lower_hex::<1>(&pair).map(Vec::from), expected);
        }
        for text in ["", "0", "000", "0000"] {
            assert_eq!(from_lower_hex::<1>(text.as_bytes()), None);
        }
    }

    #[test]
    fn inputs_hashed_together_have_the_digests_that_they_have_alone() {
        let bytes: Vec<u8> = (0..5_000).map(|at| (at % 251) as u8).collect();
        for split in [0, 1, 127, 128, 129, 2_500, 5_000] {
            let ((first, second), [mut left, mut right]) =
                (bytes.split_at(split), Default::default());
            Hasher::update_both((&mut left, first), (&mut right, second));
            assert_eq!([left.take(), right.take()], [first, second].map(Digest::of), "{split}");
        }
    }
}
