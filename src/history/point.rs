//! Ways to name a state of the table, and what they resolve to.

use std::fmt;

use super::{History, NodeId};
use crate::error::{Error, Result};

/// A state of a table. A number converts to [`Point::Event`].
///
/// ```
/// use ledgerlake::Point;
///
/// assert_eq!(Point::from(3), Point::Event(3));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Point {
    /// The newest state that the handle has seen.
    #[default]
    Latest,
    /// What `main` pointed to just after this event.
    Event(u64),
}

impl From<u64> for Point {
    fn from(event: u64) -> Self {
        Self::Event(event)
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Latest => f.write_str("the newest state"),
            Self::Event(event) => write!(f, "event {event}"),
        }
    }
}

/// The snapshot that a point stands for.
#[derive(Clone, Debug)]
pub struct Resolved {
    pub point: Point,
    pub node: NodeId,
    /// The event asked for, or one that gives the same read.
    pub as_of_event: Option<u64>,
    /// Whether no later commit can change this answer.
    pub settled: bool,
    /// The newest event that was taken into account.
    pub ledger_head: u64,
}

impl History {
    /// Resolves `point` as if `head` were the newest event.
    pub fn resolve(&self, point: Point, head: u64) -> Result<Resolved> {
        let event = match point {
            Point::Latest => head,
            Point::Event(event) => event,
        };
        let node = self.main_at(event).filter(|_| event <= head).ok_or_else(|| {
            Error::no_such_point(format!("event {event} doesn't exist; the newest is {head}"))
        })?;
        Ok(Resolved { point, node, as_of_event: Some(event), settled: true, ledger_head: head })
    }
}
