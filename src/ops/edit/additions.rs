//! Writes the rows that an edit puts at the end: updated rows, and rows of its source.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::StreamExt;
use ledgerlake_core::event::Segment;
use ledgerlake_core::schema::conform;

use super::choice::Choice;
use super::values::{NewValues, updated};
use super::{EditPlan, Target};
use crate::error::Result;
use crate::scan::Batches;
use crate::segment::{Positions, positions_in};
use crate::transaction::Transaction;

/// What one attempt wrote.
struct Piece {
    updated: Positions,
    source_rows: Positions,
    segments: Vec<Arc<Segment>>,
}

/// A piece is written again only if another writer has changed what one of its rows came from.
#[derive(Default)]
pub struct Additions(Vec<Piece>);

impl Additions {
    /// The updated rows get values in the `assigned` columns. If there are none, the plan's own rows
    /// take their places.
    pub async fn of(
        &mut self,
        transaction: &mut Transaction,
        (target, choice): (&Target, &Choice),
        (plan, assigned): (&dyn EditPlan, &[usize]),
    ) -> Result<Vec<Arc<Segment>>> {
        let mut updated =
            if assigned.is_empty() { Positions::new() } else { choice.updated.clone() };
        let mut source_rows = positions_in(std::iter::once(0..plan.source_rows()));
        if !source_rows.is_empty() {
            source_rows -= choice.matched_source_rows().await?;
        }
        self.0
            .retain(|it| it.updated.is_subset(&updated) && it.source_rows.is_subset(&source_rows));
        for piece in &self.0 {
            updated -= &piece.updated;
            source_rows -= &piece.source_rows;
        }
        if !updated.is_empty() || !source_rows.is_empty() {
            let mut rows = new_versions(transaction, (target, choice), &updated, assigned)?;
            if !source_rows.is_empty() {
                let schema = target.written.clone();
                let inserted = plan.insert(source_rows.clone().into()).await?;
                rows = rows.chain(inserted.map(move |rows| Ok(conform(&rows?, &schema)?))).boxed();
            }
            let options = transaction.table().rewrite_options(&target.written);
            let segments = transaction.write(rows, &options).await?;
            self.0.push(Piece { updated, source_rows, segments });
        }
        Ok(self.0.iter().flat_map(|piece| &piece.segments).cloned().collect())
    }
}

fn new_versions(
    transaction: &Transaction,
    (target, choice): (&Target, &Choice),
    positions: &Positions,
    assigned: &[usize],
) -> Result<Batches> {
    let (values, columns) = (choice.values(positions)?, target.schema.columns());
    if positions.is_empty() || assigned.len() < columns.len() {
        let values = NewValues::new(&transaction.table().executor(), values, assigned);
        let rows = choice.scan(target, positions).into_stream();
        return Ok(updated(rows, positions.clone().into_iter(), values));
    }
    // Nothing of the old rows is left, so they aren't read.
    let names = Vec::from_iter(assigned.iter().map(|&at| columns[at].name.clone()));
    let named = move |values: Result<RecordBatch>| {
        let columns = names.iter().zip(values?.columns()[1..].to_vec());
        Ok(RecordBatch::try_from_iter_with_nullable(columns.map(|(name, it)| (name, it, true)))?)
    };
    Ok(values.map(named).boxed())
}
