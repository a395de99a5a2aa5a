//! Events, their hashes and the chain between them, as `docs/format.md` gives them.
//!
//! This module is pure: it takes bytes and values, and knows no store or clock.

mod body;
mod chain;
mod event;
mod json;
mod keys;
mod limits;
mod pack;
mod plain;
mod rows;
mod seal;
mod segment;
mod text;
mod time;

pub use body::{Body, Idempotency, InputInfo, MAIN, Operation, Replacement, Settings, SortKey};
pub use chain::{check_link, unlinked};
pub use event::Event;
pub use json::refuse_repeated_keys;
pub use keys::{PublicKey, Signature, SigningKey};
#[cfg(feature = "import")]
pub use limits::MAX_INPUTS;
pub use limits::{MAX_EVENT_BYTES, MAX_LISTED_RUNS, check_key, check_limits};
pub use pack::Pack;
pub use rows::RowSet;
pub use seal::{Seal, unseal};
pub use segment::Segment;
pub use time::Time;

pub use crate::digest::{Digest, Hasher, Id};
