//! The link from one event to the next.

use serde::{Deserialize, Serialize};

use super::{Body, Format, Time};
use crate::digest::{Digest, Id};
use crate::error::Damage;

/// All that the next event needs to know of the newest.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub format: Format,
    pub table: Id,
    pub event: u64,
    pub hash: Digest,
    pub time: Time,
}

impl Link {
    /// Checks that `next` continues the ledger whose newest event is `previous`.
    pub fn check(previous: Option<Self>, next: &Body) -> Result<(), Damage> {
        let broken = |problem: &str| Damage::event(next.event, problem);
        let Some(previous) = previous else {
            return match next.prev {
                None => Ok(()),
                Some(_) => Err(broken("comes first, but links to an earlier event")),
            };
        };
        if next.table != previous.table {
            return Err(broken("belongs to another table than the event before it"));
        }
        match next.prev {
            None => Err(broken("doesn't link to the event before it")),
            Some(linked) if linked != previous.hash => {
                Err(unlinked(previous.event, linked, previous.hash))
            }
            Some(_) if next.time <= previous.time => {
                Err(broken("isn't later than the event before it"))
            }
            Some(_) => Ok(()),
        }
    }
}

/// The damage to an event whose hash isn't the one that the next event has for it.
pub fn unlinked(number: u64, linked: Digest, found: Digest) -> Damage {
    let problem = format!("isn't the one that event {} links to", number + 1);
    Damage::event(number, problem).digests(linked, found)
}
