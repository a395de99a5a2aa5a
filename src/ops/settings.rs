//! Changing who may write, and how long history is kept.

use ledgerlake_core::event::{Action, MAIN, Operation, PublicKey};

use crate::context::TableContext;
use crate::error::{Error, Result};
use crate::log::EventInfo;
use crate::transaction::Transaction;

pub async fn set_keys(table: &TableContext, keys: Vec<PublicKey>) -> Result<EventInfo> {
    let transaction = Transaction::new(table, Some(table.head()?), Operation::SetKeys, MAIN);
    if keys.is_empty() {
        return Err(Error::bad_input("a signed table needs at least one key"));
    }
    transaction.with(Action::SetKeys(keys)).commit().await
}

pub async fn set_retention(table: &TableContext, seconds: u64) -> Result<EventInfo> {
    let transaction = Transaction::new(table, Some(table.head()?), Operation::SetRetention, MAIN);
    transaction.with(Action::SetRetention { seconds }).commit().await
}
