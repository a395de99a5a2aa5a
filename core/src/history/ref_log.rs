//! Branches or tags: which snapshot each name stood for, from which event on.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::error::Error;
use crate::state::SnapshotIndex;

/// How many other names an error suggests.
const SUGGESTIONS: usize = 5;

/// From this event on, the name stands for this snapshot, or for nothing.
pub type Entry = (u64, Option<SnapshotIndex>);

#[derive(Default)]
pub struct RefLog {
    logs: BTreeMap<String, Vec<Entry>>,
}

impl RefLog {
    /// Pointing a name where it already points is no move, and isn't logged.
    pub(super) fn point(&mut self, name: &str, event: u64, node: Option<SnapshotIndex>) {
        match self.logs.get_mut(name) {
            Some(log) if log.last().is_some_and(|last| last.1 == node) => {}
            Some(log) => log.push((event, node)),
            None => _ = self.logs.insert(name.to_owned(), vec![(event, node)]),
        }
    }

    pub fn log(&self, name: &str) -> &[Entry] {
        self.logs.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn logs(&self) -> impl Iterator<Item = &[Entry]> {
        self.logs.values().map(Vec::as_slice)
    }

    /// The entry in force just after `event`.
    fn entry_at(&self, name: &str, event: u64) -> Option<Entry> {
        let log = self.log(name);
        Some(log[log.partition_point(|&(since, _)| since <= event).checked_sub(1)?])
    }

    pub fn at(&self, name: &str, event: u64) -> Option<SnapshotIndex> {
        self.entry_at(name, event)?.1
    }

    /// Every name that stood for something just after `event`, in order.
    pub fn all_at(&self, event: u64) -> impl Iterator<Item = (&str, SnapshotIndex)> {
        self.logs.keys().filter_map(move |name| Some((&name[..], self.at(name, event)?)))
    }

    /// What `name` stood for just after `event`, or an error that says what exists instead.
    pub fn find(&self, sort: &str, name: &str, event: u64) -> Result<SnapshotIndex, Error> {
        let mut message = match self.entry_at(name, event) {
            Some((_, Some(node))) => return Ok(node),
            Some((deleted, None)) => format!("the {sort} {name:?} was deleted by event {deleted}"),
            None => format!("there is no {sort} {name:?}"),
        };
        let mut others: Vec<_> = self.all_at(event).map(|(other, _)| other).collect();
        let wanted = format!("{name:.255}");
        others.sort_by_cached_key(|other| strsim::levenshtein(&wanted, other));
        let list = |names: &[&str]| {
            names.iter().map(|name| format!("{name:?}")).collect::<Vec<_>>().join(", ")
        };
        let _ = match others.len() {
            0 => write!(message, "; the table has none"),
            1..=SUGGESTIONS => write!(message, "; the table has {}", list(&others)),
            all => write!(
                message,
                "; of the table's {all}, the nearest are {}",
                list(&others[..SUGGESTIONS])
            ),
        };
        Err(Error::no_such_point(message))
    }
}
