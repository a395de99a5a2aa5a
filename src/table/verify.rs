//! Checking everything that is on record, and listing all that is wrong.

use std::collections::HashSet;
use std::sync::Arc;

use futures::StreamExt;

use super::AppendableTable;
use super::ledger::{forked, no_such_table};
use super::opening::{cut_off, decode_events, read_packs};
use crate::error::{Damage, Error, ErrorKind, Result};
use crate::history::History;
use crate::ledger::{Digest, Event, Id, Pack, Segment, check_link};
use crate::segment::{Files, Recheck};
use crate::store::Store;

/// What [`AppendableTable::verify`] checked and found sound.
///
/// The table is then self-consistent. That doesn't show that no events were cut
/// off the end, or that it wasn't rewritten whole: for that, keep `head_hash`
/// somewhere else and compare it with the log later.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verified {
    /// How many events the ledger has.
    pub events: u64,
    /// The hash of the newest.
    pub head_hash: Digest,
    /// How many packs were compared with them.
    pub packs: u64,
    /// How many segments were hashed: all that weren't reclaimed.
    pub segments: u64,
    /// Their size in bytes.
    pub bytes: u64,
}

impl AppendableTable {
    /// Reads and hashes every event, pack and unreclaimed segment in the store,
    /// also those of commits that this handle hasn't seen.
    ///
    /// Any damage is an error, and [`Error::damage`] lists all of it.
    pub async fn verify(&self) -> Result<Verified> {
        let ledger = &self.shared.ledger;
        let seen: Vec<_> =
            ledger.with(|history| history.events().iter().map(|event| event.hash).collect());
        audit(ledger.store(), &seen).await
    }
}

/// `seen` are the hashes that the ledger must start with.
pub(super) async fn audit(store: &Store, seen: &[Digest]) -> Result<Verified> {
    let mut audit = Audit::default();
    // Packs first: each is made after its events, so a later listing has those.
    let packs = store.list_packs().await?;
    audit.read_ledger(store, seen).await?;
    let mut copies = read_packs(store, packs.clone());
    while let Some((pack, events)) = copies.next().await {
        let checked = events.and_then(|events| audit.check_copies(pack, &events));
        checked.or_else(|error| audit.note(error))?;
    }
    let kept = audit.segments.iter().filter(|segment| !audit.reclaimed.contains(&segment.id));
    let checks = Files::new(store.clone()).check_whole(kept.cloned().collect(), Recheck::WithTail);
    let checks: Vec<_> = checks.collect().await;
    if checks.iter().any(|(_, hashed)| hashed.is_err()) {
        // Another writer may have reclaimed those files meanwhile.
        audit.read_ledger(store, seen).await?;
    }
    let (mut segments, mut bytes) = (0, 0);
    for (id, hashed) in checks {
        match hashed {
            Ok(size) => (segments, bytes) = (segments + 1, bytes + size),
            Err(_) if audit.reclaimed.contains(&id) => {}
            Err(error) => audit.note(error)?,
        }
    }
    match audit.previous {
        _ if !audit.damage.is_empty() => Err(Error::damaged(audit.damage)),
        None => Err(no_such_table(store)),
        Some(newest) => Ok(Verified {
            events: audit.next,
            packs: packs.len() as u64,
            head_hash: newest.hash,
            segments,
            bytes,
        }),
    }
}

#[derive(Default)]
struct Audit {
    next: u64,
    /// The events before the first damage. Later ones are checked link by link.
    history: History,
    /// The event before `next`, if it could be read.
    previous: Option<Arc<Event>>,
    segments: Vec<Arc<Segment>>,
    reclaimed: HashSet<Id>,
    damage: Vec<Damage>,
}

impl Audit {
    /// Collects damage, and gives up on any other error.
    fn note(&mut self, error: Error) -> Result<()> {
        self.damage.extend_from_slice(error.damage());
        if error.kind() == ErrorKind::Integrity { Ok(()) } else { Err(error) }
    }

    async fn read_ledger(&mut self, store: &Store, seen: &[Digest]) -> Result<()> {
        let listed = store.list_events(self.next).await?;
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
                        gap.problem += &format!(", as are all through event {}", self.next - 1);
                    }
                    break;
                }
            }
        }
        Ok(())
    }

    /// Compares a pack's events with those of the ledger, as far as that is sound.
    fn check_copies(&self, pack: Pack, copies: &[Arc<Event>]) -> Result<()> {
        let differs = |copy: &&Arc<Event>| {
            self.history
                .events()
                .get(copy.body.event as usize)
                .is_some_and(|own| own.hash != copy.hash)
        };
        match copies.iter().find(differs) {
            Some(copy) => {
                Err(pack.damage(format_args!("its event {} isn't the ledger's", copy.body.event)))
            }
            None if !copies.is_empty() && pack.events().end > self.next => {
                Err(cut_off(pack, self.next).into())
            }
            None => Ok(()),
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
        self.segments.extend(event.body.added().filter(|segment| segment.check().is_ok()).cloned());
        self.reclaimed.extend(&event.body.reclaim);
        if self.history.len() == number {
            self.history.push(event.clone())?;
        } else if previous.is_some() {
            check_link(previous.as_deref(), &event.body)?;
        }
        match seen {
            Some(&seen) if seen != event.hash && self.damage.is_empty() => {
                Err(forked(number, seen, event.hash).into())
            }
            _ => Ok(()),
        }
    }
}
