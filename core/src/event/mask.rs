//! Hides the digests of a commit's inputs, against which a guess at a row could be tested.
//!
//! They are XORed with a stream that comes from the salts of all the segments that the event
//! removes, marks and adds. So they can be read until one of those is reclaimed, and then never again.

use super::{Body, CommitInfo, Format, Segment};
use crate::digest::{Digest, Hasher, Id};

impl CommitInfo {
    pub fn has_digests(&self) -> bool {
        self.idempotency.is_some() || !self.inputs.is_empty()
    }
}

impl Body {
    /// Its record with the digests masked if they were plain, and plain if they were masked. They
    /// are left out unless `find` gives each of its segments, with its salt loaded. One of format 1 has none.
    pub fn toggle_mask<'a>(&'a self, find: impl Fn(Id) -> Option<&'a Segment>) -> CommitInfo {
        let mut info = self.info.clone();
        if self.format == Format::One || !info.has_digests() {
            return info;
        }
        let key = self.mask_key(find);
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

    /// The ids of the segments whose salts its mask is made from.
    pub fn touched(&self) -> impl Iterator<Item = Id> {
        self.changed().chain(self.added().map(|segment| segment.id))
    }

    fn mask_key<'a>(&self, find: impl Fn(Id) -> Option<&'a Segment>) -> Option<Digest> {
        let mut hasher = Hasher::default();
        hasher.update(&self.commit.0);
        for id in self.touched() {
            hasher.update(&find(id)?.salt()?.0);
        }
        Some(hasher.take())
    }
}
