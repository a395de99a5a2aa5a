//! Taking rows out and changing them. Only the segments that hold such rows are written again.

mod chosen;
mod overwrite;
mod revert;
mod rewrite;
mod target;

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::prelude::{Expr, ident};
use futures::{StreamExt, TryStreamExt};

pub(super) use overwrite::Overwrite;
pub use overwrite::Replaced;
pub use target::Target;

use super::{AppendableTable, EventInfo, Filter};
use crate::error::{Error, Result};
use crate::history::History;
use crate::ledger::{Body, Operation};
use crate::scan::Batches;
use crate::schema::TableSchema;

impl AppendableTable {
    /// Takes out the rows for which `filter` is true, as one event. If there are none, there is no event.
    ///
    /// Earlier points keep the rows until they [expire](Self::expire). It is a conflict if another
    /// writer has meanwhile touched the same segments, or added rows that might match, even if
    /// this handle has seen none that do.
    ///
    /// ```
    /// use ledgerlake::arrow::array::record_batch;
    /// use ledgerlake::{AppendableTable, Location};
    /// # use ledgerlake::arrow::{array as arrow_array, datatypes as arrow_schema};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// let trades = AppendableTable::builder(Location::memory()).open_or_new().await?;
    /// trades.append(record_batch!(("qty", Int64, [50, -1]))?).await?;
    ///
    /// assert_eq!(trades.delete("qty < 0").await?.map(|event| event.deleted_records), Some(1));
    /// assert_eq!(trades.delete("qty < 0").await?, None);
    /// # Ok(()) }
    /// ```
    pub async fn delete(&self, filter: impl Into<Filter>) -> Result<Option<EventInfo>> {
        let target = Arc::new(Target::new(self, Operation::Delete, Target::position_name(), None)?);
        let filter = self.bind_exactly(filter.into(), &target.schema)?;
        self.edit(&target, target.choose(filter).await?, &[], None).await
    }

    /// Commits what becomes of the target's `chosen` rows. `read_at` is set if choosing them, or
    /// their values, also read the table in another way, as of that event.
    pub(crate) async fn edit(
        &self,
        target: &Target,
        chosen: Batches,
        assigned: &[usize],
        read_at: Option<u64>,
    ) -> Result<Option<EventInfo>> {
        self.commit_edit(
            target,
            (chosen, assigned),
            read_at,
            Body::draft(target.operation, &self.branch),
        )
        .await
    }

    fn bind_exactly(&self, filter: Filter, schema: &TableSchema) -> Result<Expr> {
        let filter = filter.bind(self.engine(), &schema.declared().clone().try_into()?)?;
        let is_subquery = |part: &Expr| {
            Ok(matches!(
                part,
                Expr::ScalarSubquery(_)
                    | Expr::InSubquery(_)
                    | Expr::Exists(_)
                    | Expr::SetComparison(_)
            ))
        };
        if filter.exists(is_subquery)? {
            return Err(Error::bad_input("this filter can't have a subquery; SQL's DELETE can"));
        }
        Ok(filter)
    }

    async fn commit_edit(
        &self,
        target: &Target,
        (chosen, assigned): (Batches, &[usize]),
        read_at: Option<u64>,
        mut body: Body,
    ) -> Result<Option<EventInfo>> {
        self.check_note()?;
        let mut outcome = target.rewrite(self, chosen, assigned, &mut body).await.map(|()| None);
        if outcome.is_ok() {
            let seen = target.reading.resolved.ledger_head;
            let check_races = |history: &History| target.check_races(history, &body, read_at);
            let draft = |history: &History| check_races(history).map(|()| body.clone());
            outcome = match body.replace.is_empty() {
                true => self.commit_nothing(seen, &body, check_races).await,
                false if target.written != target.reading.snapshot.schema => {
                    self.commit_under(&target.written, seen, draft).await.map(Some)
                }
                false => self.commit(Some(seen), draft).await.map(Some),
            };
        }
        self.discard_on_failure(body.added().map(|segment| segment.id).collect(), outcome).await
    }
}

impl Target {
    /// The positions of the rows for which `filter` is true.
    async fn choose(self: &Arc<Self>, filter: Expr) -> Result<Batches> {
        let rows = self.reading.table.engine().read_table(self.clone())?.filter(filter)?;
        let position = ident(&self.position);
        let chosen = rows.select([position.clone()])?.sort(vec![position.sort(true, true)])?;
        Ok(chosen.execute_stream().await?.map_err(Error::from).boxed())
    }

    /// Refuses if events that the edit didn't see would have changed what it does. Those
    /// that took out the same segments are left to the commit.
    fn check_races(&self, history: &History, mine: &Body, read_at: Option<u64>) -> Result<()> {
        history.check_reads(mine, read_at)?;
        history.refuse_missed(mine, self.reading.resolved.ledger_head, |theirs| {
            let new = match theirs.operation {
                Operation::Update => theirs.added().collect(),
                _ => Vec::from_iter(&theirs.add),
            };
            let new: Vec<_> =
                new.iter().filter_map(|record| history.as_written(record.id)).collect();
            theirs.branch == mine.branch && !new.is_empty() && self.might_choose(&new)
        })
    }
}
