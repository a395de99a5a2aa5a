//! Ways to name a state of the table, and what they resolve to.

use std::fmt;
use std::sync::Arc;

use arrow::compute::kernels::cast_utils::string_to_datetime;
use chrono::{DateTime, SecondsFormat, Utc};
use ledgerlake_core::schema::TableSchema;
use ledgerlake_core::state::SnapshotNode;

use crate::error::{Error, Result};

/// A state of a table. A number converts to [`Point::Event`], and a time to [`Point::Time`].
///
/// ```
/// use ledgerlake::Point;
///
/// assert_eq!(Point::from(3), Point::Event(3));
/// assert_eq!(Point::at("2026-03-01 09:30:00+01:00")?, Point::at("2026-03-01 08:30")?);
/// let closing = Point::Tag("q1-close".into());
/// # Ok::<(), ledgerlake::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Point {
    /// The newest state that the handle has seen on its branch.
    #[default]
    Latest,
    /// What `main` pointed to just after this event.
    Event(u64),
    /// What was current on `main` at this instant. It is compared with commit
    /// times, never with a time in the data, and events that the handle hasn't seen count too.
    Time(DateTime<Utc>),
    /// The snapshot with this id, or this unique prefix of 8 digits or more. It
    /// may be abandoned, or on any branch.
    Snapshot(String),
    /// The snapshot with this tag.
    Tag(String),
    /// The head of this branch.
    Branch(String),
}

impl Point {
    /// A [`Point::Time`] from text such as `2026-03-01T09:30:00+01:00`. Without a
    /// zone it is UTC, and a date alone is its first instant.
    pub fn at(time: &str) -> Result<Self> {
        let time = time.trim();
        let with_seconds = time
            .split_at_checked("2026-03-01 09:30".len())
            .map(|(minute, zone)| format!("{minute}:00{zone}"));
        let parsed = string_to_datetime(&Utc, time)
            .or_else(|error| string_to_datetime(&Utc, &with_seconds.ok_or(error)?));
        parsed.map(Self::Time).map_err(|_| {
            Error::bad_input(format!(
                "{time:?} isn't one instant; \
                write it as 2026-03-01T09:30:00+01:00, or without the zone for UTC"
            ))
        })
    }
}

impl From<u64> for Point {
    fn from(event: u64) -> Self {
        Self::Event(event)
    }
}

impl From<DateTime<Utc>> for Point {
    fn from(time: DateTime<Utc>) -> Self {
        Self::Time(time)
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Latest => f.write_str("the newest state"),
            Self::Event(event) => write!(f, "event {event}"),
            Self::Time(time) => {
                write!(f, "the state at {}", time.to_rfc3339_opts(SecondsFormat::Micros, true))
            }
            Self::Snapshot(id) => write!(f, "snapshot {id}"),
            Self::Tag(name) => write!(f, "tag {name:?}"),
            Self::Branch(name) => write!(f, "branch {name:?}"),
        }
    }
}

/// The snapshot that a point stands for.
#[derive(Clone, Debug)]
pub struct Resolved {
    pub point: Point,
    pub node: Arc<SnapshotNode>,
    /// The event that made the snapshot.
    pub made_by: u64,
    pub schema: Arc<TableSchema>,
    /// The event asked for, or one that gives the same read, if there is one.
    pub as_of_event: Option<u64>,
    /// False for a time after the newest event: a commit in flight may yet come before it.
    pub settled: bool,
    /// The newest event that was taken into account.
    pub ledger_head: u64,
}

impl Resolved {
    /// The erasures through this event are part of the point, and later ones take from it. A tag and
    /// an id stand for a snapshot as it was made.
    pub fn seen(&self) -> u64 {
        match self.point {
            Point::Latest | Point::Branch(_) => self.ledger_head.max(self.made_by),
            Point::Event(_) | Point::Time(_) => self.as_of_event.unwrap_or(self.made_by),
            Point::Tag(_) | Point::Snapshot(_) => self.made_by,
        }
    }

    /// What messages call it.
    pub fn name(&self) -> String {
        match &self.point {
            Point::Latest => format!("the state after event {}", self.ledger_head),
            point => point.to_string(),
        }
    }
}
