//! One edit, from its plan to its event.

use std::sync::Arc;

use ledgerlake_core::event::{Action, Operation, Rewrite, RowCounts, Segment};

use super::additions::Additions;
use super::choice::Choice;
use super::removal::{Removals, Way};
use super::{EditPlan, MaxDeletes, Target};
use crate::error::Result;
use crate::log::EventInfo;
use crate::read::PinnedSnapshot;
use crate::scan::Scan;
use crate::transaction::{Attempts, Transaction, is_overtaken};

/// For a plan that has to choose from all rows each time, and may never be quick enough.
const MAX_FRESH_STARTS: u32 = 20;

pub struct Edit {
    pub target: Target,
    /// The columns that the plan has values for.
    pub assigned: Vec<usize>,
    /// New rows that are written already, whatever is chosen.
    pub added: Vec<Arc<Segment>>,
    /// What the event says of it, unless that is its counts.
    pub rewrite: Option<Rewrite>,
    /// If set, a row that is chosen twice is refused, and named by these columns.
    pub named_by: Option<Vec<usize>>,
    pub max_deletes: Option<MaxDeletes>,
    /// Set if the plan also reads the table in another way, as of that event.
    pub read_at: Option<u64>,
}

/// What the attempts so far have left for the next.
#[derive(Default)]
struct Progress {
    choice: Choice,
    removals: Removals,
    additions: Additions,
}

impl Edit {
    pub fn new(target: Target, rewrite: Option<Rewrite>) -> Self {
        let (assigned, added) = (Vec::new(), Vec::new());
        Self { target, assigned, added, rewrite, named_by: None, max_deletes: None, read_at: None }
    }

    /// Commits it, with any actions that `transaction` has. It catches up with other writers by
    /// itself, unless they change the columns or the properties.
    pub async fn commit(
        mut self,
        mut transaction: Transaction,
        plan: &mut dyn EditPlan,
    ) -> Result<Option<EventInfo>> {
        let (mut progress, mut attempts) = (Progress::default(), Attempts::default());
        loop {
            let filled = Box::pin(self.fill(&mut transaction, plan, &mut progress)).await;
            let lost = match filled {
                Ok(()) => transaction.try_commit().await,
                Err(error) => Err(error),
            };
            let may_go_on = (plan.is_row_wise() && self.read_at.is_none())
                || attempts.lost() < MAX_FRESH_STARTS;
            if !(lost.as_ref().is_err_and(is_overtaken) && may_go_on) {
                return transaction.close(lost).await;
            }
            let base = match transaction.restart(&mut attempts).await {
                Ok(Some(base)) => base,
                Ok(None) => return transaction.close(lost).await,
                Err(error) => return transaction.close(Err(error)).await,
            };
            // Otherwise rows that are written already may rest on what was read then.
            if !plan.is_row_wise() {
                self.read_at = self.read_at.map(|_| base.ledger_head);
                progress = Progress::default();
            }
            self.target.pinned = self.target.pinned.moved_to(base).into();
        }
    }

    /// How many rows it would take out, how many of them it would update, and the rows that stay.
    pub async fn preview(&self, plan: &mut dyn EditPlan) -> Result<(RowCounts, Scan)> {
        let mut choice = Choice::default();
        let mut counts = self.choose(plan, &mut choice).await?;
        let unmatched =
            plan.source_rows() - choice.matched_source_rows().await?.len().min(plan.source_rows());
        counts.inserted = unmatched.saturating_sub(counts.updated);
        Ok((counts, choice.scan_of_rest(&self.target).await?))
    }

    async fn choose(&self, plan: &mut dyn EditPlan, choice: &mut Choice) -> Result<RowCounts> {
        let unseen = Arc::new(choice.follow(&self.target, self.target.pinned.clone()).await?);
        let chosen = plan.choose(unseen.clone()).await?;
        choice.add(&unseen, chosen, self.named_by.as_deref()).await?;
        let updated = choice.updated.len();
        let counts = RowCounts { inserted: 0, updated, deleted: choice.taken_rows() - updated };
        let rows = self.target.pinned.resolved.node.rows;
        self.max_deletes.map_or(Ok(()), |limit| limit.check(counts.deleted, rows)).map(|()| counts)
    }

    fn way(&self, transaction: &Transaction) -> Result<Way<'_>> {
        let PinnedSnapshot { table, snapshot, .. } = &*self.target.pinned;
        // A transaction's marks are folded in when it commits.
        let uses_marks = transaction.properties(&self.target.written)?.uses_marks
            || table.staging().is_some()
            || snapshot.segments.iter().any(|live| live.marks.is_some());
        Ok(match self.target.operation {
            _ if uses_marks => Way::Mark,
            Operation::Update => Way::UpdateInPlace(&self.assigned),
            _ => Way::Rewrite,
        })
    }

    async fn fill(
        &self,
        transaction: &mut Transaction,
        plan: &mut dyn EditPlan,
        progress: &mut Progress,
    ) -> Result<()> {
        transaction.check_info()?;
        let Progress { choice, removals, additions } = progress;
        let (mut counts, way) = (self.choose(plan, choice).await?, self.way(transaction)?);
        let (chosen, is_in_place) =
            ((&self.target, &*choice), matches!(way, Way::UpdateInPlace(_)));
        let mut added = self.added.clone();
        if !is_in_place {
            added.extend(additions.of(transaction, chosen, (plan, &self.assigned)).await?);
        }
        let removal = removals.of(transaction, chosen, way).await?;
        let added_rows: u64 = added.iter().map(|segment| segment.rows).sum();
        counts.inserted = added_rows.saturating_sub(counts.updated);
        let operation = self.target.operation;
        // An upsert is on record even if it found nothing to change, as an append is.
        let adds =
            !added.is_empty() || matches!(operation, Operation::Upsert | Operation::Overwrite);
        match self.rewrite.clone() {
            Some(rewrite) => removal.push_to(transaction, rewrite),
            None if is_in_place => {
                removal.push_to(transaction, Rewrite::Update { rows: counts.updated })
            }
            None if adds && removal.is_empty() => {}
            None => removal.push_to(transaction, Rewrite::Merge(counts)),
        }
        if adds {
            transaction.push(Action::Add(added));
        }
        let assigned = self.assigned.iter().filter(|_| counts.updated > 0);
        transaction.info().columns =
            assigned.map(|&at| self.target.schema.columns()[at].id).collect();
        transaction.reads.rows_at = self.read_at;
        transaction.reads.matching =
            plan.reads().map_or_else(|| self.target.reads(), |it| vec![it]);
        transaction.reads.unchanged_rows =
            !plan.is_row_wise() || matches!(operation, Operation::Merge | Operation::Upsert);
        Ok(())
    }
}
