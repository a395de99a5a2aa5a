//! Digests and random ids, each with one spelling: lower-case hex.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest as _, Sha256};

use super::json::parse_text;

/// A SHA-256 digest. It prints as 64 lower-case hex digits.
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

    /// The digest of each block of `bytes`. The last block may be shorter.
    pub(crate) fn of_blocks(bytes: &[u8], block_size: usize) -> impl Iterator<Item = Self> {
        bytes.chunks(2 * block_size).flat_map(move |pair| {
            let (first, second) = pair.split_at(block_size.min(pair.len()));
            let (mut left, mut right) = (Hasher::default(), Hasher::default());
            Hasher::update_both((&mut left, first), (&mut right, second));
            std::iter::once(left.take()).chain((!second.is_empty()).then(|| right.take()))
        })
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
    /// so the processor gets through two inputs together in less time than apart.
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
fn from_lower_hex<const N: usize>(text: &[u8]) -> Option<[u8; N]> {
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
    ($name:ident, $expected:literal) => {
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

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                parse_text(deserializer, $expected, |text| Self::parse(text))
            }
        }
    };
}

spelled_in_hex!(Digest, "64 lower-case hex digits");
spelled_in_hex!(Id, "32 lower-case hex digits");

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
    fn blocks_hashed_in_pairs_have_the_digests_that_they_have_alone() {
        let bytes: Vec<u8> = (0..5_000).map(|at| (at % 251) as u8).collect();
        for block_size in [1_000, 1_024] {
            for length in [0, 1, 1_023, 1_024, 1_025, 1_200, 2_048, 3_000, 5_000] {
                let alone = bytes[..length].chunks(block_size).map(Digest::of);
                assert!(
                    Digest::of_blocks(&bytes[..length], block_size).eq(alone),
                    "{length} by {block_size}"
                );
            }
        }
    }
}
