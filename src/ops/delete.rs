//! Taking out the rows that pass a filter.

use std::sync::Arc;

use ledgerlake_core::event::Operation;

use super::edit::{Target, edit};
use crate::context::TableContext;
use crate::error::Result;
use crate::log::EventInfo;
use crate::read::Filter;

pub async fn delete(table: &TableContext, filter: Filter) -> Result<Option<EventInfo>> {
    let target = Arc::new(Target::new(table, Operation::Delete, Target::position_name(), None)?);
    let filter = filter.bind_without_subqueries(table.engine(), &target.schema)?;
    edit(table, &target, target.choose(filter).await?, &[], None).await
}
