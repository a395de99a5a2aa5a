//! The pure core of [ledgerlake](https://docs.rs/ledgerlake): values go in, and values come out.
//! It has no store, clock, randomness or query engine.
//!
//! Programs depend on `ledgerlake`, which re-exports what they need. The rest of this crate may
//! change in any release.
//!
//! | module | has |
//! | --- | --- |
//! | [`schema`] | columns with ids, their changes, and bounds |
//! | [`event`] | events as lists of actions, and their bytes, seals and packs |
//! | [`cells`] | the salted hashes of a personal column's cells |
//! | [`checkpoint`] | the parts in which a state is stored |
//! | [`state`] | [`TableState`](state::TableState), whose `apply` has every rule that an event must keep |
//! | [`history`] | a run of events with their state, for questions about the past |
//! | [`proof`] | the Merkle tree, anchors and proofs |

#![forbid(unsafe_code)]

pub mod cells;
pub mod checkpoint;
pub mod digest;
pub mod error;
pub mod event;
pub mod history;
pub mod proof;
pub mod schema;
pub mod state;
#[cfg(test)]
mod testing;
