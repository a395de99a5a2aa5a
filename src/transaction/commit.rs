//! The one commit loop. Creating the next event with put-if-absent is the only
//! point at which writers agree.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::future::{join, join3};
use futures::{FutureExt, TryFutureExt};
use ledgerlake_core::event::{Body, Event, MAIN, Operation, Segment, file_id_at};
use ledgerlake_core::state::{SnapshotNode, StoredSnapshot, TableState};

use super::{Attempts, Transaction, as_conflict, stamp};
use crate::context::Now;
use crate::error::{Error, ErrorKind, Result};
use crate::log::{Committed, EventInfo, StoredEvent, create_event};
use crate::mirror;
use crate::properties::check_attribution;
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
        self.close(outcome).await
    }

    /// Clears away the files that `outcome` leaves without a use.
    pub async fn close(mut self, outcome: Result<Option<EventInfo>>) -> Result<Option<EventInfo>> {
        let (table, is_first) = (self.table.clone(), self.base.head.is_none());
        let segments = Vec::from_iter(self.written.iter().filter_map(|it| Segment::id_at(it)));
        if !outcome.as_ref().is_err_and(|error| error.kind() != ErrorKind::OutcomeUnknown) {
            let named: HashSet<_> = self.body.new_files().collect();
            self.written.retain(|path| file_id_at(path).is_none_or(|id| !named.contains(&id)));
        }
        self.abandon().await;
        if is_first {
            table.files().unmark(segments, outcome.is_ok()).await;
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
    pub async fn check(&self) -> Result<()> {
        self.table.log().check_trusted()?;
        let source = self.source().await?;
        self.after_missed(|state, missed| {
            self.next_body(state, missed, source.as_ref(), self.table.now()).map(drop)
        })
        .await
    }

    /// After a conflict it may [`restart`](Self::restart). In the end it must [`close`](Self::close).
    pub async fn try_commit(&mut self) -> Result<Option<EventInfo>> {
        if let Some(staging) = self.table.clone().staging() {
            return Box::pin(self.stage(staging)).await;
        }
        if self.changes_nothing() {
            // It makes no event, but must still be what it would have been after the newest.
            self.table.log().catch_up().await?;
            self.after_missed(|_, missed| self.check_conflicts(missed)).await?;
            return Ok(None);
        }
        if self.body.makes_snapshot() && !self.body.settles() {
            self.settle_first().await?;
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
        let mut keys = self.keys.clone();
        let (event, superseded) = loop {
            let now = table.now();
            log.check_trusted()?;
            let source = self.source().await?;
            let place = |state: &TableState, missed: &[Committed]| {
                let body = self.next_body(state, missed, source.as_ref(), now)?;
                let checkpoint = body.checkpoint.and_then(|_| state.checkpoint().ok());
                let objects = checkpoint.map(|it| it.objects.clone()).unwrap_or_default();
                let has_jumped = missed.iter().any(|it| it.event.body.source().is_some());
                Ok((objects, state.branch(&body.branch).cloned(), has_jumped, body))
            };
            let (mut objects, head, has_jumped, body) = self.after_missed(place).await?;
            if has_jumped {
                keys.forget_cleared();
            }
            if let Err(refusal) =
                Box::pin(keys.check((table, &body, head.as_ref()), ready.clone())).await
            {
                // The row that is in the way, or its file, may have gone since.
                log.catch_up().await?;
                let is_final = refusal.kind() != ErrorKind::Integrity && !attempts.is_first();
                if is_final || log.next_event() == body.event {
                    return Err(refusal);
                }
                attempts.back_off().await?;
                continue;
            }
            let named = body.snapshot.and(source.as_ref());
            objects
                .written
                .extend(named.into_iter().flat_map(|node| StoredSnapshot::of(node).1.written));
            let superseded = log.store_named(body.event, objects).await;
            let (event, stored) = Event::encode(body, table.options().key.as_ref())?;
            let stored = Bytes::from(stored);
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
            if create_event(table.store(), event.body.event, stored.clone(), ready).await? {
                break ((event, stored), superseded);
            }
            attempts.back_off().await?;
            log.catch_up().await?;
        };
        let number = self.absorb(event).await?;
        drop(turn);
        self.after_commit(number, superseded).await
    }

    /// The snapshot that it points a branch at.
    async fn source(&self) -> Result<Option<Arc<SnapshotNode>>> {
        match self.body.source().filter(|_| self.body.operation != Operation::Publish) {
            Some(event) => self.table.log().made_by(event).await,
            None => Ok(None),
        }
    }

    /// Looks at the newest state, and at the events that led to it since this was prepared.
    async fn after_missed<T>(
        &self,
        look: impl Fn(&TableState, &[Committed]) -> Result<T>,
    ) -> Result<T> {
        let (log, body) = (self.table.log(), &self.body);
        // Another task may take in events while something is being loaded.
        loop {
            log.load_for(body).await?;
            let next = log.next_event();
            let missed = log.events(self.first_missed()..next).await?;
            if !self.reads.matching.is_empty() {
                log.load_bounds(&Vec::from_iter(missed.iter().flat_map(Committed::new_rows))).await;
            }
            // Their salts mask the digests.
            log.load_bounds(&log.state(|state| state.masking(body))).await;
            let is_ready = |state: &TableState| {
                state.next_event() == next
                    && !state.lacks_lineage_for(body)
                    && state.load_for(body).is_ok()
            };
            if let Some(seen) = log.state(|state| is_ready(state).then(|| look(state, &missed))) {
                return seen;
            }
        }
    }

    /// Its event after `state`, to which the `missed` events led.
    fn next_body(
        &self,
        state: &TableState,
        missed: &[Committed],
        source: Option<&Arc<SnapshotNode>>,
        now: Now,
    ) -> Result<Body> {
        state.check_writable()?;
        self.check_width()?;
        let body = stamp(&self.table, self.rebase(state, missed)?, state, source, now)?;
        self.check_conflicts(missed)?;
        self.check_erasures(missed, now)?;
        if let Some(head) = state.branch(&body.branch).or(state.branch(MAIN)) {
            check_attribution(head.properties(), &body.info)?;
        }
        state.check(&body).map_err(|broken| match body.event.checked_sub(1) == self.base.head {
            true => Error::bad_input(broken),
            false => Error::conflict(format!("another writer got in first, and now {broken}")),
        })?;
        Ok(body)
    }

    async fn absorb(&self, event: StoredEvent) -> Result<u64> {
        let (log, number) = (self.table.log(), event.0.body.event);
        let absorbed = log.push(event).and_then(|()| log.advance_through(number + 1));
        absorbed.await.map_err(|error| {
            Error::new(
                ErrorKind::OutcomeUnknown,
                format!("event {number} was stored, but then: {error}"),
            )
        })?;
        Ok(number)
    }

    async fn after_commit(&self, number: u64, superseded: Vec<String>) -> Result<EventInfo> {
        let log = self.table.log();
        log.keep_up(number, superseded).await;
        if let Err(error) = log.move_pin().await {
            tracing::warn!("event {number} is committed, but couldn't be pinned: {error}");
        }
        // An import does that once, at its end.
        if self.body.info.source.is_none() {
            mirror::after_commit(&self.table, number, self.body.operation).await;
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
