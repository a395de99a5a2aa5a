//! A table's lasting limits on what writers may do.

use std::time::Duration;

use super::{AppendableTable, EventInfo};
use crate::error::{Error, Result};
use crate::history::History;
use crate::ledger::{Body, MAIN, Operation};

/// Rounded up, so that no less is kept than was asked for.
pub fn whole_seconds(age: Duration) -> u64 {
    age.as_secs().saturating_add((age.subsec_nanos() > 0).into())
}

impl AppendableTable {
    /// Whether the table was made [append-only](crate::TableBuilder::append_only).
    pub fn is_append_only(&self) -> bool {
        self.shared.ledger.with(History::is_append_only)
    }

    /// How long a state stays readable, at least, after it has stopped being current.
    pub fn min_retention(&self) -> Duration {
        let after = |head| self.shared.ledger.with(|history| history.retention_after(head));
        Duration::from_secs(self.head().map_or(0, after))
    }

    /// Raises the [minimum retention](Self::min_retention). It can never be lowered again.
    ///
    /// ```
    /// use std::time::Duration;
    /// use ledgerlake::arrow::array::record_batch;
    /// use ledgerlake::{AppendableTable, ExpireOptions, Location};
    /// # use ledgerlake::arrow::{array as arrow_array, datatypes as arrow_schema};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// let trades = AppendableTable::builder(Location::memory()).open_or_new().await?;
    /// trades.append(record_batch!(("qty", Int64, [50]))?).await?;
    ///
    /// trades.retain_at_least(Duration::from_secs(30 * 86_400)).await?;
    /// assert!(trades.expire(ExpireOptions::older_than(Duration::ZERO)).await.is_err());
    /// # Ok(()) }
    /// ```
    pub async fn retain_at_least(&self, age: Duration) -> Result<EventInfo> {
        let retention_seconds = Some(whole_seconds(age));
        let body = Body { retention_seconds, ..Body::draft(Operation::SetRetention, MAIN) };
        self.commit(Some(self.newest()?), |_| Ok(body.clone())).await
    }

    /// Refuses, before any file is written, what this table or this handle can never commit.
    pub(super) fn check_may_do(&self, operation: Operation) -> Result<()> {
        self.check_may_write()?;
        self.shared
            .ledger
            .with(|history| history.check_allowed(operation))
            .map_err(Error::bad_input)
    }

    pub(super) fn check_may_reclaim(&self, age: Duration) -> Result<()> {
        self.shared.ledger.with(|history| history.check_age(age)).map_err(Error::bad_input)
    }
}
