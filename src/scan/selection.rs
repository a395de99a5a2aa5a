//! Which rows of a segment the Parquet decoder is to give.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::BooleanBufferBuilder;
use futures::{FutureExt, StreamExt, TryStreamExt};
use ledgerlake_core::digest::Id;
use ledgerlake_core::event::RowSet;
use ledgerlake_core::history::LiveSegment;
use parquet::arrow::arrow_reader::{RowSelection, RowSelector};

use super::Diagnose;
use crate::error::Result;
use crate::segment::{Files, Positions, positions_in, runs_of};
use crate::store::CONCURRENT_REQUESTS;

/// A plan holds a selection for each segment. A run of hidden rows takes this many bits there, and
/// a mask takes one for every row.
const BITS_PER_RUN: u64 = 256;

/// What the marks of these segments hide.
pub async fn load_hidden(
    files: &Files,
    segments: &[LiveSegment],
    diagnose: &Diagnose,
) -> Result<HashMap<Id, Arc<Positions>>> {
    let marked = segments.iter().filter_map(|live| Some((live.marks.as_ref()?.id, live.clone())));
    let load = |(file, live): (Id, LiveSegment)| async move {
        match files.hidden_in(&live).await {
            Ok(hidden) => Ok((live.record.id, hidden)),
            Err(error) => Err(diagnose(file, error).await),
        }
    };
    let loads = futures::stream::iter(Vec::from_iter(marked)).map(load);
    loads.buffered(CONCURRENT_REQUESTS).try_collect().boxed().await
}

/// `only` counts the rows that aren't `hidden`, also those that are `erased`. `None` means all.
pub fn selection(
    live: &LiveSegment,
    hidden: Option<&Positions>,
    only: Option<&RowSet>,
    erased: &Positions,
) -> Option<RowSelection> {
    if erased.is_empty() {
        return selected(live, hidden, only);
    }
    let all = positions_in(std::iter::once(0..live.record.rows));
    Some(shown(&((all - positions(live, hidden, only)) | erased), live.record.rows))
}

pub fn positions(
    live: &LiveSegment,
    hidden: Option<&Positions>,
    only: Option<&RowSet>,
) -> Positions {
    let Some(selected) = selected(live, hidden, only) else {
        return positions_in(std::iter::once(0..live.record.rows));
    };
    let mut next = 0;
    positions_in(Vec::<RowSelector>::from(selected).into_iter().filter_map(|run| {
        next += run.row_count as u64;
        (!run.skip).then_some(next - run.row_count as u64..next)
    }))
}

fn selected(
    live: &LiveSegment,
    hidden: Option<&Positions>,
    only: Option<&RowSet>,
) -> Option<RowSelection> {
    let only = only.map(|rows| {
        let runs = rows.runs().map(|run| run.start as usize..run.end as usize);
        RowSelection::from_consecutive_ranges(runs, live.rows() as usize)
    });
    match (hidden.map(|hidden| shown(hidden, live.record.rows)), only) {
        (Some(shown), Some(only)) => Some(shown.and_then(&only)),
        (shown, only) => shown.or(only),
    }
}

fn shown(hidden: &Positions, rows: u64) -> RowSelection {
    if (hidden.serialized_size() as u64 / 2).saturating_mul(BITS_PER_RUN) > rows {
        let mut mask = BooleanBufferBuilder::new(rows as usize);
        mask.append_n(rows as usize, true);
        hidden.iter().for_each(|row| mask.set_bit(row as usize, false));
        return RowSelection::from_boolean_buffer(mask.finish());
    }
    let mut next = 0;
    let gaps = runs_of(hidden)
        .chain(std::iter::once(rows..rows))
        .map(|run| std::mem::replace(&mut next, run.end) as usize..run.start as usize);
    RowSelection::from_consecutive_ranges(gaps, rows as usize)
}
