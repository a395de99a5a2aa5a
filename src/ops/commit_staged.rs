//! Ending a transaction of several statements: what they changed in all becomes one event.
//!
//! That event is like a merge's. It takes rows out of the segments that were there, and adds
//! segments. A row that one statement brought and another took out is in no file that it names.

use std::collections::HashMap;

use ledgerlake_core::event::{Action, Operation, Rewrite};
use ledgerlake_core::history::LiveSegment;

use super::edit::Removal;
use crate::context::{Staged, TableContext};
use crate::error::{Error, Result};
use crate::log::EventInfo;
use crate::read::whole_scan;
use crate::transaction::{NewKeys, Transaction};

/// There is no event if nothing was changed.
pub async fn commit(table: &TableContext) -> Result<Option<EventInfo>> {
    let mut staged =
        table.staging().ok_or_else(|| Error::bad_input("no transaction is open"))?.end()?;
    if !staged.has_changes() {
        return Ok(None);
    }
    let table = table
        .unstaged()
        .on_branch(&staged.branch)
        .with_info(|info| *info = std::mem::take(&mut staged.info));
    let mut transaction = Transaction::on_snapshot(&table, &staged.base, Operation::Transaction);
    transaction.adopt(std::mem::take(&mut staged.written));
    transaction.reads = std::mem::take(&mut staged.reads);
    let filled = Box::pin(fill(&mut transaction, &staged)).await;
    transaction.finish(filled).await
}

async fn fill(
    transaction: &mut Transaction,
    Staged { base, head, counts, .. }: &Staged,
) -> Result<()> {
    let (table, schema) = (transaction.table().clone(), &head.schema);
    if *schema != base.schema {
        transaction.push(Action::SetSchema(schema.clone()));
    }
    if head.properties() != base.node.properties() {
        transaction.push(Action::SetProperties(head.properties().clone().into()));
    }
    let (before, after) = (table.log().snapshot(&base.node), head.segments());
    let uses_marks = transaction.properties(schema)?.uses_marks
        || before.segments.iter().any(|live| live.marks.is_some());
    let (options, mut removal) = (table.rewrite_options(schema), Removal::default());
    let mut new: HashMap<_, _> = after.iter().map(|live| (live.record.id, live)).collect();
    for old in &before.segments {
        match new.remove(&old.record.id) {
            None => removal.dropped.push(old.record.id),
            Some(live) if live.marks == old.marks => {}
            Some(live) if uses_marks => removal.marks.extend(live.marks.clone()),
            Some(live) => {
                let (scan, hidden) = (
                    whole_scan(table.files(), schema, vec![old.clone()])?,
                    table.files().hidden_in(live).await?,
                );
                removal
                    .rewritten
                    .push(Removal::rewrite(transaction, scan, &options, &hidden).await?);
            }
        }
    }
    let new =
        Vec::from_iter(after.iter().filter(|live| new.contains_key(&live.record.id)).cloned());
    // An event's segments have its schema, and no marks.
    let is_final = |live: &LiveSegment| live.marks.is_none() && live.schema == *schema;
    let mut added = Vec::new();
    for run in new.chunk_by(|a, b| !is_final(a) && !is_final(b)) {
        match run {
            [only] if is_final(only) => added.push(only.record.clone()),
            _ => {
                let rows = whole_scan(table.files(), schema, run.to_vec())?.into_stream();
                added.extend(transaction.write_moved(rows, &options).await?);
            }
        }
    }
    transaction.keys = NewKeys::checked_against(&before.segments, &removal.rewritten, &added);
    if !removal.is_empty() {
        removal.push_to(transaction, Rewrite::Merge(*counts));
    }
    // Even if its statements undid each other, they are on record.
    transaction.push(Action::Add(added));
    Ok(())
}
