//! The one commit loop. Creating the next event with put-if-absent is the only
//! point at which writers agree.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{join, join3};
use ledgerlake_core::event::{Body, Event};
use ledgerlake_core::state::TableState;

use super::{Attempts, Transaction, as_conflict, stamp};
use crate::context::Now;
use crate::error::{Error, ErrorKind, Result};
use crate::log::{EventInfo, create_event};
use crate::segment::LastUpload;

/// How long a look at the newest event is good for.
const CONFIRMED_FOR: Duration = Duration::from_secs(1);

impl Transaction {
    /// Commits it if it was `filled` in without an error. Its files are deleted again if it is
    /// certain that no event names them.
    pub async fn finish(mut self, filled: Result<()>) -> Result<Option<EventInfo>> {
        let outcome = match filled {
            Ok(()) => self.try_commit().await,
            Err(error) => Err(error),
        };
        let (table, is_first, written) =
            (self.table.clone(), self.base.head.is_none(), self.written.clone());
        if outcome.as_ref().is_err_and(|error| error.kind() != ErrorKind::OutcomeUnknown) {
            self.abandon().await;
        }
        if is_first {
            table.files().unmark(written, outcome.is_ok()).await;
        }
        outcome.map_err(|error| as_conflict(&table, error))
    }

    /// For one that has something to do.
    pub async fn commit(self) -> Result<EventInfo> {
        expect_event(self.finish(Ok(())).await?)
    }

    pub async fn abandon(self) {
        self.last_upload.abort().await;
        self.table.files().discard(self.written).await;
    }

    /// Refuses what the commit would, if no other event comes first.
    pub fn check(&self) -> Result<()> {
        let log = self.table.log();
        log.check_trusted()?;
        log.state(|state| self.next_body(state, &[], self.table.now()).map(drop))
    }

    async fn try_commit(&mut self) -> Result<Option<EventInfo>> {
        let changes_no_rows =
            self.body.added().next().is_none() && self.body.removed().next().is_none();
        if self.body.rewrite().is_some() && changes_no_rows {
            // It makes no event, but must still be what it would have been after the newest.
            self.table.log().catch_up().await?;
            self.after_missed(|state, missed| self.check_conflicts(state, missed)).await?;
            return Ok(None);
        }
        if self.body.info.has_digests() {
            self.table.log().load_bounds(Vec::from_iter(self.body.removed())).await;
        }
        let stored = std::mem::take(&mut self.last_upload);
        self.commit_after(stored).await.map(Some)
    }

    /// No event is created before the last segment is `stored`.
    async fn commit_after(&self, stored: LastUpload) -> Result<EventInfo> {
        let (log, preflight) = (self.table.log(), self.table.preflight());
        // A pin that another process has moved may show that this ledger is a fork.
        log.move_pin().await?;
        // The segment takes longest, so it starts first. Unconfirmed, a table that was dropped and
        // made again would get an event that links to nothing.
        let all = join3(
            stored.finish(),
            log.confirm_newest(),
            preflight.check_leaving_probe(self.table.now()),
        );
        let ready = all.map(|(stored, confirmed, fit)| confirmed.and(fit).and(stored)).shared();
        let tidied = async {
            let ready = ready.clone().await;
            preflight.delete_probes().await;
            ready
        };
        // All run to their end, or a file might appear after it was cleared away.
        let (ready, committed) = join(tidied, self.commit_loop(ready.clone())).await;
        preflight.delete_probes().await;
        ready.and(committed)
    }

    async fn commit_loop(
        &self,
        ready: impl Future<Output = Result<()>> + Clone + Send,
    ) -> Result<EventInfo> {
        let (table, log, began) = (&self.table, self.table.log(), Instant::now());
        // Elsewhere, taking the turn early would only hold up others.
        if !table.store().tuning().writes_ahead {
            ready.clone().await?;
        }
        let (turn, mut attempts) = (log.committing.lock().await, Attempts::default());
        let event = loop {
            let now = table.now();
            log.check_trusted()?;
            let body =
                self.after_missed(|state, missed| self.next_body(state, missed, now)).await?;
            let (event, stored) = Event::encode(body, table.options().key.as_ref())?;
            // After a lost attempt, catching up has confirmed it.
            let (earlier, is_first) = (ready.clone(), attempts.is_first());
            let ready = async move {
                earlier.await?;
                table.preflight().check_leaving_probe(now).await?;
                if is_first && began.elapsed() > CONFIRMED_FOR {
                    log.confirm_newest().await
                } else {
                    Ok(())
                }
            };
            if create_event(table.store(), event.body.event, stored.into(), ready).await? {
                break event;
            }
            attempts.back_off().await?;
            log.catch_up().await?;
        };
        let number = self.absorb(event)?;
        drop(turn);
        self.after_commit(number).await
    }

    /// Looks at the newest state, and at the events that led to it since this was prepared.
    async fn after_missed<T>(
        &self,
        look: impl FnOnce(&TableState, &[Arc<Event>]) -> Result<T>,
    ) -> Result<T> {
        let log = self.table.log();
        if self.reads.matching.is_some() {
            let added = |_: &TableState, missed: &[Arc<Event>]| {
                Ok(Vec::from_iter(missed.iter().flat_map(|it| it.body.added()).map(|it| it.id)))
            };
            log.load_bounds(log.state_since(self.seen(), added).await?).await;
        }
        log.state_since(self.seen(), look).await
    }

    /// Its event after `state`, to which the `missed` events led.
    fn next_body(&self, state: &TableState, missed: &[Arc<Event>], now: Now) -> Result<Body> {
        state.check_writable()?;
        let body = stamp(&self.table, self.rebase(state)?, state, now)?;
        self.check_conflicts(state, missed)?;
        state.check(&body).map_err(|broken| match body.event.checked_sub(1) == self.base.head {
            true => Error::bad_input(broken),
            false => Error::conflict(format!("another writer got in first, and now {broken}")),
        })?;
        Ok(body)
    }

    fn absorb(&self, event: Arc<Event>) -> Result<u64> {
        let (log, number) = (self.table.log(), event.body.event);
        log.absorb(event).map_err(|error| {
            Error::new(
                ErrorKind::OutcomeUnknown,
                format!("event {number} was stored, but then: {error}"),
            )
        })?;
        log.advance_to(number);
        Ok(number)
    }

    async fn after_commit(&self, number: u64) -> Result<EventInfo> {
        let log = self.table.log();
        log.pack_after(number).await;
        if let Err(error) = log.move_pin().await {
            tracing::warn!("event {number} is committed, but couldn't be pinned: {error}");
        }
        let made = log.event_info(number).await?;
        tracing::debug!(
            target: "ledgerlake::commit",
            table = %log.store(), event = number, operation = %made.operation,
            added_records = made.added_records, deleted_records = made.deleted_records,
            updated_records = made.updated_records
        );
        Ok(made)
    }
}

/// The event of a transaction that always has something to do.
pub fn expect_event(committed: Option<EventInfo>) -> Result<EventInfo> {
    committed.ok_or_else(|| Error::new(ErrorKind::Other, "a commit made no event"))
}
