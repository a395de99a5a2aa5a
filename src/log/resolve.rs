//! What a point stands for, and whether it can still be read.

use std::fmt::Display;
use std::sync::Arc;

use chrono::{DateTime, SecondsFormat, Utc};
use ledgerlake_core::digest::Id;
use ledgerlake_core::event::MAIN;
use ledgerlake_core::history::{Change, History, Snapshot};
use ledgerlake_core::schema::TableSchema;
use ledgerlake_core::state::SnapshotIndex;

use super::{Log, Point, Resolved};
use crate::error::{Error, Result};

const MIN_PREFIX_DIGITS: usize = 8;

impl Log {
    /// Reads what it takes to [`resolve`](Self::resolve) `point`. For a time, that is any newer
    /// events that may come before it.
    pub async fn load(&self, point: &Point) -> Result<()> {
        let newest = self.state(|state| state.newest());
        match point {
            Point::Time(time) if newest.is_none_or(|it| it.time.utc() < *time) => {
                self.catch_up().await
            }
            _ => Ok(()),
        }
    }

    /// Resolves a point that has been [loaded](Self::load), as if `head` were the newest event, for
    /// a handle on `branch`. DataFusion plans without awaiting, so the two steps are apart.
    pub fn resolve(&self, point: Point, branch: &str, head: u64) -> Result<Resolved> {
        self.loaded(|history| resolve(history, point, branch, head))
    }

    pub fn snapshot(&self, resolved: &Resolved) -> Arc<Snapshot> {
        let list = || Arc::new(self.loaded(|history| history.snapshot(resolved.node)));
        self.snapshots().get_or_insert(resolved.node, list).clone()
    }

    /// Refuses a snapshot that has lost any of its files.
    pub fn check_readable(&self, resolved: &Resolved, snapshot: &Snapshot) -> Result<()> {
        let around = resolved.as_of_event.unwrap_or(resolved.made_by);
        let files = snapshot.segments.iter().map(|live| live.record.id);
        match &resolved.point {
            Point::Latest => {
                let head = resolved.ledger_head;
                self.check_files(format_args!("the state after event {head}"), around, files)
            }
            point => self.check_files(point, around, files),
        }
    }

    /// Refuses `what`, which lies at the event `around`, if any of its files is reclaimed.
    pub fn check_files(
        &self,
        what: impl Display,
        around: u64,
        files: impl IntoIterator<Item = Id>,
    ) -> Result<()> {
        Ok(self.loaded(|history| history.check_files(what, around, files))?)
    }

    /// The changes to `main` from event `first` through `last`, which have been loaded, and
    /// columns that hold all their rows.
    pub fn changes(&self, first: u64, last: u64) -> Result<(TableSchema, Vec<Change>)> {
        Ok(self.loaded(|history| history.changes(first, last))?)
    }

    /// Refuses changes whose files are reclaimed.
    pub fn check_changes(&self, changes: &[Change]) -> Result<()> {
        Ok(self.loaded(|history| changes.iter().try_for_each(|it| history.check_change(it)))?)
    }
}

fn resolve(history: &History, point: Point, branch: &str, head: u64) -> Result<Resolved> {
    let on_main = |event| {
        let node = history.branches().at(MAIN, event).filter(|_| event <= head);
        let missing =
            || Error::no_such_point(format!("event {event} doesn't exist; the newest is {head}"));
        node.map(|node| (node, Some(event))).ok_or_else(missing)
    };
    let anywhere = |node| (node, history.first_on_main(node).filter(|&event| event <= head));
    let branch_head = |name: &str| match name {
        MAIN => on_main(head),
        _ => Ok(anywhere(history.branches().find("branch", name, head)?)),
    };
    let (node, as_of_event) = match &point {
        Point::Latest => branch_head(branch)?,
        Point::Branch(name) => branch_head(name)?,
        Point::Event(event) => on_main(*event)?,
        Point::Time(time) => on_main(event_at(history, *time, head)?)?,
        Point::Snapshot(id) => anywhere(find_snapshot(history, id, head)?),
        Point::Tag(name) => anywhere(history.tags().find("tag", name, head)?),
    };
    let settled = !matches!(point, Point::Time(time) if time > history.body(head).time.utc());
    let found = &history.tree()[node];
    let (made_by, schema) = (found.event, found.schema.clone());
    Ok(Resolved { point, node, made_by, schema, as_of_event, settled, ledger_head: head })
}

/// The last event at or before `time`.
fn event_at(history: &History, time: DateTime<Utc>, head: u64) -> Result<u64> {
    let known = &history.events()[..=head as usize];
    let through = known.partition_point(|event| event.body.time.utc() <= time);
    (through as u64).checked_sub(1).ok_or_else(|| {
        let (asked, first) =
            (time.to_rfc3339_opts(SecondsFormat::Micros, true), known[0].body.time);
        Error::no_such_point(format!(
            "the table didn't exist at {asked}; its first event is at {first}"
        ))
    })
}

fn find_snapshot(history: &History, id: &str, head: u64) -> Result<SnapshotIndex> {
    let (prefix, tree) = (id.to_ascii_lowercase(), history.tree());
    let known = tree.all().take_while(|&node| tree[node].event <= head);
    let mut ranked: Vec<_> =
        known.map(|node| (tree[node].id.shared_digits(&prefix), node)).collect();
    // The best matches first, and of those the newest.
    ranked.sort_unstable_by(|a, b| b.cmp(a));
    let matches = ranked.iter().take_while(|&&(shared, _)| shared == prefix.len()).count();
    let problem = match matches {
        _ if prefix.len() < MIN_PREFIX_DIGITS => {
            format!("a snapshot id needs at least {MIN_PREFIX_DIGITS} digits, and {id:?} has fewer")
        }
        1 => return Ok(ranked[0].1),
        0 => match history.events()[..=head as usize]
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
    let nearby = ranked.iter().take(3).map(|&(_, node)| &tree[node]);
    let nearby: Vec<_> = nearby.map(|it| format!("{:.16} (event {})", it.id, it.event)).collect();
    Err(Error::no_such_point(format!("{problem}; the nearest are {}", nearby.join(", "))))
}

#[cfg(test)]
mod tests {
    use arrow::datatypes::{DataType, Field, Schema};
    use ledgerlake_core::digest::Digest;
    use ledgerlake_core::event::{Action, Body, Event, Operation, Settings, Time};

    use super::*;

    /// Real hashes that share eight digits would take too long to find.
    #[test]
    fn an_ambiguous_prefix_names_the_snapshots_that_have_it() {
        let mut history = History::default();
        let schema = Schema::new(vec![Field::new("a", DataType::Int8, true)]);
        let schema = Action::SetSchema(TableSchema::from_arrow(&schema).unwrap().into());
        let create = vec![Action::Create(Settings::default()), schema];
        for (event, actions) in (0..).zip([create, vec![Action::Add(Vec::new())]]) {
            let previous = history.state().newest();
            let mut body = Body { event, ..Body::draft(Operation::Append, MAIN, actions) };
            body.tree = history.state().merkle_root();
            body.prev = previous.map(|previous| previous.hash);
            body.time = Time::after(previous.map(|it| it.time), DateTime::UNIX_EPOCH).unwrap();
            let hash = Digest::parse(format!("abababab{event}{:055}", 0)).unwrap();
            history.push(Arc::new(Event { hash, signature: None, stored_bytes: 0, body })).unwrap();
        }
        let resolve = |id: &str| resolve(&history, Point::Snapshot(id.to_owned()), MAIN, 1);
        assert_eq!(
            resolve("abababab").unwrap_err().to_string(),
            "2 snapshots start with \"abababab\"; \
             the nearest are abababab10000000 (event 1), abababab00000000 (event 0)"
        );
        assert_eq!(resolve("abababab0").unwrap().as_of_event, Some(0));
    }
}
