//! Writes again the segments that hold chosen rows, one batch at a time.

use std::sync::Arc;

use arrow::array::{Array, BooleanArray, RecordBatch};
use arrow::compute::{filter_record_batch, interleave};
use futures::{StreamExt, TryStreamExt};
use ledgerlake_core::event::{Action, MAX_LISTED_RUNS, Replacement, Rewrite, RowSet};
use ledgerlake_core::history::LiveSegment;

use super::Target;
use super::chosen::{Chosen, positions};
use crate::context::TableContext;
use crate::error::{Error, Result};
use crate::log::EventInfo;
use crate::scan::Batches;
use crate::transaction::Transaction;

/// Every handle keeps every event in memory. Rows that aren't listed are found by comparing.
const LISTED_RUNS_IN_EVENT: usize = 10_000;

/// One segment on its way from the old file to the new.
struct Splice {
    rows: Batches,
    /// Positions in the snapshot: of its first row, of the next to be read, and of the first
    /// that wasn't found to be chosen before reading began.
    first: u64,
    next: u64,
    skipped_to: u64,
    /// `None` once they are too scattered to list.
    listed: Option<RowSet>,
    count: u64,
}

/// Commits what becomes of the target's `chosen` rows. `assigned` are the columns that they have
/// values for, and without any they are deleted. `read_at` is set if choosing them, or their
/// values, also read the table in another way, as of that event.
pub async fn edit(
    table: &TableContext,
    target: &Target,
    chosen: Batches,
    assigned: &[usize],
    read_at: Option<u64>,
) -> Result<Option<EventInfo>> {
    let rewrite =
        |rows| if assigned.is_empty() { Rewrite::Delete } else { Rewrite::Update { rows } };
    let mut transaction =
        Transaction::on_snapshot(table, &target.pinned.resolved, target.operation);
    transaction.reads.rows_at = read_at;
    let filled = target.fill(&mut transaction, chosen, assigned, rewrite).await;
    transaction.finish(filled).await
}

impl Target {
    /// `rewrite` is told how many rows were chosen.
    pub async fn fill(
        &self,
        transaction: &mut Transaction,
        chosen: Batches,
        assigned: &[usize],
        rewrite: impl FnOnce(u64) -> Rewrite,
    ) -> Result<()> {
        transaction.check_info()?;
        let (replacements, rows) = self.rewrite(transaction, chosen, assigned).await?;
        if self.written != self.pinned.snapshot.schema {
            transaction.push(Action::SetSchema(self.written.clone()));
        }
        transaction.push(Action::Replace(rewrite(rows), replacements));
        self.note_reads(transaction);
        Ok(())
    }

    /// Also gives how many rows were chosen in the segments that were written again.
    pub async fn rewrite(
        &self,
        transaction: &mut Transaction,
        chosen: Batches,
        assigned: &[usize],
    ) -> Result<(Vec<Replacement>, u64)> {
        let table = transaction.table().clone();
        let (options, mut replacements) =
            (Arc::new(table.rewrite_options(&self.written)), Vec::new());
        let (mut chosen, mut dropped) = (Chosen::new(chosen), Vec::new());
        let (mut room, mut count) = (LISTED_RUNS_IN_EVENT, 0);
        let segments: Vec<(u64, &LiveSegment)> = self.segments().collect();
        for (first, live) in segments {
            let end = first + live.record.rows;
            if chosen.peek().await?.is_none_or(|position| position >= end) {
                continue;
            }
            let skipped_to =
                if assigned.is_empty() { chosen.skip_run(first, end).await? } else { first };
            if skipped_to == end {
                dropped.push(live.record.id);
                continue;
            }
            table.preflight().check(table.now()).await?;
            let rows = self.scan_of(vec![live.clone()]).into_stream()?;
            let listed = Some(RowSet::all(skipped_to - first));
            let mut splice = Splice { rows, first, next: first, skipped_to, listed, count: 0 };
            let spliced =
                futures::stream::try_unfold((&mut splice, &mut chosen), |(splice, chosen)| async {
                    Ok::<_, Error>(
                        splice
                            .advance(chosen, assigned)
                            .await?
                            .map(|rows| (rows, (splice, chosen))),
                    )
                });
            let add = transaction.write(spliced.boxed(), &options).await?;
            let affected =
                splice.listed.filter(|listed| listed.runs().len() <= room).unwrap_or_default();
            (room, count) = (room - affected.runs().len(), count + splice.count);
            replacements.push(Replacement { remove: vec![live.record.id], add, affected });
        }
        replacements.extend((!dropped.is_empty()).then(|| Replacement::of(dropped, Vec::new())));
        Ok((replacements, count))
    }
}

impl Splice {
    async fn advance(
        &mut self,
        chosen: &mut Chosen,
        assigned: &[usize],
    ) -> Result<Option<RecordBatch>> {
        let Some(rows) = self.rows.try_next().await? else {
            return Ok(None);
        };
        let start = self.next;
        self.next += rows.num_rows() as u64;
        let chosen = chosen.before(self.next).await?;
        // For each row, the array that its values come from, and its place there. The first is its own.
        let mut sources: Vec<_> = (0..rows.num_rows()).map(|row| (0, row)).collect();
        for (number, batch) in chosen.iter().enumerate() {
            for (row, &position) in positions(batch).iter().enumerate() {
                sources[(position - start) as usize] = (number + 1, row);
                self.note(position - self.first);
            }
        }
        if assigned.is_empty() {
            let is_kept = |(position, source): (u64, (usize, _))| {
                Some(position >= self.skipped_to && source.0 == 0)
            };
            let kept: BooleanArray = (start..).zip(sources).map(is_kept).collect();
            return Ok(Some(filter_record_batch(&rows, &kept)?));
        }
        let mut columns = rows.columns().to_vec();
        for (value, &column) in (1..).zip(assigned).filter(|_| !chosen.is_empty()) {
            let new = chosen.iter().map(|batch| batch.column(value).as_ref());
            let arrays: Vec<&dyn Array> =
                [rows.column(column).as_ref()].into_iter().chain(new).collect();
            columns[column] = interleave(&arrays, &sources)?;
        }
        // The writer refuses a null where none may be, and names its column.
        let names = rows.schema_ref().fields().iter().map(|field| field.name());
        let columns = names.zip(columns).map(|(name, values)| (name, Arc::clone(&values), true));
        Ok(Some(RecordBatch::try_from_iter_with_nullable(columns)?))
    }

    fn note(&mut self, row: u64) {
        self.count += 1;
        self.listed.iter_mut().for_each(|listed| listed.push(row..row + 1));
        self.listed.take_if(|listed| listed.runs().len() > MAX_LISTED_RUNS);
    }
}
