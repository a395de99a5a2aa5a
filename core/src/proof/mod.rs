//! What an outsider can check: anchors, and proofs about them, as `docs/format.md` gives them.

mod anchor;
mod merkle;
mod proofs;
mod text;

pub use anchor::Anchor;
pub use merkle::{Frontier, MerkleTree};
pub use proofs::Proof;
pub use text::MAX_TEXT_BYTES;
