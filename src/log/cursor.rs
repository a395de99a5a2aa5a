//! A place in the change feed.

use std::fmt;
use std::str::FromStr;

use ledgerlake_core::digest::Digest;

use super::Log;
use crate::error::{Damage, Error, Mismatch, Result};

/// The event after which a change feed starts. It prints, and parses, as `NUMBER:HASH`.
///
/// One that a feed gives has the event's hash, and is refused on a ledger that has forked. A
/// bare number converts to one that can't tell. The default lies before event 0.
///
/// [`AppendableTable::changes`](crate::AppendableTable::changes) has an example.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursor {
    event: Option<u64>,
    hash: Option<Digest>,
}

impl Cursor {
    /// The last event that lies before it.
    pub fn event(&self) -> Option<u64> {
        self.event
    }

    pub(crate) fn after(event: u64, hash: Digest) -> Self {
        Self { event: Some(event), hash: Some(hash) }
    }

    pub(crate) fn has_hash(&self) -> bool {
        self.hash.is_some()
    }

    /// Refuses a ledger that doesn't have its event.
    pub(crate) async fn check(&self, log: &Log) -> Result<()> {
        let Some((event, hash)) = self.event.zip(self.hash) else {
            return Ok(());
        };
        let found =
            if log.ensure_loaded(event).await? { Some(log.event(event).await?) } else { None };
        match found {
            Some(found) if found.hash == hash => Ok(()),
            Some(found) => {
                let problem = format!(
                    "has forked, or is another table's: its event {event} isn't the cursor's"
                );
                Err(Damage::ledger(Mismatch::Forked, problem).digests(hash, found.hash).into())
            }
            None => {
                let problem = format!("was cut off: it ends before the cursor's event {event}");
                Err(Damage::ledger(Mismatch::CutOff, problem).into())
            }
        }
    }
}

impl From<u64> for Cursor {
    fn from(event: u64) -> Self {
        Self { event: Some(event), hash: None }
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parsed = match text.trim_start_matches('\u{feff}').trim() {
            "-1" => Some(Self::default()),
            text => match text.split_once(':') {
                None => text.parse::<u64>().ok().map(Self::from),
                Some((event, hash)) => (event.parse().ok().zip(Digest::parse(hash)))
                    .map(|(event, hash)| Self { event: Some(event), hash: Some(hash) }),
            },
        };
        parsed.ok_or_else(|| {
            Error::bad_input("that is neither an event's number, nor NUMBER:HASH, nor -1")
        })
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.event, self.hash) {
            (Some(event), Some(hash)) => write!(f, "{event}:{hash}"),
            (Some(event), None) => write!(f, "{event}"),
            (None, _) => f.write_str("-1"),
        }
    }
}
