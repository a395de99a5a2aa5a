//! Keys, anchors, timestamps and proofs as users hold them. The core has their formats and their checks.

mod anchor;
mod attestation;
mod keys;
mod proof;
mod services;
mod timestamp;

pub use anchor::Anchor;
pub use attestation::{Attestation, Attesters, WitnessKey};
pub use keys::{PublicKey, SigningKey};
pub use proof::{Proof, ProofCheck};
pub use services::{AnchorOptions, Answer, Service};
pub use timestamp::TsaCertificate;
