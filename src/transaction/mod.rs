//! How any change gets into the ledger.
//!
//! An operation fills in a [`Transaction`]: the state that it started from, what it read, and its
//! actions. The one commit loop then checks it against the events that it missed, and creates
//! the next event. An operation thus knows nothing of races or stores.

mod attempts;
mod commit;
mod conflicts;
mod idempotency;
mod keys;
mod settle;
mod staged;
mod stamp;
mod step;
mod writes;

pub use attempts::Attempts;
pub use commit::expect_event;
pub use conflicts::{as_conflict, is_overtaken};
pub use idempotency::{has_key, idempotent, repeat, unless_repeated};
pub use keys::{KnownKeys, NewKeys};
pub use settle::{settle, settle_all};
pub use staged::Transaction;
pub use stamp::{check_may_do, check_writer, stamp};
