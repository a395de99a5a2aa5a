//! What an outsider can check: anchors, and proofs about them, as `docs/format.md` gives them.

mod anchor;
mod compact_range;
mod merkle;
mod proofs;
mod text;
mod witness;

pub use anchor::Anchor;
pub use compact_range::CompactRange;
pub use merkle::MerkleTree;
pub use proofs::Proof;
pub use text::MAX_TEXT_BYTES;
pub use witness::WitnessKey;
