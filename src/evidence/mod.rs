//! Keys, anchors and proofs as users hold them. The core has their formats and their checks.

mod anchor;
mod keys;
mod proof;

pub use anchor::Anchor;
pub use keys::{PublicKey, SigningKey};
pub use proof::Proof;
