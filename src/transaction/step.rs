//! One statement of a transaction of several. It makes a snapshot, but no event.

use std::collections::HashMap;
use std::sync::Arc;

use ledgerlake_core::event::{Body, CommitInfo, Event, Marks, Replacement, RowCounts};
use ledgerlake_core::history::LiveSegment;
use ledgerlake_core::state::SnapshotNode;

use super::Transaction;
use crate::context::{Staged, Staging};
use crate::error::{Error, ErrorKind, Result};
use crate::log::EventInfo;
use crate::properties::check_attribution;
use crate::read::cut_to_fit;

impl Transaction {
    pub(super) async fn stage(&mut self, staging: &Staging) -> Result<Option<EventInfo>> {
        self.check_stageable()?;
        self.finish_writing().await?;
        let (table, head) = (self.table.clone(), self.table.latest()?);
        self.keys.check((&table, &self.body, Some(&head.node)), std::future::ready(Ok(()))).await?;
        let before = table.log().snapshot(&head.node);
        let (removed, kept) = taken_out(&self.body, &before.segments);
        let counts = self.body.counts(removed - kept);
        let draft = Body { event: head.ledger_head + 1, ..self.body.clone() };
        let (event, _) = Event::encode(draft, None)?;
        let node = SnapshotNode::made_by(&event, Some(head.node.clone()), removed).map(Arc::new);
        let node = node.ok_or_else(|| Error::new(ErrorKind::Other, "a snapshot has no schema"))?;
        staging.with(|staged| {
            let is_current = |base: &Arc<_>| Arc::ptr_eq(base, &staged.head);
            if !is_current(&head.node) || !self.base.node.as_ref().is_some_and(is_current) {
                return Err(Error::conflict(
                    "another statement of this transaction ran meanwhile; run one at a time",
                ));
            }
            staged.reads.extend(std::mem::take(&mut self.reads));
            if self.changes_nothing() {
                return Ok(None);
            }
            self.add_to(staged, node.clone(), counts)?;
            Ok(Some(EventInfo::provisional(&event, &node, counts)))
        })
    }

    /// Refuses what can't be part of a transaction.
    pub(super) fn check_stageable(&self) -> Result<()> {
        let is_own =
            self.table.staging().map(|it| it.with(|it| Ok(*it.branch == self.body.branch)));
        let problem = match is_own.transpose()? {
            None => return Ok(()),
            Some(false) => "change another branch",
            _ if self.body.info.idempotency.is_some() => "have an idempotency key",
            _ => return self.table.check_outside_transaction(self.body.operation),
        };
        Err(Error::bad_input(format!("a statement in a transaction can't {problem}")))
    }

    fn add_to(
        &mut self,
        staged: &mut Staged,
        node: Arc<SnapshotNode>,
        counts: RowCounts,
    ) -> Result<()> {
        let info = joined(staged.info.clone(), self.body.info.clone());
        check_attribution(staged.base.node.properties(), &info)?;
        (staged.head, staged.info) = (node, info);
        staged.counts += counts;
        staged.written.append(&mut self.written);
        Ok(())
    }
}

/// How many rows the body removes or hides, and how many of those it writes again.
fn taken_out(body: &Body, before: &[LiveSegment]) -> (u64, u64) {
    let before: HashMap<_, _> = before.iter().map(|live| (live.record.id, live)).collect();
    let (removed, kept) =
        Replacement::row_counts(body.replacements(), |id| Some(before.get(&id)?.rows()));
    let hidden = |marks: &Arc<Marks>| Some(marks.rows - before.get(&marks.segment)?.hidden_rows());
    (removed + body.marks().iter().filter_map(hidden).sum::<u64>(), kept)
}

/// The record of a transaction after one more statement.
fn joined(mut all: CommitInfo, next: CommitInfo) -> CommitInfo {
    (all.author, all.message) = (next.author.or(all.author), next.message.or(all.message));
    let statements = Vec::from_iter(all.statement.into_iter().chain(next.statement));
    all.statement = (!statements.is_empty()).then(|| cut_to_fit(statements.join("; ")));
    all.metadata.extend(next.metadata);
    all.inputs.extend(next.inputs);
    all.compared |= next.compared;
    all.columns.extend(next.columns);
    all.columns.sort_unstable();
    all.columns.dedup();
    all
}
