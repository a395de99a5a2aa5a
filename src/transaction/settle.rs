//! Has a branch take in the erasures since its head was made. No other change to it is allowed before.

use std::collections::HashSet;

use futures::FutureExt;
use futures::future::BoxFuture;
use ledgerlake_core::event::{Action, CommitInfo, Operation, Replacement, Rewrite, StandIns};
use ledgerlake_core::schema::ColumnId;
use ledgerlake_core::state::SnapshotNode;

use super::{Attempts, Transaction, is_overtaken};
use crate::context::TableContext;
use crate::error::Result;
use crate::log::Point;
use crate::segment::positions_in;

impl Transaction {
    /// Hides the rows of `head` that are erased whole, and lets a column be null where that is erased.
    pub async fn push_settling(&mut self, head: &SnapshotNode, stand_ins: &StandIns) -> Result<()> {
        let (mut dropped, mut marks, mut nulled) =
            (Vec::new(), Vec::new(), HashSet::<ColumnId>::new());
        for live in head.segments() {
            let id = live.record.id;
            let Some(stand_in) = stand_ins.get(id).filter(|it| it.last_event() > head.event) else {
                continue;
            };
            let before = self.table.files().hidden_in(&live).await?;
            let hidden = positions_in(stand_in.blank_rows().runs()) | &*before;
            let shown = stand_in
                .erasures
                .iter()
                .filter(|it| !positions_in(it.rows.runs()).is_subset(&hidden));
            nulled.extend(shown.flat_map(|cells| cells.columns.iter().flatten()));
            if hidden.len() >= live.record.rows {
                dropped.push(id);
            } else if hidden.len() > before.len() {
                marks.push((id, hidden));
            }
        }
        let schema = head.schema.with_nulls_in(|id| nulled.contains(&id));
        if schema != head.schema {
            self.push(Action::SetSchema(schema));
        }
        if !marks.is_empty() {
            let marks = self.write_marks(marks).await?;
            self.push(Action::Mark(marks));
        }
        let dropped = (!dropped.is_empty()).then(|| Replacement::of(dropped, Vec::new()));
        self.push(Action::Replace(Rewrite::Erase, dropped.into_iter().collect()));
        Ok(())
    }

    /// Whoever left the branch unsettled may have died.
    pub(super) fn settle_first(&self) -> BoxFuture<'_, Result<()>> {
        match self.table.log().state(|state| state.unsettled(&self.body.branch)) {
            Some(_) => settle(&self.table, &self.body.branch).boxed(),
            None => std::future::ready(Ok(())).boxed(),
        }
    }
}

/// Commits that, if the branch needs it, in the name of the handle's author.
pub async fn settle(table: &TableContext, branch: &str) -> Result<()> {
    let (log, mut attempts) = (table.log(), Attempts::default());
    while log.state(|state| state.unsettled(branch)).is_some() {
        let table = table.unstaged().on_branch(branch).with_info(|info| {
            let CommitInfo { author, message, metadata, .. } = std::mem::take(info);
            *info = CommitInfo { author, message, metadata, ..CommitInfo::default() };
        });
        let base = log.at(log.next_event() - 1).await?.resolve_branch(Point::Latest, branch)?;
        let mut transaction = Transaction::on_snapshot(&table, &base, Operation::Erase);
        let filled = transaction.push_settling(&base.node, &log.stand_ins()).await;
        match transaction.finish(filled).await {
            Err(lost) if is_overtaken(&lost) => attempts.back_off().await?,
            done => return done.map(drop),
        }
    }
    Ok(())
}

/// The same for every branch.
pub async fn settle_all(table: &TableContext) -> Result<()> {
    let names =
        table.log().state(|state| Vec::from_iter(state.branches().map(|it| it.0.to_owned())));
    for branch in names {
        settle(table, &branch).await?;
    }
    Ok(())
}
