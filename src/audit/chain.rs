//! Reads a whole ledger, and goes on past whatever is wrong with it.

use std::collections::HashSet;
use std::sync::Arc;

use futures::StreamExt;
use ledgerlake_core::digest::{Digest, Id};
use ledgerlake_core::event::{Event, Link, Pack, Segment};
use ledgerlake_core::history::History;

use crate::error::{Damage, Error, ErrorKind, Result};
use crate::log::{Pinned, Trust, bounds_lines, cut_off, decode_events, forked, list_events};
use crate::store::Store;

#[derive(Default)]
pub struct Audit {
    pub next: u64,
    /// The events before the first damage. Later ones are checked link by link.
    pub history: History,
    /// The event before `next`, if it could be read.
    pub previous: Option<Arc<Event>>,
    /// Each with the event that added it.
    pub segments: Vec<(u64, Arc<Segment>)>,
    pub reclaimed: HashSet<Id>,
    pub damage: Vec<Damage>,
}

impl Audit {
    pub fn unreclaimed(&self) -> Vec<Arc<Segment>> {
        let all = self.segments.iter().map(|(_, segment)| segment);
        all.filter(|segment| !self.reclaimed.contains(&segment.id)).cloned().collect()
    }

    /// Collects damage, and gives up on any other error.
    pub fn note(&mut self, error: Error) -> Result<()> {
        self.damage.extend_from_slice(error.damage());
        if error.kind() == ErrorKind::Integrity { Ok(()) } else { Err(error) }
    }

    pub async fn read_ledger(&mut self, store: &Store, seen: &[Digest]) -> Result<()> {
        let listed = list_events(store, self.next).await?;
        let end = listed.last().map_or(0, |newest| newest + 1).max(seen.len() as u64);
        while self.next < end {
            let mut events = decode_events(store, self.next..end);
            while let Some((number, event)) = events.next().await {
                let is_gap = event.is_err() && listed.binary_search(&number).is_err();
                self.next = number + 1;
                if let Err(error) = self.take(number, event, seen.get(number as usize)) {
                    self.note(error)?;
                }
                if is_gap {
                    // One report covers a gap, however long.
                    self.next = listed
                        .get(listed.partition_point(|&at| at <= number))
                        .copied()
                        .unwrap_or(end);
                    if let Some(gap) = self.damage.last_mut().filter(|_| self.next > number + 1) {
                        gap.problem =
                            format!("{}, as are all through event {}", gap.problem, self.next - 1)
                                .into();
                    }
                    break;
                }
            }
        }
        Ok(())
    }

    /// Notes how the ledger differs from what the reader expects. What lies past a break
    /// in the chain can't be judged, and the break is on the list already.
    pub fn hold_against(&mut self, trust: &Trust, pinned: &Pinned) -> Result<()> {
        let is_whole = self.history.next_event() == self.next;
        for anchor in trust.anchors(pinned) {
            if is_whole || anchor.last_event() < self.history.next_event() {
                trust.accept(&self.history, anchor).or_else(|error| self.note(error))?;
            }
        }
        match is_whole {
            true => trust.check_keys(&self.history).or_else(|error| self.note(error)),
            false => Ok(()),
        }
    }

    /// Compares a pack's events with those of the ledger, as far as that is sound.
    pub fn check_copies(&self, pack: Pack, copies: &[Arc<Event>]) -> Result<()> {
        let differs = |copy: &&Arc<Event>| {
            self.history
                .events()
                .get(copy.body.event as usize)
                .is_some_and(|own| (own.hash, &own.signature) != (copy.hash, &copy.signature))
        };
        match copies.iter().find(differs) {
            Some(copy) => Err(pack
                .damage(format_args!("its event {} isn't the ledger's", copy.body.event))
                .into()),
            None if !copies.is_empty() && pack.events().end > self.next => {
                Err(cut_off(pack, self.next).into())
            }
            None => Ok(()),
        }
    }

    /// The copy for the newest run of events may have grown since they were read.
    pub fn check_bounds(&self, run: Pack, copy: &[u8]) -> Result<()> {
        let Some(events) =
            self.history.events().get(run.events().start as usize..run.events().end as usize)
        else {
            return Ok(());
        };
        let added = events.iter().flat_map(|event| event.body.added());
        let known: HashSet<_> = added.filter_map(|record| record.bounds_sha256).collect();
        match bounds_lines(copy).all(|(digest, _)| known.contains(&digest)) {
            true => Ok(()),
            false => {
                Err(Damage::copy(run.bounds_path(), "it has a line that is no segment's").into())
            }
        }
    }

    fn take(
        &mut self,
        number: u64,
        event: Result<Arc<Event>>,
        seen: Option<&Digest>,
    ) -> Result<()> {
        let previous = self.previous.take();
        let event = event?;
        self.previous = Some(event.clone());
        let possible = event.body.added().filter(|segment| segment.check().is_ok());
        self.segments.extend(possible.map(|segment| (number, segment.clone())));
        self.reclaimed.extend(event.body.reclaimed());
        if self.history.next_event() == number {
            self.history.push(event.clone())?;
        } else if previous.is_some() {
            Link::check(previous.map(|previous| previous.link()), &event.body)?;
        }
        match seen {
            Some(&seen) if seen != event.hash && self.damage.is_empty() => {
                Err(forked(number, seen, event.hash).into())
            }
            _ => Ok(()),
        }
    }
}
