//! A planned statement.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::execution::context::SQLOptions;
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::prelude::DataFrame;

use crate::error::Result;
use crate::read::{PinnedSnapshot, ScanStats};

/// A statement whose points are resolved and checked, ready to run.
///
/// ```
/// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
/// # use ledgerlake::arrow::datatypes as arrow_schema;
/// use ledgerlake::datafusion::common::ScalarValue;
/// use ledgerlake::datafusion::prelude::SessionContext;
/// use ledgerlake::SqlSession;
///
/// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
/// # let trades = ledgerlake::AppendableTable::builder(ledgerlake::Location::memory()).open_or_new().await?;
/// trades.append(record_batch!(("qty", Int64, [50, 70]))?).await?;
/// let session = SqlSession::new(SessionContext::new());
/// session.context().register_table("trades", trades.provider()?)?;
///
/// let sql = "SELECT * FROM trades AS OF EVENT $1";
/// let query = session.sql_with_params(sql, vec![ScalarValue::from(0)]).await?;
/// assert_eq!((query.writes(), query.dataframe().count().await?), (false, 2));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use = "a query, or a statement that writes rows, runs only when its rows are asked for"]
pub struct Query {
    frame: DataFrame,
    snapshots: Vec<PinnedSnapshot>,
}

impl Query {
    pub(super) fn new(frame: DataFrame, snapshots: Vec<PinnedSnapshot>) -> Self {
        Self { frame, snapshots }
    }

    pub(super) fn without_rows(state: SessionState) -> Result<Self> {
        Ok(Self::new(DataFrame::new(state, LogicalPlanBuilder::empty(false).build()?), Vec::new()))
    }

    /// What is left of a query that has been run for a statement without rows.
    pub(super) fn finished(self) -> Result<Self> {
        Ok(Self { snapshots: self.snapshots, ..Self::without_rows(self.frame.into_parts().0)? })
    }

    /// The schema of the result.
    pub fn schema(&self) -> SchemaRef {
        // As written, the plan may have the types of before coercion.
        let (state, plan) = self.dataframe().into_parts();
        let analyzed = crate::engine::analyzed(&state, plan);
        analyzed.as_ref().map_or(self.frame.schema(), |plan| plan.schema()).inner().clone()
    }

    /// Whether running it writes, to a table or to a file.
    pub fn writes(&self) -> bool {
        SQLOptions::new().with_allow_dml(false).verify_plan(self.frame.logical_plan()).is_err()
    }

    /// Runs the statement and gathers its rows.
    pub async fn collect(&self) -> Result<Vec<RecordBatch>> {
        Ok(self.dataframe().collect().await?)
    }

    /// Runs the statement and streams its rows. An error in the stream converts
    /// to [`Error`](crate::Error) with its kind.
    ///
    /// ```
    /// use ledgerlake::futures::TryStreamExt;
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// # let session = ledgerlake::SqlSession::new(ledgerlake::datafusion::prelude::SessionContext::new());
    /// let query = session.sql("SELECT * FROM range(20000)").await?;
    /// let (mut batches, mut rows) = (query.stream().await?, 0);
    /// while let Some(batch) = batches.try_next().await? {
    ///     rows += batch.num_rows();
    /// }
    /// assert_eq!(rows, 20_000);
    /// # Ok(()) }
    /// ```
    pub async fn stream(&self) -> Result<SendableRecordBatchStream> {
        Ok(self.dataframe().execute_stream().await?)
    }

    /// The statement as a DataFrame to build on. It reads the same points.
    pub fn dataframe(&self) -> DataFrame {
        self.frame.clone()
    }

    /// One record for each point of each table that the statement reads, with the work done so far.
    pub fn stats(&self) -> Vec<ScanStats> {
        self.snapshots.iter().map(PinnedSnapshot::stats).collect()
    }
}
