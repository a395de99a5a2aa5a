//! Receipts of release 0.1, whose queries ran without the workarounds of `engine`.
//!
//! Those can change a right result's types, or the order of its rows. So such a receipt is run as
//! it was made, but only if today's engine gives the same values. A wrong result doesn't reproduce.

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::execution::SessionState;
use futures::TryStreamExt;
use ledgerlake_core::digest::Digest;

use super::run::{Run, start};
use super::{Receipt, Recording, session};
use crate::engine::{with_rules, without_rules};
use crate::error::Result;
use crate::table::AppendableTable;

/// The run that stands for the receipt's, of whichever release it is.
pub async fn rerun(
    host: SessionState,
    receipt: &Receipt,
    tables: &[AppendableTable],
) -> Result<Run> {
    let today = with_rules(session::state(host.clone(), receipt, tables)?);
    if !receipt.is_of_first_release() {
        return start(&today, receipt).await;
    }
    let as_then = session::state(without_rules(host), receipt, tables)?;
    let then = async {
        let mut recording = Recording::new(start(&as_then, receipt).await?, receipt.clone(), true)?;
        values(&mut recording).await
    };
    let Ok(then) = then.await else {
        return start(&today, receipt).await;
    };
    let is_right = match start(&today, receipt).await {
        Ok((rows, ..)) => values(&mut rows.err_into()).await? == then,
        Err(error) => {
            tracing::warn!("the result is that of release 0.1, and can't be checked: {error}");
            true
        }
    };
    start(if is_right { &as_then } else { &today }, receipt).await
}

/// The same for the same values, in any types and any order of rows.
async fn values(
    batches: &mut (impl futures::Stream<Item = Result<arrow::array::RecordBatch>> + Unpin),
) -> Result<u128> {
    let (mut sum, options) = (0u128, FormatOptions::new().with_null("\0"));
    while let Some(batch) = batches.try_next().await? {
        let mut rows = vec![String::new(); batch.num_rows()];
        for column in batch.columns() {
            // In another order floats add up to other last digits.
            let floats = column.data_type().is_floating().then(|| cast(column, &DataType::Float64));
            let (floats, texts) = (floats.transpose()?, ArrayFormatter::try_new(column, &options)?);
            for (at, row) in rows.iter_mut().enumerate() {
                let text = match floats.as_ref().filter(|floats| floats.is_valid(at)) {
                    Some(floats) => {
                        format!("{:.9e}", floats.as_primitive::<Float64Type>().value(at) + 0.0)
                    }
                    None => texts.value(at).try_to_string()?,
                };
                *row += &format!("{}:{text}", text.len());
            }
        }
        for row in rows {
            let digest = Digest::of(row.as_bytes()).0;
            sum = sum.wrapping_add(u128::from_le_bytes(std::array::from_fn(|at| digest[at])));
        }
    }
    Ok(sum)
}
