//! A table's history as tables. They come from the ledger alone, so they work
//! when the segments are damaged or gone.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::Followed;
use crate::error::Result;
use crate::forward::forward_async;
use crate::history::Point;
use crate::table::{EventInfo, SegmentInfo, SnapshotInfo};

#[derive(Clone, Debug)]
pub enum Listing {
    Events,
    Snapshots,
    Segments(Point),
}

/// Its rows are taken at each scan, so that a view of it moves with the handle.
#[derive(Debug)]
pub struct ListingProvider {
    pub followed: Arc<Followed>,
    pub listing: Listing,
    schema: SchemaRef,
}

impl ListingProvider {
    pub fn new(followed: Arc<Followed>, listing: Listing) -> Result<Self> {
        let empty = match &listing {
            Listing::Events => EventInfo::to_batch(&[])?,
            Listing::Snapshots => SnapshotInfo::to_batch(&[])?,
            Listing::Segments(point) => {
                followed.table.schema(point.clone()).and(segments(&[], Vec::new()))?
            }
        };
        Ok(Self { followed, listing, schema: empty.schema() })
    }

    fn rows(&self) -> Result<RecordBatch> {
        let table = &self.followed.table;
        match &self.listing {
            Listing::Events => EventInfo::to_batch(&table.log()),
            Listing::Snapshots => SnapshotInfo::to_batch(&table.snapshots()),
            Listing::Segments(point) => table
                .recorded_segments(point.clone())
                .and_then(|(files, reclaimed)| segments(&files, reclaimed)),
        }
    }

    async fn plan_scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        Ok(MemorySourceConfig::try_new_exec(
            &[vec![self.rows()?]],
            self.schema(),
            projection.cloned(),
        )?)
    }
}

fn segments(files: &[SegmentInfo], reclaimed: Vec<bool>) -> Result<RecordBatch> {
    let listed = SegmentInfo::to_batch(files)?;
    let columns = listed
        .schema_ref()
        .fields()
        .iter()
        .zip(listed.columns())
        .map(|(field, column)| (&field.name()[..], column.clone()));
    Ok(RecordBatch::try_from_iter(
        columns.chain([("reclaimed", Arc::new(BooleanArray::from(reclaimed)) as _)]),
    )?)
}

impl TableProvider for ListingProvider {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    forward_async!(ListingProvider, scan => plan_scan);
}
