//! The rows that an edit has chosen, handed out in order of position.

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::UInt64Type;
use futures::TryStreamExt;

use crate::error::{Error, ErrorKind, Result};
use crate::scan::Batches;

/// Each batch has the positions, and then any new values.
pub struct Chosen {
    batches: Batches,
    /// Never empty.
    current: Option<RecordBatch>,
    /// The highest position that has been read.
    last: Option<u64>,
    has_ended: bool,
}

pub fn positions(chosen: &RecordBatch) -> &[u64] {
    chosen.column(0).as_primitive::<UInt64Type>().values()
}

impl Chosen {
    pub fn new(batches: Batches) -> Self {
        Self { batches, current: None, last: None, has_ended: false }
    }

    /// The next position.
    pub async fn peek(&mut self) -> Result<Option<u64>> {
        while self.current.is_none() && !self.has_ended {
            match self.batches.try_next().await? {
                Some(batch) => {
                    self.current = Some(self.distinct(batch)?).filter(|batch| batch.num_rows() > 0)
                }
                None => self.has_ended = true,
            }
        }
        Ok(self.current.as_ref().map(|batch| positions(batch)[0]))
    }

    /// A join may choose a row twice. That is harmless unless it has values to choose between.
    fn distinct(&mut self, batch: RecordBatch) -> Result<RecordBatch> {
        let mut is_new = Vec::with_capacity(batch.num_rows());
        for &position in positions(&batch) {
            let last = self.last.replace(position);
            if last > Some(position) {
                return Err(Error::new(ErrorKind::Other, "the rows to change came out of order"));
            }
            is_new.push(last < Some(position));
        }
        match (is_new.contains(&false), batch.num_columns()) {
            (false, _) => Ok(batch),
            (true, 1) => Ok(filter_record_batch(&batch, &BooleanArray::from(is_new))?),
            (true, _) => Err(Error::bad_input("a row would be updated more than once")),
        }
    }

    /// As many of the next batch's rows as `count` says for their positions. `None` if that is none.
    async fn take(&mut self, count: impl FnOnce(&[u64]) -> usize) -> Result<Option<RecordBatch>> {
        self.peek().await?;
        let Some(batch) = self.current.take() else {
            return Ok(None);
        };
        let (taken, all) = (count(positions(&batch)), batch.num_rows());
        self.current = (taken < all).then(|| batch.slice(taken, all - taken));
        Ok((taken > 0).then(|| batch.slice(0, taken)))
    }

    /// All that lie before `end`.
    pub async fn before(&mut self, end: u64) -> Result<Vec<RecordBatch>> {
        let mut taken = Vec::new();
        while let Some(batch) = self.take(|next| next.partition_point(|&row| row < end)).await? {
            taken.push(batch);
        }
        Ok(taken)
    }

    /// Passes over the positions from `start` on for as long as none is missing, up to `end`.
    /// Gives the first that is.
    pub async fn skip_run(&mut self, mut start: u64, end: u64) -> Result<u64> {
        let run = |from: u64| {
            move |next: &[u64]| (from..end).zip(next).take_while(|(a, b)| a == *b).count()
        };
        while let Some(batch) = self.take(run(start)).await? {
            start += batch.num_rows() as u64;
        }
        Ok(start)
    }
}
