//! Reads a whole ledger, and goes on past whatever is wrong with it.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use futures::StreamExt;
use ledgerlake_core::digest::{Digest, Id};
use ledgerlake_core::event::{Body, Event, Link};
use ledgerlake_core::history::History;
use ledgerlake_core::proof::Anchor;

use super::copies::Copies;
use super::segments::Segments;
use crate::error::{Damage, Error, ErrorKind, Mismatch, Result, Subject};
use crate::log::{Pinned, StoredEvent, Trust, Windows, decode_events, forked, list_events};
use crate::store::Store;

/// The hashes of the events from `first` on that a handle has seen.
#[derive(Default)]
pub struct Seen {
    pub first: u64,
    pub hashes: Vec<Digest>,
}

/// An event that [admits](crate::AppendableTable::record_loss) that the ledger lost the events of an anchor.
///
/// It is its writer's word. A reader who has that anchor is still refused.
///
/// [`AppendableTable::record_loss`](crate::AppendableTable::record_loss) has an example.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RecordedLoss {
    /// Its number.
    pub event: u64,
    /// When it was committed.
    pub time: DateTime<Utc>,
    /// The last event of that anchor.
    pub lost_through: u64,
    /// Who its writer said they were.
    pub author: Option<String>,
    /// What they said about it.
    pub message: Option<String>,
}

impl RecordedLoss {
    pub(crate) fn of(body: &Body) -> Option<Self> {
        let (lost_through, info) = (body.lost_anchor()?.0, &body.info);
        let (author, message) = (info.author.clone(), info.message.clone());
        Some(Self { event: body.event, time: body.time.utc(), lost_through, author, message })
    }
}

impl fmt::Display for RecordedLoss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { event, lost_through, .. } = self;
        write!(
            f,
            "event {event} puts on record the loss of events that an anchor through event {lost_through} covered"
        )?;
        self.message.iter().try_for_each(|message| write!(f, " ({:?})", format!("{message:.200}")))
    }
}

pub struct Audit {
    pub next: u64,
    /// The events before the first damage. Later ones are checked link by link.
    pub ledger: Windows,
    /// The event before `next`, if it could be read.
    pub previous: Option<Arc<Event>>,
    pub signed_events: u64,
    /// Each with the root of its anchor.
    pub losses: Vec<(RecordedLoss, Digest)>,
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
            losses: Vec::new(),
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
    /// `own` is an export's anchor.
    pub async fn hold_against(
        &mut self,
        trust: &Trust,
        pinned: &Pinned,
        own: Option<&Anchor>,
    ) -> Result<()> {
        let (is_whole, before) = (self.ledger.next_event() == self.next, self.damage.len());
        for anchor in Vec::from_iter(trust.anchors(pinned)) {
            if is_whole || anchor.last_event() < self.ledger.next_event() {
                trust
                    .accept(&self.ledger, anchor)
                    .await
                    .or_else(|error| self.note(self.with_loss(anchor, error)))?;
            }
        }
        if !is_whole {
            return Ok(());
        }
        if let Some(own) = own {
            self.ledger.check_extends(own).await.or_else(|error| self.note(error))?;
        }
        let extends_all = self.damage.len() == before;
        trust.check_signed(&self.ledger).or_else(|error| self.note(error))?;
        let attestations = trust.attest(own).or_else(|error| self.note(error).map(|()| &[][..]))?;
        for attested in attestations.iter().take(if extends_all { usize::MAX } else { 0 }) {
            self.ledger.check_times(attested).await.or_else(|error| self.note(error))?;
        }
        Ok(())
    }

    /// Adds to the refusal of an anchor what the ledger admits of it.
    fn with_loss(&self, anchor: &Anchor, error: Error) -> Error {
        let [
            Damage {
                subject: Subject::Ledger(how @ (Mismatch::CutOff | Mismatch::Forked)),
                problem,
                ..
            },
        ] = error.damage()
        else {
            return error;
        };
        let admitted =
            match (self.losses.iter().find(|it| it.1 == anchor.root()), self.losses.last()) {
                (Some((loss, _)), _) => format!("{loss}, and this is that anchor"),
                (_, Some((loss, _))) => format!("{loss}, but that is another anchor"),
                _ => return error,
            };
        Damage::ledger(*how, format!("{problem}; {admitted}")).into()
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
            self.losses
                .extend(RecordedLoss::of(&event.body).zip(event.body.lost_anchor().map(|it| it.1)));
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
