//! What an integrity error found.

use std::fmt;

use crate::ledger::{Digest, Pack};

/// The stored object that failed a check.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Subject {
    /// The event with this number.
    Event(u64),
    /// The segment at this path inside the table, such as `data/<id>.parquet`.
    Segment(String),
    /// The pack that is a copy of these events.
    Pack {
        /// The number of its first event.
        first: u64,
        /// The number of its last.
        last: u64,
    },
}

/// One place where what is stored differs from what is on record.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// The event, segment or pack.
    pub subject: Subject,
    /// What is wrong with it, in words.
    pub problem: String,
    /// The digest on record, where two digests disagree.
    pub expected: Option<Digest>,
    /// The digest that was found in its place.
    pub found: Option<Digest>,
    in_block: bool,
}

impl Damage {
    pub(crate) fn new(subject: Subject, problem: impl Into<String>) -> Self {
        Self { subject, problem: problem.into(), expected: None, found: None, in_block: false }
    }

    pub(crate) fn event(number: u64, problem: impl Into<String>) -> Self {
        Self::new(Subject::Event(number), problem)
    }

    pub(crate) fn digests(self, expected: Digest, found: Digest) -> Self {
        Self { expected: Some(expected), found: Some(found), ..self }
    }

    pub(crate) fn block_digests(self, expected: Digest, found: Digest) -> Self {
        Self { in_block: true, ..self.digests(expected, found) }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Event(number) => write!(f, "event {number}"),
            Self::Segment(path) => write!(f, "segment {path}"),
            Self::Pack { first, last } => write!(f, "pack {}", Pack::path_of(*first, *last)),
        }
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.subject, self.problem)?;
        match (self.expected, self.found) {
            (Some(expected), Some(found)) => {
                let algorithm = if self.in_block { "BLAKE3" } else { "SHA-256" };
                write!(f, " (expected {algorithm} {expected}, found {found})")
            }
            _ => Ok(()),
        }
    }
}
