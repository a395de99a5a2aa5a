//! Ways to name a state of the table, and what they resolve to.

use std::fmt;

use arrow::compute::kernels::cast_utils::string_to_datetime;
use chrono::{DateTime, SecondsFormat, Utc};

use super::{History, NodeId};
use crate::error::{Error, Result};
use crate::ledger::MAIN;

const MIN_PREFIX_DIGITS: usize = 8;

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
    pub node: NodeId,
    /// The event asked for, or one that gives the same read, if there is one.
    pub as_of_event: Option<u64>,
    /// False for a time after the newest event: a commit in flight may yet come before it.
    pub settled: bool,
    /// The newest event that was taken into account.
    pub ledger_head: u64,
}

impl History {
    /// Resolves `point` as if `head` were the newest event, for a handle on `branch`.
    pub fn resolve(&self, point: Point, branch: &str, head: u64) -> Result<Resolved> {
        let on_main = |event| {
            let node = self.branches.at(MAIN, event).filter(|_| event <= head);
            let missing = || {
                Error::no_such_point(format!("event {event} doesn't exist; the newest is {head}"))
            };
            node.map(|node| (node, Some(event))).ok_or_else(missing)
        };
        let anywhere = |node| (node, self.tree[node].first_on_main.filter(|&event| event <= head));
        let branch_head = |name: &str| match name {
            MAIN => on_main(head),
            _ => self.branches.find("branch", name, head).map(anywhere),
        };
        let (node, as_of_event) = match &point {
            Point::Latest => branch_head(branch)?,
            Point::Branch(name) => branch_head(name)?,
            Point::Event(event) => on_main(*event)?,
            Point::Time(time) => on_main(self.event_at(*time, head)?)?,
            Point::Snapshot(id) => anywhere(self.find_snapshot(id, head)?),
            Point::Tag(name) => anywhere(self.tags.find("tag", name, head)?),
        };
        let settled = !matches!(point, Point::Time(time) if time > self.time_of(head));
        Ok(Resolved { point, node, as_of_event, settled, ledger_head: head })
    }

    pub(super) fn time_of(&self, event: u64) -> DateTime<Utc> {
        self.events[event as usize].body.time.utc()
    }

    /// Whether some event is from `time` or later, so that no other can come before it.
    pub fn has_event_since(&self, time: DateTime<Utc>) -> bool {
        self.events.last().is_some_and(|newest| newest.body.time.utc() >= time)
    }

    /// The last event at or before `time`.
    fn event_at(&self, time: DateTime<Utc>, head: u64) -> Result<u64> {
        let through =
            self.events[..=head as usize].partition_point(|event| event.body.time.utc() <= time);
        (through as u64).checked_sub(1).ok_or_else(|| {
            let (asked, first) =
                (time.to_rfc3339_opts(SecondsFormat::Micros, true), self.events[0].body.time);
            Error::no_such_point(format!(
                "the table didn't exist at {asked}; its first event is at {first}"
            ))
        })
    }

    fn find_snapshot(&self, id: &str, head: u64) -> Result<NodeId> {
        let prefix = id.to_ascii_lowercase();
        let known = self.snapshots().take_while(|&node| self.maker(node).body.event <= head);
        let mut ranked: Vec<_> =
            known.map(|node| (self.maker(node).hash.shared_digits(&prefix), node)).collect();
        // The best matches first, and of those the newest.
        ranked.sort_unstable_by(|a, b| b.cmp(a));
        let matches = ranked.iter().take_while(|&&(shared, _)| shared == prefix.len()).count();
        let problem = match matches {
            _ if prefix.len() < MIN_PREFIX_DIGITS => format!(
                "a snapshot id needs at least {MIN_PREFIX_DIGITS} digits, and {id:?} has fewer"
            ),
            1 => return Ok(ranked[0].1),
            0 => match self.events[..=head as usize]
                .iter()
                .find(|event| event.hash.shared_digits(&prefix) == prefix.len())
            {
                Some(event) => format!(
                    "{id:?} is event {}, a {}, which made no snapshot",
                    event.body.event, event.body.operation
                ),
                None => format!("there is no snapshot {id:?}"),
            },
            _ => format!("{matches} snapshots start with {id:?}"),
        };
        let nearby = ranked.iter().take(3).map(|&(_, node)| {
            format!("{:.16} (event {})", self.maker(node).hash, self.maker(node).body.event)
        });
        Err(Error::no_such_point(format!(
            "{problem}; the nearest are {}",
            nearby.collect::<Vec<_>>().join(", ")
        )))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::datatypes::{DataType, Field, Schema};

    use super::*;
    use crate::ledger::{Body, Digest, Event, Operation, Settings, Time};
    use crate::schema::TableSchema;

    /// Real hashes that share eight digits would take too long to find.
    #[test]
    fn an_ambiguous_prefix_names_the_snapshots_that_have_it() {
        let mut history = History::default();
        for event in 0..2 {
            let mut body = Body { event, ..Body::draft(Operation::Append, MAIN) };
            let previous = history.events().last();
            body.prev = previous.map(|previous| previous.hash);
            body.time =
                Time::after(previous.map(|previous| previous.body.time), DateTime::UNIX_EPOCH)
                    .unwrap();
            if event == 0 {
                let schema = Schema::new(vec![Field::new("a", DataType::Int8, true)]);
                body.schema = Some(Arc::new(TableSchema::from_arrow(&schema).unwrap()));
                body.settings = Some(Settings::default());
            }
            let hash = Digest::parse(format!("abababab{event}{:055}", 0)).unwrap();
            history.push(Arc::new(Event { hash, signature: None, stored_bytes: 0, body })).unwrap();
        }
        let resolve = |id: &str| history.resolve(Point::Snapshot(id.to_owned()), MAIN, 1);
        assert_eq!(
            resolve("abababab").unwrap_err().to_string(),
            "2 snapshots start with \"abababab\"; \
             the nearest are abababab10000000 (event 1), abababab00000000 (event 0)"
        );
        assert_eq!(resolve("abababab0").unwrap().as_of_event, Some(0));
    }
}
