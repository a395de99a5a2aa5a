//! Leaves the rows that both go and come out of a change.

use std::collections::HashMap;

use arrow::array::BooleanArray;
use arrow::compute::filter_record_batch;
use futures::{StreamExt, TryStreamExt, stream};

use super::rows::{RowHash, RowReader};
use crate::error::{Error, Result};
use crate::scan::Batches;

/// How often each row both goes and comes.
pub type Common = HashMap<RowHash, u64>;

/// It holds a hash for each row of the smaller side.
pub async fn common_rows(reader: &RowReader, smaller: Batches, larger: Batches) -> Result<Common> {
    let (mut waiting, mut common) = (Common::new(), Common::new());
    let mut hashes = reader.hashes(smaller);
    while let Some(row) = hashes.try_next().await? {
        *waiting.entry(row).or_default() += 1;
    }
    let mut hashes = reader.hashes(larger);
    while !waiting.is_empty()
        && let Some(row) = hashes.try_next().await?
    {
        if take_one(&mut waiting, row) {
            *common.entry(row).or_default() += 1;
        }
    }
    Ok(common)
}

fn take_one(counts: &mut Common, row: RowHash) -> bool {
    let left = counts.remove(&row);
    counts.extend(left.filter(|&left| left > 1).map(|left| (row, left - 1)));
    left.is_some()
}

pub fn leave_out(rows: Batches, reader: RowReader, common: Common) -> Batches {
    let next = |(mut rows, reader, mut common): (Batches, RowReader, Common)| async move {
        let Some(batch) = rows.try_next().await? else {
            return Ok::<_, Error>(None);
        };
        let hashes = reader.hash(batch.clone()).await?.into_iter();
        let kept: BooleanArray = hashes.map(|row| Some(!take_one(&mut common, row))).collect();
        Ok(Some((filter_record_batch(&batch, &kept)?, (rows, reader, common))))
    };
    stream::try_unfold((rows, reader, common), next).boxed()
}
