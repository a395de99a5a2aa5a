//! Making a table.

use std::sync::Arc;

use ledgerlake_core::event::{Action, MAIN, Operation, Settings};
use ledgerlake_core::schema::TableSchema;

use crate::constraints::RowChecks;
use crate::context::TableContext;
use crate::error::{Error, Result};
use crate::properties::TableProperties;
use crate::transaction::Transaction;

/// Makes it empty.
pub async fn create(table: &TableContext, schema: TableSchema, settings: Settings) -> Result<()> {
    check_vacant(table).await?;
    begin(table, Operation::Create, schema.into(), settings)?.commit().await.map(drop)
}

/// The transaction for event 0.
pub fn begin(
    table: &TableContext,
    operation: Operation,
    schema: Arc<TableSchema>,
    settings: Settings,
) -> Result<Transaction> {
    RowChecks::new(&TableProperties::of(&table.options().properties, &schema)?, &schema)?;
    let transaction = Transaction::new(table, None, operation, MAIN);
    let mut transaction =
        transaction.with(Action::Create(settings)).with(Action::SetSchema(schema));
    if !table.options().properties.is_empty() {
        transaction.push(Action::SetProperties(table.options().properties.clone().into()));
    }
    Ok(transaction)
}

/// Refuses to start a table where there are segments of another.
pub async fn check_vacant(table: &TableContext) -> Result<()> {
    if table.log().next_event() > 0 {
        return Ok(());
    }
    let Some(path) = table.files().find_unmarked().await? else {
        return Ok(());
    };
    if table.log().ensure_loaded(0).await? {
        return Ok(());
    }
    Err(Error::bad_input(format!(
        "can't start a table at {}: it has no ledger, but holds another table's segments, such \
         as {path}; bring that table's _ledger back, or append those files to a table elsewhere",
        table.store()
    )))
}
