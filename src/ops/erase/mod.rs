//! Erasing rows, or cells of them, from all history.
//!
//! The stand-ins are written first, then comes the event, and only then do the old files go. So the
//! table reads after a crash at any step, and a second run does what is left.

mod by_key;
mod by_position;
mod leftovers;
mod old_bounds;
mod options;
mod plan;
mod request;
mod search;
mod versions;

use std::collections::{BTreeSet, HashSet};

use ledgerlake_core::digest::Id;
use ledgerlake_core::event::{MAIN, Operation};

pub use options::{EraseOptions, Erased};

use crate::context::TableContext;
use crate::error::{Error, ErrorKind, Result};
use crate::log::Point;
use crate::read::Filter;
use crate::transaction::{Attempts, check_may_do, is_overtaken, settle_all};
use old_bounds::Held;
use plan::Plan;
use request::Request;

/// Each starts afresh.
const MAX_ATTEMPTS: u32 = 20;

/// What the rounds of one erasure have come to.
#[derive(Default)]
struct Progress {
    done: Erased,
    searched: HashSet<Id>,
    held: Held,
    /// Whether any row was erased that the filter doesn't match.
    has_followed: bool,
    vouched: BTreeSet<String>,
}

pub async fn erase(table: &TableContext, filter: Filter, options: EraseOptions) -> Result<Erased> {
    let log = table.log();
    log.head()?;
    table.check_outside_transaction(Operation::Erase)?;
    if !options.dry_run {
        check_may_do(table, Operation::Erase)?;
        table.preflight().check(table.now()).await?;
    }
    log.catch_up().await?;
    let today = log.at(log.next_event() - 1).await?.resolve_branch(Point::Latest, &table.branch)?;
    let (filter, columns) = ((filter, table.now().time), options.columns.as_deref());
    let request =
        log.history(|history| Request::new(history, &today.schema, filter, columns)).await??;
    let (table, mut progress) = (&table.on_branch(MAIN), Progress::default());
    progress.round(table, &request, u64::MAX, options.dry_run).await?;
    let mut remnants = Vec::new();
    if !options.dry_run {
        let first = progress.done.event.as_ref().map(|event| event.event);
        let finish = async {
            // Others may have copied the rows while it searched. From its event on, none can.
            if let Some(first) = first {
                progress.round(table, &request, first, false).await?;
            }
            let remnants = leftovers::clear_away(table, &request, progress.has_followed).await?;
            settle_all(table).await.map(|()| remnants)
        };
        remnants = Box::pin(finish).await.map_err(|error| match first {
            Some(event) => error
                .within(format_args!("the erasure of event {event} is unfinished; run it again")),
            None => error,
        })?;
    }
    let Progress { done, held, vouched, .. } = progress;
    let bound = |(event, name)| {
        format!(
            "event {event} is of format 1, and holds a value of the column {name:?} as a bound, for good"
        )
    };
    remnants.extend(held.into_iter().map(bound).chain(leftovers::foreign_files(table).await?));
    if options.dry_run || remnants.is_empty() {
        return Ok(Erased { remnants, vouched_columns: vouched.into_iter().collect(), ..done });
    }
    let did = done.event.map_or("nothing more was found to erase".to_owned(), |event| {
        format!("event {} erased the rows from the table's segments", event.event)
    });
    Err(Error::new(
        ErrorKind::Other,
        format!("{did}, but not all may be gone:\n  {}", remnants.join("\n  ")),
    ))
}

impl Progress {
    /// Erases in the segments from `before` that event which it hasn't searched yet.
    async fn round(
        &mut self,
        table: &TableContext,
        request: &Request,
        before: u64,
        dry_run: bool,
    ) -> Result<()> {
        let mut attempts = Attempts::default();
        loop {
            let attempt = async {
                let plan = Plan::new(table, request, |live| {
                    live.added_by < before && !self.searched.contains(&live.record.id)
                })
                .await?;
                let event = if dry_run { None } else { plan.commit(table, request).await? };
                Ok::<_, Error>((plan, event))
            };
            let (plan, event) = match Box::pin(attempt).await {
                Err(lost) if is_overtaken(&lost) && attempts.lost() < MAX_ATTEMPTS => {
                    attempts.back_off().await?;
                    table.log().catch_up().await?;
                    continue;
                }
                done => done?,
            };
            let done = &mut self.done;
            done.rows += plan.due.iter().map(|(_, erasure)| erasure.rows.count()).sum::<u64>();
            (done.segments, done.points) =
                (done.segments + plan.due.len() as u64, done.points + plan.points);
            done.event = done.event.take().or(event);
            plan.warn();
            self.has_followed |= plan.versions.followed > 0;
            self.vouched.extend(plan.vouched_columns());
            self.searched.extend(plan.searched);
            self.held.extend(plan.held);
            return Ok(());
        }
    }
}
