//! Reads a whole ledger, and goes on past whatever is wrong with it.

use std::collections::HashSet;
use std::sync::Arc;

use futures::StreamExt;
use ledgerlake_core::digest::{Digest, Id};
use ledgerlake_core::event::{Event, Link};
use ledgerlake_core::history::History;

use super::copies::Copies;
use super::segments::Segments;
use crate::error::{Damage, Error, ErrorKind, Result};
use crate::log::{Pinned, StoredEvent, Trust, Windows, decode_events, forked, list_events};
use crate::store::Store;

/// The hashes of the events from `first` on that a handle has seen.
#[derive(Default)]
pub struct Seen {
    pub first: u64,
    pub hashes: Vec<Digest>,
}

pub struct Audit {
    pub next: u64,
    /// The events before the first damage. Later ones are checked link by link.
    pub ledger: Windows,
    /// The event before `next`, if it could be read.
    pub previous: Option<Arc<Event>>,
    pub signed_events: u64,
    pub copies: Copies,
    pub segments: Segments,
    /// By the events past the first damage.
    reclaimed_later: HashSet<Id>,
    pub damage: Vec<Damage>,
    seen: Seen,
}

impl Audit {
    /// Lists the copies and the segments. Each copy is made after its events, so a later listing has those.
    pub async fn start(store: &Store, seen: Seen) -> Result<Self> {
        Ok(Self {
            next: 0,
            ledger: Windows::checking(store.clone(), History::default()),
            previous: None,
            signed_events: 0,
            copies: Copies::list(store).await?,
            segments: Segments::list(store).await?,
            reclaimed_later: HashSet::new(),
            damage: Vec::new(),
            seen,
        })
    }

    /// That holds for a segment's own file too once it has a stand-in.
    pub fn is_reclaimed(&self) -> impl Fn(Id) -> bool {
        is_reclaimed(&self.ledger, &self.reclaimed_later)
    }

    /// Collects damage, and gives up on any other error.
    pub fn note(&mut self, error: Error) -> Result<()> {
        self.damage.extend_from_slice(error.damage());
        if error.kind() == ErrorKind::Integrity { Ok(()) } else { Err(error) }
    }

    /// Goes on to the newest event.
    pub async fn read_ledger(&mut self) -> Result<()> {
        let store = self.ledger.store().clone();
        let listed = list_events(&store, self.next).await?;
        let seen = self.seen.first + self.seen.hashes.len() as u64;
        let end = listed.last().map_or(0, |newest| newest + 1).max(seen);
        while self.next < end {
            let mut events = decode_events(&store, self.next..end);
            while let Some((number, event)) = events.next().await {
                let is_gap = event.is_err() && listed.binary_search(&number).is_err();
                self.next = number + 1;
                if let Err(error) = self.take(number, event).await {
                    self.note(error)?;
                }
                self.segments.check_some(is_reclaimed(&self.ledger, &self.reclaimed_later)).await;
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

    /// Hashes the segments that are still to be, and forgets those that are reclaimed.
    pub async fn check_segments(&mut self) -> Result<()> {
        self.segments.check_rest(is_reclaimed(&self.ledger, &self.reclaimed_later)).await
    }

    /// Notes how the ledger differs from what the reader expects. What lies past a break
    /// in the chain can't be judged, and the break is on the list already.
    pub async fn hold_against(&mut self, trust: &Trust, pinned: &Pinned) -> Result<()> {
        let is_whole = self.ledger.next_event() == self.next;
        for anchor in Vec::from_iter(trust.anchors(pinned)) {
            if is_whole || anchor.last_event() < self.ledger.next_event() {
                trust.accept(&self.ledger, anchor).await.or_else(|error| self.note(error))?;
            }
        }
        match is_whole {
            true => trust.check_signed(&self.ledger).or_else(|error| self.note(error)),
            false => Ok(()),
        }
    }

    async fn take(&mut self, number: u64, stored: Result<StoredEvent>) -> Result<()> {
        let previous = self.previous.take();
        let stored = stored?;
        let event = self.previous.insert(stored.0.clone()).clone();
        self.segments.take(&event.body);
        let is_in_chain = self.ledger.next_event() == number;
        let linked = match is_in_chain {
            true => self.ledger.push(stored.clone()).await,
            false => previous.map_or(Ok(()), |it| Ok(Link::check(Some(it.link()), &event.body)?)),
        };
        if self.ledger.next_event() > number {
            self.signed_events += u64::from(event.signature.is_some());
            self.copies.take(stored).await?;
        } else {
            self.reclaimed_later.extend(event.body.reclaimed());
            self.reclaimed_later.extend(event.body.erasures().iter().map(|it| it.segment));
        }
        linked?;
        match number.checked_sub(self.seen.first).and_then(|at| self.seen.hashes.get(at as usize)) {
            Some(&seen) if seen != event.hash && self.damage.is_empty() => {
                Err(forked(number, seen, event.hash).into())
            }
            _ => Ok(()),
        }
    }
}

fn is_reclaimed(ledger: &Windows, later: &HashSet<Id>) -> impl Fn(Id) -> bool {
    |id| later.contains(&id) || ledger.state(|state| state.deleted_by(id).is_some())
}
