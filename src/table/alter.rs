//! Changing the columns.

use std::sync::Arc;

use super::commit::overtaken;
use super::{AppendableTable, EventInfo};
use crate::error::Result;
use crate::history::{History, Point};
use crate::ledger::{Body, Operation};
use crate::schema::{SchemaChange, TableSchema};

impl AppendableTable {
    /// Makes the changes in order, as one event. No data is rewritten, and
    /// earlier points keep their own names and types.
    ///
    /// ```
    /// use ledgerlake::arrow::datatypes::{DataType, Field, Schema};
    /// use ledgerlake::{AppendableTable, Location, SchemaChange};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// let schema = Schema::new(vec![Field::new("qty", DataType::Int32, false)]);
    /// let trades = AppendableTable::create(Location::memory(), &schema).await?;
    /// trades.alter([SchemaChange::widen("qty", DataType::Int64), SchemaChange::rename("qty", "shares")]).await?;
    ///
    /// assert_eq!(trades.schema(0)?.field(0).name(), "qty");
    /// assert_eq!(trades.schema(1)?.field(0).name(), "shares");
    ///
    /// trades.alter([SchemaChange::make_nullable("shares")]).await?;
    /// assert!(trades.schema(2)?.field(0).is_nullable());
    /// # Ok(()) }
    /// ```
    pub async fn alter(
        &self,
        changes: impl IntoIterator<Item = SchemaChange>,
    ) -> Result<EventInfo> {
        let changes: Vec<_> = changes.into_iter().collect();
        let resolved = self.resolved(Point::Latest)?;
        // New ids are taken on each attempt, since another branch may have taken some.
        let schema = |history: &History| {
            history.schema(resolved.node).changed(&changes, history.last_column_id()).map(Arc::new)
        };
        self.commit_schema(Some(resolved.ledger_head), schema).await
    }

    /// Whether the changes would leave the columns as they are, here and after the newest event.
    pub(crate) async fn is_unchanged_by(&self, changes: &[SchemaChange]) -> Result<bool> {
        let ledger = &self.shared.ledger;
        let is_unchanged_at = |history: &History, head| -> Result<bool> {
            let schema = history.schema(history.resolve(Point::Latest, &self.branch, head)?.node);
            Ok(schema.changed(changes, history.last_column_id())? == **schema)
        };
        let seen = self.newest()?;
        if !ledger.with(|history| is_unchanged_at(history, seen))? {
            return Ok(false);
        }
        ledger.catch_up().await?;
        // If not, the commit names the event that is in its way.
        Ok(ledger.with(|history| is_unchanged_at(history, history.len() - 1)).unwrap_or(false))
    }

    /// Commits `schema`, and then the event whose rows were written under it. The columns are
    /// changed only if those rows could follow.
    pub(super) async fn commit_under(
        &self,
        schema: &Arc<TableSchema>,
        seen: u64,
        draft: impl Fn(&History) -> Result<Body>,
    ) -> Result<EventInfo> {
        let checked = |history: &History| {
            let rows = self.with_signer(draft(history)?, history);
            history.check_conflicts(&rows, seen)?;
            history.check(&rows).map_err(|broken| overtaken(&broken))?;
            Ok(schema.clone())
        };
        // A statement's idempotency key stands for its rows.
        let unkeyed = self.noting(|note| note.once = None);
        let altered = unkeyed.commit_schema(Some(seen), checked).await?.event;
        self.commit(Some(altered), draft).await.map_err(|error| {
            error.within(format_args!("event {altered} changed the columns, but the rows failed"))
        })
    }

    pub(super) async fn commit_schema(
        &self,
        seen: Option<u64>,
        schema: impl Fn(&History) -> Result<Arc<TableSchema>>,
    ) -> Result<EventInfo> {
        let draft = |history: &History| {
            Ok(Body {
                schema: Some(schema(history)?),
                ..Body::draft(Operation::Alter, &self.branch)
            })
        };
        self.commit(seen, draft).await
    }
}
