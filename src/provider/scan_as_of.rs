//! Reading a point as a stream of Arrow batches, without SQL.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{DataFrame, ident};
use futures::{Stream, StreamExt, TryStreamExt};

use super::PointProvider;
use super::dictionary_keys::narrowed;
use crate::error::{Error, Result};
use crate::execution::engine;
use crate::log::{Point, SegmentInfo, Verify};
use crate::read::{Filter, PinnedSnapshot, ScanStats, schema_to_read};
use crate::scan::prune;
use crate::table::AppendableTable;

/// Which rows and columns a scan gives.
///
/// ```
/// use ledgerlake::ScanOptions;
/// use ledgerlake::datafusion::prelude::{col, lit};
///
/// let by_text = ScanOptions::new().filter("qty > 100").select(["id", "qty"]).limit(10);
/// let by_expr = ScanOptions::new().filter(col("qty").gt(lit(100)));
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ScanOptions {
    filters: Vec<Filter>,
    columns: Option<Vec<String>>,
    limit: Option<usize>,
}

impl ScanOptions {
    /// All rows and all columns.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps the rows for which this, and any earlier filter, is true.
    pub fn filter(mut self, filter: impl Into<Filter>) -> Self {
        self.filters.push(filter.into());
        self
    }

    /// Gives these columns, in this order. Names are taken as they are, not as SQL.
    pub fn select(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.columns = Some(columns.into_iter().map(Into::into).collect());
        self
    }

    /// Gives only the first `rows` rows that pass the filters.
    pub fn limit(mut self, rows: usize) -> Self {
        // DataFusion takes a limit as a signed number.
        self.limit = Some(rows.min(isize::MAX as usize));
        self
    }
}

impl AppendableTable {
    /// Reads `point` in segment order, then row order, so that the same call
    /// gives the same bytes.
    ///
    /// Filters skip segments, row groups and pages just as in SQL. At
    /// [`Verify::Full`], each call hashes the chain and the whole snapshot again
    /// before it returns.
    pub async fn scan_as_of(
        &self,
        point: impl Into<Point>,
        options: ScanOptions,
    ) -> Result<ScanStream> {
        let pinned = PinnedSnapshot::at(&self.context, point.into()).await?;
        let mut batches = self.frame(&pinned, options).await?.execute_stream().await?;
        if pinned.snapshot.schema.has_narrow_keys() {
            batches = narrowed(batches, &schema_to_read(&self.context, &pinned.resolved))?;
        }
        Ok(ScanStream { batches, pinned })
    }

    /// The scan plan: those files of `point` that the ledger's bounds don't rule out
    /// for `filter`, in row order. They are checked as for [`scan_as_of`](Self::scan_as_of).
    pub async fn plan(
        &self,
        point: impl Into<Point>,
        filter: impl Into<Filter>,
    ) -> Result<Vec<SegmentInfo>> {
        let pinned = PinnedSnapshot::at(&self.context, point.into()).await?;
        let (session, plan) =
            self.frame(&pinned, ScanOptions::new().filter(filter)).await?.into_parts();
        let pinned = Arc::new(pinned).as_stored_now();
        pinned.load_bounds(&pinned.snapshot.segments).await;
        let mut segments = Vec::new();
        session.optimize(&plan)?.apply(|node| {
            if let LogicalPlan::TableScan(scan) = node {
                segments = prune(
                    &session,
                    &pinned.snapshot.schema,
                    &pinned.snapshot.segments,
                    &scan.filters,
                );
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        pinned.describe(&segments).await
    }

    /// Binds the options to the point's own columns, and then makes the checks.
    async fn frame(&self, pinned: &PinnedSnapshot, options: ScanOptions) -> Result<DataFrame> {
        let own = schema_to_read(&self.context, &pinned.resolved);
        let schema = if own.has_narrow_keys() { Arc::new(own.unencoded()?) } else { own };
        let provider = PointProvider::new(pinned.clone());
        let provider = PointProvider { schema, ordered: true, checked: true, ..provider };
        let mut frame = engine().read_table(Arc::new(provider))?;
        for filter in options.filters {
            let filter = filter.bind(engine(), frame.schema())?;
            frame = frame.filter(filter)?;
        }
        if let Some(columns) = options.columns {
            frame = frame.select(columns.into_iter().map(ident))?;
        }
        if options.limit.is_some() {
            frame = frame.limit(0, options.limit)?;
        }
        if pinned.level() == Verify::Full {
            pinned.check_afresh().await?;
        }
        Ok(frame)
    }
}

/// The verified rows of one point, as a stream of batches.
///
/// ```
/// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
/// # use ledgerlake::arrow::datatypes as arrow_schema;
/// use futures::TryStreamExt;
/// use ledgerlake::ScanOptions;
///
/// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
/// # let trades = ledgerlake::AppendableTable::builder(ledgerlake::Location::memory()).open_or_new().await?;
/// trades.append(record_batch!(("qty", Int64, [50, 70]))?).await?;
/// trades.append(record_batch!(("qty", Int64, [900]))?).await?;
///
/// let mut scan = trades.scan_as_of(1, ScanOptions::new().filter("qty > 100")).await?;
/// while let Some(batch) = scan.try_next().await? {
///     assert_eq!(batch.num_rows(), 1);
/// }
/// assert_eq!((scan.stats().segments_scanned, scan.stats().segments_skipped), (1, 1));
/// # Ok(()) }
/// ```
pub struct ScanStream {
    batches: SendableRecordBatchStream,
    pinned: PinnedSnapshot,
}

impl ScanStream {
    /// The schema of the batches.
    pub fn schema(&self) -> SchemaRef {
        self.batches.schema()
    }

    /// The point being read, and the work done so far.
    pub fn stats(&self) -> ScanStats {
        self.pinned.stats()
    }

    /// Reads all the remaining batches into memory.
    pub async fn into_batches(mut self) -> Result<(Vec<RecordBatch>, ScanStats)> {
        Ok(((&mut self).try_collect().await?, self.stats()))
    }
}

impl Stream for ScanStream {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.batches.poll_next_unpin(context).map_err(Error::from)
    }
}

impl From<ScanStream> for crate::ops::Rows {
    fn from(scan: ScanStream) -> Self {
        scan.batches.into()
    }
}

impl fmt::Debug for ScanStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScanStream").field("stats", &self.stats()).finish_non_exhaustive()
    }
}
