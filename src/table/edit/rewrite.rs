//! Writes again the segments that hold chosen rows, one batch at a time.

use std::sync::Arc;

use arrow::array::{Array, BooleanArray, RecordBatch};
use arrow::compute::{filter_record_batch, interleave};
use futures::{StreamExt, TryStreamExt};

use super::Target;
use super::chosen::{Chosen, positions};
use crate::error::{Error, Result};
use crate::history::LiveSegment;
use crate::ledger::{Body, MAX_LISTED_RUNS, Replacement, RowSet};
use crate::scan::Batches;
use crate::segment::Written;
use crate::table::AppendableTable;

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

impl Target {
    /// Notes each step in `body` as soon as its files may exist. `assigned` are the columns that
    /// `chosen` has values for. Without any, the rows are taken out.
    pub(super) async fn rewrite(
        &self,
        table: &AppendableTable,
        chosen: Batches,
        assigned: &[usize],
        body: &mut Body,
    ) -> Result<()> {
        let options =
            Arc::new(table.shared.ledger.with(|history| table.rewriting(history, &self.written))?);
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
            table.check_fitness().await?;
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
            let Written { segments, last } =
                table.shared.files.write(spliced.boxed(), &options).await?;
            let affected =
                splice.listed.filter(|listed| listed.runs().len() <= room).unwrap_or_default();
            (room, count) = (room - affected.runs().len(), count + splice.count);
            body.replace.push(Replacement {
                remove: vec![live.record.id],
                add: segments,
                affected,
            });
            last.finish().await?;
        }
        body.replace.extend((!dropped.is_empty()).then(|| Replacement::of(dropped, Vec::new())));
        body.updated = (!assigned.is_empty()).then_some(count);
        Ok(())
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
