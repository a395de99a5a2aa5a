//! The link from one event to the next.

use super::{Body, Event};
use crate::error::Damage;

/// Checks that `next` continues the ledger whose newest event is `previous`.
pub fn check_link(previous: Option<&Event>, next: &Body) -> Result<(), Damage> {
    let broken = |problem: &str| Damage::event(next.event, problem);
    let Some(previous) = previous else {
        return match next.prev {
            None => Ok(()),
            Some(_) => Err(broken("comes first, but links to an earlier event")),
        };
    };
    if next.table != previous.body.table {
        return Err(broken("belongs to another table than the event before it"));
    }
    match next.prev {
        None => Err(broken("doesn't link to the event before it")),
        Some(linked) if linked != previous.hash => {
            let problem = format!("isn't the one that event {} links to", next.event);
            Err(Damage::event(previous.body.event, problem).digests(linked, previous.hash))
        }
        Some(_) if next.time <= previous.body.time => {
            Err(broken("isn't later than the event before it"))
        }
        Some(_) => Ok(()),
    }
}
