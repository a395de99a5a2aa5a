//! Taking out the rows that pass a filter.

use ledgerlake_core::event::{Operation, Rewrite};

use super::edit::{Edit, Matching, Target};
use crate::context::TableContext;
use crate::error::Result;
use crate::log::EventInfo;
use crate::read::Filter;
use crate::scan::Numbering;
use crate::transaction::Transaction;

pub async fn delete(table: &TableContext, filter: Filter) -> Result<Option<EventInfo>> {
    let target = Target::new(table, Operation::Delete, Numbering::new_name())?;
    let mut transaction =
        Transaction::on_snapshot(table, &target.pinned.resolved, Operation::Delete);
    transaction.info().statement = Some(filter.shape("DELETE WHERE"));
    let mut plan = Matching(Some(filter.bind_at(table.now().time, &target.schema)?));
    Edit::new(target, Some(Rewrite::Delete)).commit(transaction, &mut plan).await
}
