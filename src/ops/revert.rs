//! Undoing what one event did to the rows: those that it brought go, and those that it took out
//! come back.

use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use ledgerlake_core::event::{Operation, Rewrite, RowCounts};
use ledgerlake_core::history::{History, Part};

use super::dry_run::check_new_rows;
use super::edit::{Chosen, Edit, EditPlan, Target};
use super::trail::{follow, refusal};
use crate::context::TableContext;
use crate::error::{Error, Result};
use crate::log::EventInfo;
use crate::read::{RowReader, diagnosing_reader, replaced_column};
use crate::scan::{Batches, Numbering};
use crate::segment::{Positions, positions_in, runs_of};
use crate::transaction::{Transaction, expect_event};

struct Revert {
    event: u64,
    parts: Vec<Part>,
    reader: RowReader,
}

pub async fn revert(table: &TableContext, event: u64) -> Result<EventInfo> {
    let (mut revert, mut edit) = Revert::begin(table, event).await?;
    let mut transaction =
        Transaction::on_snapshot(table, &edit.target.pinned.resolved, Operation::Revert);
    transaction.check_info()?;
    let options = table.rewrite_options(&edit.target.written);
    match transaction.write(revert.taken_out(&edit.target)?, &options).await {
        Ok(segments) => edit.added = segments,
        Err(error) => return expect_event(transaction.finish(Err(error)).await?),
    }
    let undone = edit.commit(transaction, &mut revert).await?;
    undone.ok_or_else(|| refusal(event, "it changed no rows"))
}

/// What [`revert`] would do, or its refusal.
pub async fn preview(table: &TableContext, event: u64) -> Result<RowCounts> {
    let (mut revert, edit) = Revert::begin(table, event).await?;
    let (target, (counts, rest)) = (&edit.target, edit.preview(&mut revert).await?);
    let transaction = Transaction::on_snapshot(table, &target.pinned.resolved, Operation::Revert);
    let properties = transaction.properties(&target.written)?;
    let rows = revert.taken_out(target)?;
    let inserted =
        check_new_rows(&table.executor(), (&target.written, &properties), rows, Some(rest)).await?;
    Ok(RowCounts { inserted, ..counts })
}

impl Revert {
    async fn begin(table: &TableContext, event: u64) -> Result<(Self, Edit)> {
        table.resolve(event.into()).await?;
        let target = Target::new(table, Operation::Revert, Numbering::new_name())?;
        let (log, made) = (table.log(), table.log().event(event).await?);
        let body = &made.body;
        if !(body.is_append() || body.is_edit())
            || body.operation == Operation::Alter
            || body.settles()
        {
            return Err(Error::bad_input(format!(
                "only a load or an edit of rows can be reverted, and the operation of event {event} is {}; roll back instead",
                body.operation
            )));
        }
        let parts = |history: &History| history.made_by(event).map(|node| history.parts_of(node));
        let parts = log.history(parts).await?.unwrap_or_default();
        let dropped = |part: &Part| {
            let after = body.schema()?;
            part.schema
                .walk()
                .find(|column| after.column(column.id).is_none())
                .map(|it| it.name.clone())
        };
        if let Some(name) = parts.iter().find_map(dropped) {
            return Err(refusal(
                event,
                &format!("it also dropped the column {name:?}; roll back instead"),
            ));
        }
        let what = format!("an earlier state of the rows of event {event}");
        let gone = parts.iter().filter(|part| !part.comes);
        log.check_files(&what, event, gone.clone().flat_map(Part::files))?;
        if let Some(name) = { gone }.find_map(|part| replaced_column(&part.schema, &target.written))
        {
            return Err(refusal(
                event,
                &format!("the column {name:?} has been converted or replaced since"),
            ));
        }
        let reader = diagnosing_reader(table, move |log, id| log.check_files(&what, event, [id]));
        let rewrite = Rewrite::Revert { event, inputs: body.info.input_settings() };
        Ok((Self { event, parts, reader }, Edit::new(target, Some(rewrite))))
    }

    /// The rows that the event took out, under today's columns.
    fn taken_out(&self, target: &Target) -> Result<Batches> {
        let gone = Vec::from_iter(self.parts.iter().filter(|part| !part.comes).cloned());
        let then = Vec::from_iter(gone.first().map(|part| &*part.schema));
        let (columns, reader) = (Arc::new(target.written.supertype(&then)?), self.reader.clone());
        let read = move |part| reader.clone().part(part, columns.clone(), None);
        Ok(futures::stream::iter(gone).then(read).try_flatten().boxed())
    }
}

#[async_trait]
impl EditPlan for Revert {
    async fn choose(&mut self, target: Arc<Target>) -> Result<Chosen> {
        let mut positions = Positions::new();
        for (id, rows) in follow(&target, self.event, &self.parts, &self.reader).await? {
            let first = target.numbering.firsts[&id];
            positions |= positions_in(runs_of(&rows).map(|run| first + run.start..first + run.end));
        }
        Ok(Chosen::Positions(positions))
    }

    fn is_row_wise(&self) -> bool {
        false
    }
}
