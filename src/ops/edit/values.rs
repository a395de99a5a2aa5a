//! Puts an update's new values into the rows that they are for.

use std::borrow::BorrowMut;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::compute::interleave;
use arrow::datatypes::Int64Type;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use crate::error::{Error, Result};
use crate::execution::{Executor, SORT_MEMORY_BYTES};
use crate::scan::Batches;

/// Positions with their values, handed out in order.
pub struct NewValues {
    batches: Batches,
    /// What is left of the last.
    rest: Option<RecordBatch>,
    /// The columns that they are for.
    assigned: Vec<usize>,
}

fn positions(values: &RecordBatch) -> &[i64] {
    values.column(0).as_primitive::<Int64Type>().values()
}

impl NewValues {
    pub fn new(executor: &Executor, unordered: Batches, assigned: &[usize]) -> Self {
        // A scan and a writer run beside this sort.
        let batches = executor.sort_within(SORT_MEMORY_BYTES / 2, unordered, [0]);
        Self { batches, rest: None, assigned: assigned.to_vec() }
    }

    /// All that are left, up to and with the position `last`.
    async fn through(&mut self, last: i64) -> Result<Vec<RecordBatch>> {
        let mut taken = Vec::new();
        while let Some(batch) = match self.rest.take() {
            None => self.batches.try_next().await?,
            rest => rest,
        } {
            let count = positions(&batch).partition_point(|&position| position <= last);
            taken.push(batch.slice(0, count));
            if count < batch.num_rows() {
                self.rest = Some(batch.slice(count, batch.num_rows() - count));
                break;
            }
        }
        Ok(taken)
    }

    /// `own` are the positions of the rows.
    async fn put_into(&mut self, rows: RecordBatch, own: Vec<i64>) -> Result<RecordBatch> {
        let values = self.through(own.last().copied().unwrap_or(-1)).await?;
        // For each row, the array that its values come from, and its place there. The first is its own.
        let mut sources: Vec<_> = (0..rows.num_rows()).map(|row| (0, row)).collect();
        for (number, batch) in values.iter().enumerate() {
            for (row, position) in positions(batch).iter().enumerate() {
                own.binary_search(position)
                    .into_iter()
                    .for_each(|at| sources[at] = (number + 1, row));
            }
        }
        let mut columns = rows.columns().to_vec();
        for (value, &column) in (1..).zip(&self.assigned) {
            let new = values.iter().map(|batch| batch.column(value).as_ref());
            let arrays: Vec<&dyn Array> =
                [rows.column(column).as_ref()].into_iter().chain(new).collect();
            columns[column] = interleave(&arrays, &sources)?;
        }
        // The writer refuses a null where none may be, and names its column.
        let names = rows.schema_ref().fields().iter().map(|field| field.name());
        let columns = names.zip(columns).map(|(name, values)| (name, values, true));
        Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
    }
}

/// The rows, which have these ascending positions, with any new values that there are for them.
pub fn updated<'a>(
    rows: Batches,
    positions: impl Iterator<Item = u64> + Send + 'a,
    values: impl BorrowMut<NewValues> + Send + 'a,
) -> BoxStream<'a, Result<RecordBatch>> {
    futures::stream::try_unfold(
        (rows, positions, values),
        |(mut rows, mut positions, mut values)| async {
            let Some(batch) = rows.try_next().await? else {
                return Ok::<_, Error>(None);
            };
            let own =
                positions.by_ref().take(batch.num_rows()).map(|position| position as i64).collect();
            Ok(Some((values.borrow_mut().put_into(batch, own).await?, (rows, positions, values))))
        },
    )
    .boxed()
}
