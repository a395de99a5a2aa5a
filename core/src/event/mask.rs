//! Hides the digests of a commit's inputs, against which a guess at a row could be tested.
//!
//! They are XORed with a stream that comes from the salts of all the segments that hold the input's
//! rows, or that the event removes or marks. So they can be read until one of those is reclaimed or
//! has cells erased, and then never again.

use super::{Body, CommitInfo, Format};
use crate::digest::{Digest, Hasher};

impl CommitInfo {
    pub fn has_digests(&self) -> bool {
        self.idempotency.is_some() || !self.inputs.is_empty()
    }
}

impl Body {
    /// Its record with the digests masked if they were plain, and plain if they were masked. They are
    /// left out unless each segment of its mask has a salt, which one of format 1 hasn't.
    pub fn toggle_mask(&self, salts: impl IntoIterator<Item = Option<Digest>>) -> CommitInfo {
        let mut info = self.info.clone();
        if self.format == Format::One || !info.has_digests() {
            return info;
        }
        let key = self.mask_key(salts);
        let toggle = |position: u64, digest: &mut Option<Digest>| {
            *digest = digest.zip(key).map(|(digest, key)| {
                let pad = Digest::of(&[&key.0[..], &position.to_be_bytes()].concat());
                Digest(std::array::from_fn(|at| digest.0[at] ^ pad.0[at]))
            });
        };
        info.idempotency.iter_mut().for_each(|it| toggle(0, &mut it.input_sha256));
        (1..).zip(&mut info.inputs).for_each(|(position, it)| toggle(position, &mut it.sha256));
        info
    }

    fn mask_key(&self, salts: impl IntoIterator<Item = Option<Digest>>) -> Option<Digest> {
        let mut hasher = Hasher::default();
        hasher.update(&self.commit.0);
        for salt in salts {
            hasher.update(&salt?.0);
        }
        Some(hasher.take())
    }
}
