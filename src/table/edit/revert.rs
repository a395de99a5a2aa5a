//! Taking one append's rows out again.
//!
//! Rows have no ids, and a load that ran twice gives equal rows. So they are followed by
//! position, through every later event that wrote their segments again.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use futures::StreamExt;

use super::Target;
use crate::error::{Error, Result};
use crate::history::{History, NodeId, Step};
use crate::ledger::{Body, Id, Operation, Replacement, RowSet};
use crate::table::commit::made;
use crate::table::compare::Rereader;
use crate::table::{AppendableTable, EventInfo};

const POSITIONS_AT_A_TIME: u64 = 1 << 16;

/// Where the rows of an append stand, as of some snapshot.
struct Trail<'a> {
    table: &'a AppendableTable,
    reader: Rereader,
    append: u64,
    holders: HashMap<Id, RowSet>,
}

impl AppendableTable {
    /// Takes out the rows that the append `event` brought, as one event, and keeps all others.
    ///
    /// That works after compactions that kept the order, and after deletes. It is refused
    /// if a sort has mixed the rows with others, or an update has changed any of them.
    ///
    /// ```
    /// use ledgerlake::arrow::array::record_batch;
    /// use ledgerlake::{AppendableTable, CompactOptions, Location};
    /// # use ledgerlake::arrow::{array as arrow_array, datatypes as arrow_schema};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// let trades = AppendableTable::builder(Location::memory()).open_or_new().await?;
    /// let bad = trades.append(record_batch!(("qty", Int64, [-1, -2]))?).await?;
    /// trades.append(record_batch!(("qty", Int64, [70]))?).await?;
    /// trades.compact(CompactOptions::new()).await?;
    ///
    /// assert_eq!(trades.revert(bad.event).await?.total_records, Some(1));
    /// # Ok(()) }
    /// ```
    pub async fn revert(&self, event: u64) -> Result<EventInfo> {
        self.resolved(event.into())?;
        let target = Target::new(self, Operation::Revert, Target::position_name(), None)?;
        let holders = self.follow(event, target.reading.resolved.node).await;
        let holders = holders.map_err(|error| self.as_conflict(error))?;
        let runs = target
            .segments()
            .filter_map(|(first, live)| Some((first, holders.get(&live.record.id)?)));
        let runs = runs.flat_map(|(first, rows)| {
            rows.runs().map(move |run| first + run.start..first + run.end)
        });
        let pieces = runs.collect::<Vec<_>>().into_iter().flat_map(|run| {
            let starts = run.clone().step_by(POSITIONS_AT_A_TIME as usize);
            starts.map(move |start| start..run.end.min(start + POSITIONS_AT_A_TIME))
        });
        let chosen = futures::stream::iter(pieces).map(|piece| {
            let positions: ArrayRef = Arc::new(UInt64Array::from_iter_values(piece));
            Ok(RecordBatch::try_from_iter([("position", positions)])?)
        });
        let body = Body { reverts: Some(event), ..Body::draft(Operation::Revert, &self.branch) };
        made(self.commit_edit(&target, (chosen.boxed(), &[]), None, body).await?)
    }

    /// The rows of `append` in each segment of `head` that has any.
    async fn follow(&self, append: u64, head: NodeId) -> Result<HashMap<Id, RowSet>> {
        let ledger = &self.shared.ledger;
        let (made, later) = ledger.with(|history| {
            let made = history.revertible(append, head).map_err(Error::bad_input)?;
            Ok::<_, Error>((history.maker(made).clone(), history.line(made, head)))
        })?;
        let holders = made.body.add.iter().map(|new| (new.id, RowSet::all(new.rows))).collect();
        let what = format!("an earlier state of the rows of event {append}");
        let reader = self.rereader(move |history, id| history.check_files(&what, append, [id]));
        let mut trail = Trail { table: self, reader, append, holders };
        let mut emptied = "it added no rows".to_owned();
        for node in later {
            let event = ledger.with(|history| history.maker(node).clone());
            let had_rows = !trail.holders.is_empty();
            for replacement in &event.body.replace {
                trail.pass(node, &event.body, replacement).await?;
            }
            if had_rows && trail.holders.is_empty() {
                let (number, operation) = (event.body.event, event.body.operation);
                emptied =
                    format!("its rows are gone already, since the {operation} of event {number}");
            }
        }
        if trail.holders.is_empty() { Err(trail.refusal(&emptied)) } else { Ok(trail.holders) }
    }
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
    async fn pass(&mut self, node: NodeId, body: &Body, replacement: &Replacement) -> Result<()> {
        if !replacement.remove.iter().any(|id| self.holders.contains_key(id)) {
            return Ok(());
        }
        let (mut ours, mut all) = (RowSet::default(), 0);
        let mut take = |history: &History| {
            for old in replacement.remove.iter().filter_map(|&id| history.segment(id)) {
                let rows = self.holders.remove(&old.id).unwrap_or_default();
                rows.runs().for_each(|run| ours.push(all + run.start..all + run.end));
                all += old.rows;
            }
            (history.step(node, replacement), history.keeps_count(replacement))
        };
        let (step, keeps_count) = self.table.shared.ledger.with(&mut take);
        let ours = match step {
            Some(step) if step.is_update => {
                if ours.count() == all || ours.overlaps(&self.reader.affected(&step).await?) {
                    return Err(self.inexact(body, "updated some of its rows"));
                }
                ours
            }
            _ if ours.count() == all || replacement.add.is_empty() => RowSet::all(all),
            Some(step) => ours.without(&self.taken_out(&step, body).await?),
            None if keeps_count && body.sorted_by.is_empty() => ours,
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

    async fn taken_out(&self, step: &Step, body: &Body) -> Result<RowSet> {
        let gone = self.reader.affected(step).await?;
        if step.listed.is_empty() && self.reader.has_twins(step, &gone).await? {
            return Err(
                self.inexact(body, "took out some rows and kept equal ones, which may be its")
            );
        }
        Ok(gone)
    }
}
