//! Several changes to one table as one event.

use std::ops::Deref;

use super::AppendableTable;
use crate::error::Result;
use crate::log::EventInfo;
use crate::ops::commit_staged;

/// A handle whose changes nobody else sees until they are committed, as one event. Its own reads
/// see them, and see nothing that others commit meanwhile.
///
/// It can append, upsert, replace, delete and alter, and so can SQL on its
/// [provider](AppendableTable::provider). What those return has their counts, but stands for no event.
/// One that fails changes nothing, and the transaction goes on.
///
/// ```
/// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
/// # use ledgerlake::arrow::datatypes as arrow_schema;
/// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
/// # let trades = ledgerlake::AppendableTable::builder(ledgerlake::Location::memory()).open_or_new().await?;
/// trades.append(record_batch!(("qty", Int64, [50, 70]))?).await?;
///
/// let transaction = trades.with_message("a correction").transaction()?;
/// transaction.delete("qty = 70").await?;
/// transaction.append(record_batch!(("qty", Int64, [75]))?).await?;
/// assert_eq!(trades.head(), Some(0));
///
/// let event = transaction.commit().await?.expect("something has changed");
/// assert_eq!((event.event, event.added_records, event.deleted_records), (1, 1, 1));
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use = "a transaction changes nothing unless it is committed"]
pub struct Transaction(AppendableTable);

impl AppendableTable {
    /// Starts a transaction at the newest state that this handle has seen.
    pub fn transaction(&self) -> Result<Transaction> {
        self.context.begin().map(|context| Transaction(Self::of(context)))
    }
}

impl Transaction {
    /// There is no event if nothing was changed. It is a conflict if another writer has changed rows
    /// that the transaction read or changed.
    pub async fn commit(self) -> Result<Option<EventInfo>> {
        commit_staged::commit(&self.0.context).await
    }

    /// Ends it without a change, and deletes the files that it wrote.
    pub async fn rollback(self) {
        if let Some(staged) = self.0.context.staging().and_then(|staging| staging.end().ok()) {
            self.0.context.files().discard(staged.written).await;
        }
    }
}

impl Deref for Transaction {
    type Target = AppendableTable;

    fn deref(&self) -> &AppendableTable {
        &self.0
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        let staged = self.0.context.staging().and_then(|staging| staging.end().ok());
        let Some(staged) = staged.filter(|staged| staged.has_changes()) else {
            return;
        };
        tracing::warn!(
            "a transaction on {} ended without a commit, so nothing was changed",
            self.0.location()
        );
        // Without a runtime, its files are left for `expire`.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let files = self.0.context.files().clone();
            runtime.spawn(async move { files.discard(staged.written).await });
        }
    }
}
