//! The one commit loop. Creating the next event with put-if-absent is the only
//! point at which writers agree.

use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{join, join3};

use super::fitness::Now;
use super::{AppendableTable, EventInfo, Reading};
use crate::error::{Error, ErrorKind, Result};
use crate::history::{History, Point};
use crate::ledger::{Body, Event, Id, Time, check_limits};
use crate::store::Claim;

/// Each lost attempt means that another writer committed, so the table as a
/// whole makes progress. The limit only ends a hopeless wait.
const MAX_ATTEMPTS: u32 = 2_000;
const FIRST_BACKOFF: Duration = Duration::from_millis(1);
const MAX_BACKOFF: Duration = Duration::from_millis(64);

/// How long a look at the newest event is good for.
const CONFIRMED_FOR: Duration = Duration::from_secs(1);

impl AppendableTable {
    /// Commits what `draft` makes of the newest history, asking it again after
    /// each lost race. `seen` is the newest event that the change was prepared against.
    pub(super) async fn commit(
        &self,
        seen: Option<u64>,
        mut draft: impl FnMut(&History) -> Result<Body>,
    ) -> Result<EventInfo> {
        made(self.commit_if_needed(seen, |history| draft(history).map(Some)).await?)
    }

    /// Ends a change that found nothing to do as of event `seen`. It makes no event, but must
    /// still be what it would have been after the newest, so `check_races` is asked as for a commit.
    pub(super) async fn commit_nothing(
        &self,
        seen: u64,
        body: &Body,
        check_races: impl FnOnce(&History) -> Result<()>,
    ) -> Result<Option<EventInfo>> {
        let ledger = &self.shared.ledger;
        ledger.catch_up().await?;
        ledger.with(|history| check_races(history).and(history.check_conflicts(body, seen)))?;
        Ok(None)
    }

    /// A write that finds the state which it started from reclaimed has been overtaken.
    pub(crate) fn as_conflict(&self, error: Error) -> Error {
        let base = || self.reading(Point::Latest).err()?.reclaim();
        error.reclaim().and_then(|_| base()).map_or(error, |reclaim| {
            Error::overtaken(format_args!(
                "a compaction or an edit got in first, and event {} reclaimed the files that it replaced",
                reclaim.event
            ))
        })
    }

    /// Passes on the outcome of committing `segments`, after deleting them if it
    /// is certain that no event names them.
    pub(super) async fn discard_on_failure<T>(
        &self,
        segments: Vec<Id>,
        outcome: Result<T>,
    ) -> Result<T> {
        if outcome.as_ref().is_err_and(|error| error.kind() != ErrorKind::OutcomeUnknown) {
            self.shared.files.discard(segments).await;
        }
        outcome.map_err(|error| self.as_conflict(error))
    }

    /// Like [`commit`](Self::commit), but `draft` may find nothing to do.
    pub(super) async fn commit_if_needed(
        &self,
        seen: Option<u64>,
        draft: impl FnMut(&History) -> Result<Option<Body>>,
    ) -> Result<Option<EventInfo>> {
        self.commit_after(async { Ok(()) }, seen, draft).await
    }

    /// Like [`commit_if_needed`](Self::commit_if_needed), but no event is created before
    /// `stored` has made the last of its segments durable.
    pub(super) async fn commit_after(
        &self,
        stored: impl Future<Output = Result<()>>,
        seen: Option<u64>,
        draft: impl FnMut(&History) -> Result<Option<Body>>,
    ) -> Result<Option<EventInfo>> {
        // A pin that another process has moved may show that this ledger is a fork.
        self.shared.ledger.move_pin().await?;
        // Unconfirmed, a table dropped and made again would get an event that links to nothing.
        let (confirmed, fitness) = (self.shared.ledger.confirm_newest(), &self.shared.fitness);
        // The segment takes longest, so it starts first.
        let all = join3(stored, confirmed, fitness.check_untidily(self.now()));
        let ready = all.map(|(stored, confirmed, fit)| confirmed.and(fit).and(stored)).shared();
        let tidied = async {
            let ready = ready.clone().await;
            fitness.tidy().await;
            ready
        };
        // All run to their end, or a file might appear after it was cleared away.
        let (ready, committed) = join(tidied, self.contend(ready.clone(), seen, draft)).await;
        fitness.tidy().await;
        ready.and(committed)
    }

    /// The state that a write starts from.
    pub(super) fn base(&self) -> Result<Reading> {
        self.reading(Point::Latest).map_err(|error| self.as_conflict(error))
    }

    pub(super) fn now(&self) -> Now {
        Now { time: self.shared.options.clock.now(), read: Instant::now() }
    }

    /// Refuses early what each commit checks: the store, and this handle's clock.
    pub(super) async fn check_fitness(&self) -> Result<()> {
        self.shared.fitness.check(self.now()).await
    }

    async fn contend(
        &self,
        ready: impl Future<Output = Result<()>> + Clone,
        seen: Option<u64>,
        mut draft: impl FnMut(&History) -> Result<Option<Body>>,
    ) -> Result<Option<EventInfo>> {
        let (ledger, began) = (&self.shared.ledger, Instant::now());
        // Only a folder can start on the event early. Elsewhere that would just hold up others.
        if !ledger.store().is_folder() {
            ready.clone().await?;
        }
        let turn = ledger.committing.lock().await;
        for attempt in 0..MAX_ATTEMPTS {
            let now = self.now();
            let body = ledger.with(|history| {
                history.check_writable()?;
                draft(history)?.map(|body| self.stamp(body, history, seen, now)).transpose()
            })?;
            let Some(body) = body else {
                return Ok(None);
            };
            let number = body.event;
            let (event, stored) = Event::encode(body, self.shared.options.key.as_ref())?;
            // After a lost attempt, catching up has confirmed it.
            let earlier = ready.clone();
            let ready = async move {
                earlier.await?;
                self.shared.fitness.check_untidily(now).await?;
                let is_stale = attempt == 0 && began.elapsed() > CONFIRMED_FOR;
                if is_stale { ledger.confirm_newest().await } else { Ok(()) }
            };
            if let Claim::Won = ledger.store().claim_event(number, stored.into(), ready).await? {
                ledger.absorb(event).map_err(|error| {
                    Error::new(
                        ErrorKind::OutcomeUnknown,
                        format!("event {number} was stored, but then: {error}"),
                    )
                })?;
                ledger.advance_to(number);
                drop(turn);
                ledger.pack_after(number).await;
                if let Err(error) = ledger.move_pin().await {
                    tracing::warn!("event {number} is committed, but couldn't be pinned: {error}");
                }
                let made = ledger.with(|history| EventInfo::of(history, number));
                tracing::debug!(
                    target: "ledgerlake::commit",
                    table = %ledger.store(), event = number, operation = %made.operation,
                    added_records = made.added_records, deleted_records = made.deleted_records,
                    updated_records = made.updated_records
                );
                return Ok(Some(made));
            }
            back_off(attempt).await;
            ledger.catch_up().await?;
        }
        Err(Error::conflict(format!(
            "other writers got in first {MAX_ATTEMPTS} times in a row; try again later"
        )))
    }

    /// Gives a draft its place after the newest event, and checks it there.
    pub(super) fn stamp(
        &self,
        body: Body,
        history: &History,
        seen: Option<u64>,
        now: Now,
    ) -> Result<Body> {
        let mut body = self.with_signer(self.note.on(body), history);
        check_limits(&body).map_err(Error::bad_input)?;
        self.check_writer(history, &body.keys)?;
        history.check_conflicts(&body, seen.unwrap_or(0))?;
        let previous = history.events().last();
        body.table = previous.map_or_else(|| Id(rand::random()), |previous| previous.body.table);
        body.event = history.len();
        body.prev = previous.map(|previous| previous.hash);
        body.commit = Id(rand::random());
        body.time = Time::after(previous.map(|previous| previous.body.time), now.time)
            .ok_or_else(|| Error::bad_input("the commit's time would lie past the year 9999"))?;
        history.check(&body).map_err(|broken| match body.event.checked_sub(1) == seen {
            true => Error::bad_input(broken),
            false => overtaken(&broken),
        })?;
        Ok(body)
    }
}

/// The event of a commit whose draft always has something to do.
pub(super) fn made(committed: Option<EventInfo>) -> Result<EventInfo> {
    committed.ok_or_else(|| Error::new(ErrorKind::Other, "a commit made no event"))
}

/// The conflict for a rule that a change breaks only because of events that it hadn't seen.
pub(super) fn overtaken(broken: &str) -> Error {
    Error::conflict(format!("another writer got in first, and now {broken}"))
}

/// The first loss costs no wait: the handle was probably only behind.
async fn back_off(attempt: u32) {
    if attempt > 0 {
        let longest = MAX_BACKOFF.min(FIRST_BACKOFF * 2_u32.pow(attempt.min(16)));
        tokio::time::sleep(longest.mul_f64(rand::random())).await;
    }
}
