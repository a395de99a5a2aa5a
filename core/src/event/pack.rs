//! Packs: copies of a run of events in one object, for fast opening.
//!
//! A pack is the events' stored bytes, one after another, so the chain check is
//! the same with it or without it.

use std::ops::Range;
use std::sync::Arc;

use super::{Event, INTERVAL, Link};
use crate::error::{Damage, Error, Result};

/// The newest events' bounds go into small runs, which a large one then replaces. Release 0.1
/// packed the events themselves that way too.
const SMALL: u64 = 25;
const LARGE: u64 = INTERVAL;

/// The events that a pack holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pack {
    first: u64,
    end: u64,
}

impl Pack {
    /// Whether the commit of this event completes a small run.
    pub fn is_due_after(event: u64) -> bool {
        (event + 1).is_multiple_of(SMALL)
    }

    /// The small pack that has this event, or will.
    pub fn small_around(event: u64) -> Self {
        Self::around(event, SMALL)
    }

    pub fn large_around(event: u64) -> Self {
        Self::around(event, LARGE)
    }

    fn around(event: u64, size: u64) -> Self {
        let first = event - event % size;
        Self { first, end: first + size }
    }

    pub fn is_small(self) -> bool {
        self.end - self.first == SMALL
    }

    /// Where the large pack before the one that holds this event starts.
    pub fn start_of_recent(event: u64) -> u64 {
        (event - event % LARGE).saturating_sub(LARGE)
    }

    /// The fewest packs that cover as many of the first `events` as packs can, in order.
    pub fn covering(events: u64) -> impl Iterator<Item = Self> {
        let in_large = events - events % LARGE;
        Self::cut(0..in_large, LARGE).chain(Self::cut(in_large..events - events % SMALL, SMALL))
    }

    fn cut(events: Range<u64>, size: u64) -> impl Iterator<Item = Self> {
        events.step_by(size as usize).map(move |first| Self { first, end: first + size })
    }

    /// The small packs that a large one replaces.
    pub fn parts(self) -> impl Iterator<Item = Self> {
        Self::cut(self.events(), SMALL).filter(move |part| *part != self)
    }

    pub fn events(self) -> Range<u64> {
        self.first..self.end
    }

    pub fn path(self) -> String {
        format!("_packs/{:012}-{:012}.jsonl", self.first, self.end - 1)
    }

    /// The pack that belongs at this path. Any other name is none of ours.
    pub fn at(path: &str) -> Option<Self> {
        let first: u64 = path.strip_prefix("_packs/")?.get(..12)?.parse().ok()?;
        let aligned = [SMALL, LARGE].into_iter().filter(|&size| first.is_multiple_of(size));
        aligned.map(|size| Self { first, end: first + size }).find(|pack| pack.path() == path)
    }

    /// Where the bounds of the segments that its events added are copied to.
    pub fn bounds_path(self) -> String {
        self.path().replacen("_packs/", "_bounds/", 1)
    }

    pub fn of_bounds_at(path: &str) -> Option<Self> {
        Self::at(&format!("_packs/{}", path.strip_prefix("_bounds/")?))
    }

    pub fn damage(self, problem: impl std::fmt::Display) -> Error {
        Damage::copy(self.path(), problem).into()
    }

    /// The stored bytes of each event, unchecked.
    pub fn split(self, mut stored: &[u8]) -> Result<Vec<&[u8]>> {
        let mut events = Vec::new();
        while events.len() as u64 <= self.end - self.first
            && let Some(seal_end) = memchr::memchr_iter(b'\n', stored).nth(1)
        {
            let event;
            (event, stored) = stored.split_at(seal_end + 1);
            events.push(event);
        }
        if events.len() as u64 != self.end - self.first || !stored.is_empty() {
            return Err(self.damage("it doesn't hold the events that its name says"));
        }
        Ok(events)
    }

    /// The events, each sound and linked to the one before. That they belong to
    /// the table shows only once the newest event links back to them. Their signatures
    /// are not checked.
    pub fn decode(self, stored: &[u8]) -> Result<Vec<Arc<Event>>> {
        let (mut events, path) = (Vec::<Arc<Event>>::new(), self.path());
        for (number, stored) in self.events().zip(self.split(stored)?) {
            let event = Event::decode_in_copy(&path, number, stored)?;
            if let Some(previous) = events.last() {
                Link::check(Some(previous.link()), &event.body)
                    .map_err(|damage| self.damage(damage))?;
            }
            events.push(event);
        }
        Ok(events)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_packs_come_first_and_the_newest_events_are_left_over() {
        let covered = |events| Pack::covering(events).map(Pack::events).collect::<Vec<_>>();
        assert!(covered(24).is_empty());
        assert_eq!(covered(2_074), [0..1_000, 1_000..2_000, 2_000..2_025, 2_025..2_050]);
    }

    #[test]
    fn only_our_own_names_are_packs() {
        assert!(Pack::covering(1_050).all(|pack| Pack::at(&pack.path()) == Some(pack)));
        for name in [
            "000000000001-000000000025",
            "000000000000-000000000025",
            "+00000000000-000000000024",
            "0-24",
        ] {
            assert_eq!(Pack::at(&format!("_packs/{name}.jsonl")), None);
        }
    }
}
