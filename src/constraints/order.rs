//! Whether keys ascend. If they do, none repeats.

use arrow::array::{ArrayRef, BooleanArray, make_comparator};
use arrow::compute::kernels::cmp::lt;
use arrow::compute::{SortOptions, concat};

use crate::error::Result;

/// The first row that doesn't come after the one before it.
fn first_out_of_order(columns: &[ArrayRef]) -> Result<Option<usize>> {
    let rows = columns.first().map_or(0, |values| values.len());
    if rows < 2 {
        return Ok(None);
    }
    // Most keys are one column, for which a kernel answers at once.
    let rises: BooleanArray = lt(&columns[0].slice(0, rows - 1), &columns[0].slice(1, rows - 1))?;
    if rises.true_count() == rows - 1 {
        return Ok(None);
    }
    let comparators =
        columns.iter().map(|values| make_comparator(values, values, SortOptions::default()));
    let comparators: Vec<_> = comparators.collect::<Result<_, _>>()?;
    Ok((1..rows).find(|&row| {
        let mut orders = comparators.iter().map(|compare| compare(row - 1, row));
        orders.find(|order| order.is_ne()).is_none_or(|order| order.is_gt())
    }))
}

/// Follows a stream of batches, of which it is given the columns that matter.
#[derive(Default)]
pub struct Ascending {
    last: Vec<ArrayRef>,
}

impl Ascending {
    /// The first row of the next batch that doesn't come after all before it.
    pub fn next(&mut self, columns: &[ArrayRef]) -> Result<Option<usize>> {
        let Some(last_row) = columns.first().and_then(|values| values.len().checked_sub(1)) else {
            return Ok(None);
        };
        let last = columns.iter().map(|values| values.slice(last_row, 1)).collect();
        let before = std::mem::replace(&mut self.last, last);
        let pair =
            before.iter().zip(columns).map(|(last, next)| concat(&[last, &next.slice(0, 1)]));
        match first_out_of_order(&pair.collect::<Result<Vec<_>, _>>()?)? {
            Some(_) => Ok(Some(0)),
            None => first_out_of_order(columns),
        }
    }
}
