//! Branches or tags: which snapshot each name stood for, from which event on.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::error::Error;

/// How many other names an error suggests.
const SUGGESTIONS: usize = 5;

/// From this event on, the name stands for the snapshot that that one made, or for nothing.
pub type Entry = (u64, Option<u64>);

#[derive(Default)]
pub struct RefLog {
    logs: BTreeMap<String, Vec<Entry>>,
}

impl RefLog {
    /// Pointing a name where it already points is no move, and isn't logged.
    pub(super) fn point(&mut self, name: &str, event: u64, node: Option<u64>) {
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

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.logs.keys().map(String::as_str)
    }

    /// The entry in force just after `event`.
    pub fn entry_at(&self, name: &str, event: u64) -> Option<Entry> {
        let log = self.log(name);
        Some(log[log.partition_point(|&(since, _)| since <= event).checked_sub(1)?])
    }

    pub fn at(&self, name: &str, event: u64) -> Option<u64> {
        self.entry_at(name, event)?.1
    }

    /// Every name that stood for something just after `event`, in order.
    pub fn all_at(&self, event: u64) -> impl Iterator<Item = (&str, u64)> {
        self.logs.keys().filter_map(move |name| Some((&name[..], self.at(name, event)?)))
    }
}

/// The error for a branch or a tag that doesn't exist, which says what does.
pub fn no_such_name(
    sort: &str,
    name: &str,
    deleted_by: Option<u64>,
    mut others: Vec<&str>,
) -> Error {
    let mut message = match deleted_by {
        Some(event) => format!("the {sort} {name:?} was deleted by event {event}"),
        None => format!("there is no {sort} {name:?}"),
    };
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
    Error::no_such_point(message)
}
