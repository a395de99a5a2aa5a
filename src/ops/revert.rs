//! Taking one append's rows out again.
//!
//! Rows have no ids, and a load that ran twice gives equal rows. So they are followed by
//! position, through every later event that wrote their segments again.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use futures::StreamExt;
use ledgerlake_core::digest::Id;
use ledgerlake_core::event::{Body, Operation, Replacement, Rewrite, RowSet};
use ledgerlake_core::history::{History, SegmentEdit};
use ledgerlake_core::state::SnapshotNode;

use super::edit::Target;
use crate::context::TableContext;
use crate::error::{Error, Result};
use crate::log::EventInfo;
use crate::read::{RowReader, diagnosing_reader};
use crate::transaction::{Transaction, as_conflict, expect_event};

const POSITIONS_AT_A_TIME: u64 = 1 << 16;

/// Where the rows of an append stand, as of some snapshot.
struct Trail<'a> {
    table: &'a TableContext,
    reader: RowReader,
    append: u64,
    holders: HashMap<Id, RowSet>,
}

pub async fn revert(table: &TableContext, event: u64) -> Result<EventInfo> {
    table.resolve(event.into()).await?;
    let target = Target::new(table, Operation::Revert, Target::position_name(), None)?;
    let holders = follow(table, event, target.pinned.resolved.made_by).await;
    let holders = holders.map_err(|error| as_conflict(table, error))?;
    let runs =
        target.segments().filter_map(|(first, live)| Some((first, holders.get(&live.record.id)?)));
    let runs = runs
        .flat_map(|(first, rows)| rows.runs().map(move |run| first + run.start..first + run.end));
    let pieces = runs.collect::<Vec<_>>().into_iter().flat_map(|run| {
        let starts = run.clone().step_by(POSITIONS_AT_A_TIME as usize);
        starts.map(move |start| start..run.end.min(start + POSITIONS_AT_A_TIME))
    });
    let chosen = futures::stream::iter(pieces).map(|piece| {
        let positions: ArrayRef = Arc::new(UInt64Array::from_iter_values(piece));
        Ok(RecordBatch::try_from_iter([("position", positions)])?)
    });
    let mut transaction =
        Transaction::on_snapshot(table, &target.pinned.resolved, Operation::Revert);
    let inputs = table.log().event(event).await?.body.info.input_settings();
    let rewrite = |_| Rewrite::Revert { append: event, inputs };
    let filled = target.fill(&mut transaction, chosen.boxed(), &[], rewrite).await;
    expect_event(transaction.finish(filled).await?)
}

/// The rows of `append` in each segment of `head` that has any.
async fn follow(table: &TableContext, append: u64, head: u64) -> Result<HashMap<Id, RowSet>> {
    let (log, made) = (table.log(), table.log().event(append).await?);
    if !made.body.is_append() {
        return Err(Error::bad_input(format!(
            "only an append can be reverted, and the operation of event {append} is {}; roll back, or correct the rows in SQL",
            made.body.operation
        )));
    }
    let later = |history: &History| {
        history.lineage().check_revertible(append, head)?;
        Ok::<_, String>(Vec::from_iter(history.line(append, head).cloned()))
    };
    let later = log.history(later).await?.map_err(Error::bad_input)?;
    let holders = made.body.appended().iter().map(|new| (new.id, RowSet::all(new.rows))).collect();
    let what = format!("an earlier state of the rows of event {append}");
    let reader = diagnosing_reader(table, move |log, id| log.check_files(&what, append, [id]));
    let mut trail = Trail { table, reader, append, holders };
    let mut emptied = "it added no rows".to_owned();
    for node in later {
        let event = log.event(node.event).await?;
        let had_rows = !trail.holders.is_empty();
        for replacement in event.body.replacements() {
            trail.pass(&node, &event.body, replacement).await?;
        }
        if had_rows && trail.holders.is_empty() {
            let (number, operation) = (event.body.event, event.body.operation);
            emptied = format!("its rows are gone already, since the {operation} of event {number}");
        }
    }
    if trail.holders.is_empty() { Err(trail.refusal(&emptied)) } else { Ok(trail.holders) }
}

impl Trail<'_> {
    fn refusal(&self, why: &str) -> Error {
        Error::bad_input(format!("event {} can't be reverted: {why}", self.append))
    }

    fn inexact(&self, body: &Body, did: &str) -> Error {
        let advice = "so it wouldn't be exact; DELETE them by a condition instead";
        self.refusal(&format!("event {} {did}, {advice}", body.event))
    }

    /// Follows the rows through one replacement of the event that made `node`.
    async fn pass(
        &mut self,
        node: &SnapshotNode,
        body: &Body,
        replacement: &Replacement,
    ) -> Result<()> {
        if !replacement.remove.iter().any(|id| self.holders.contains_key(id)) {
            return Ok(());
        }
        let (mut ours, mut all) = (RowSet::default(), 0);
        let take = |history: &History| {
            for old in
                replacement.remove.iter().filter_map(|&id| Some(&history.segment(id)?.record))
            {
                let rows = self.holders.remove(&old.id).unwrap_or_default();
                rows.runs().for_each(|run| ours.push(all + run.start..all + run.end));
                all += old.rows;
            }
            (history.segment_edit(node, replacement), history.keeps_count(replacement))
        };
        let (step, keeps_count) = self.table.log().history(take).await?;
        let ours = match step {
            Some(step) if step.is_update => {
                if ours.count() == all || ours.overlaps(&self.reader.affected(&step).await?) {
                    return Err(self.inexact(body, "updated some of its rows"));
                }
                ours
            }
            _ if ours.count() == all || replacement.add.is_empty() => RowSet::all(all),
            Some(step) => ours.without(&self.taken_out(&step, body).await?),
            None if keeps_count && body.sorted_by().is_empty() => ours,
            None => return Err(self.inexact(body, "sorted its rows in among others")),
        };
        let mut first = 0;
        for new in &replacement.add {
            let rows = ours.within(first..first + new.rows);
            self.holders.extend((!rows.is_empty()).then_some((new.id, rows)));
            first += new.rows;
        }
        Ok(())
    }

    async fn taken_out(&self, step: &SegmentEdit, body: &Body) -> Result<RowSet> {
        let gone = self.reader.affected(step).await?;
        if step.listed.is_empty() && self.reader.has_twins(step, &gone).await? {
            return Err(
                self.inexact(body, "took out some rows and kept equal ones, which may be its")
            );
        }
        Ok(gone)
    }
}
