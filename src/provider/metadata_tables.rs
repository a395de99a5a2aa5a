//! A table's history as tables. They come from the ledger alone, so they work
//! when the segments are damaged or gone.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch, StringArray, UInt64Array};
use arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use ledgerlake_core::history::LiveSegment;

use super::LiveTable;
use crate::engine::forward_async;
use crate::error::Result;
use crate::log::{EventInfo, Point, SegmentInfo, SnapshotInfo};
use crate::read::PinnedSnapshot;

#[derive(Clone, Debug)]
pub enum MetadataTable {
    Events,
    Snapshots,
    Segments(Point),
    Properties(Point),
}

/// Its rows are taken at each scan, so that a view of it moves with the handle.
#[derive(Debug)]
pub struct MetadataProvider {
    pub live_table: Arc<LiveTable>,
    pub listing: MetadataTable,
    schema: SchemaRef,
}

impl MetadataProvider {
    pub async fn new(live_table: Arc<LiveTable>, listing: MetadataTable) -> Result<Self> {
        let empty = match &listing {
            MetadataTable::Events => EventInfo::to_batch(&[])?,
            MetadataTable::Snapshots => SnapshotInfo::to_batch(&[])?,
            MetadataTable::Segments(point) => {
                live_table.table.schema(point.clone()).await.and(segments(&[], Vec::new(), &[]))?
            }
            MetadataTable::Properties(point) => {
                properties(live_table.table.properties(point.clone()).await?)?
            }
        };
        Ok(Self { live_table, listing, schema: empty.schema() })
    }

    async fn rows(&self, has_paths: bool) -> Result<RecordBatch> {
        let table = &self.live_table.table;
        match &self.listing {
            MetadataTable::Events => EventInfo::to_batch(&table.log().await?),
            MetadataTable::Snapshots => SnapshotInfo::to_batch(&table.snapshots().await?),
            MetadataTable::Properties(point) => properties(table.properties(point.clone()).await?),
            MetadataTable::Segments(point) => {
                let table = &table.context;
                let pinned =
                    Arc::new(PinnedSnapshot::unchecked(table, table.resolve(point.clone()).await?));
                table
                    .log()
                    .load_reclaims(pinned.resolved.made_by, &pinned.snapshot.segments)
                    .await?;
                let live = &pinned.snapshot.segments;
                let reclaimed = table.log().state(|state| {
                    live.iter().map(|live| state.reclaimed_by(live.record.id).is_some()).collect()
                });
                let sizes = || {
                    live.iter().map(|live| SegmentInfo::of(live.file(), table.store())).collect()
                };
                let files: Vec<_> = if has_paths { pinned.describe(live).await? } else { sizes() };
                segments(&files, reclaimed, live)
            }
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
            &[vec![self.rows(projection.is_none_or(|columns| columns.contains(&0))).await?]],
            self.schema(),
            projection.cloned(),
        )?)
    }
}

fn properties(all: BTreeMap<String, String>) -> Result<RecordBatch> {
    let names = Arc::new(StringArray::from_iter_values(all.keys()));
    Ok(RecordBatch::try_from_iter([
        ("name", names as _),
        ("value", Arc::new(StringArray::from_iter_values(all.values())) as _),
    ])?)
}

fn segments(
    files: &[SegmentInfo],
    reclaimed: Vec<bool>,
    live: &[LiveSegment],
) -> Result<RecordBatch> {
    let listed = SegmentInfo::to_batch(files)?;
    let columns = listed
        .schema_ref()
        .fields()
        .iter()
        .zip(listed.columns())
        .map(|(field, column)| (&field.name()[..], column.clone()));
    Ok(RecordBatch::try_from_iter(columns.chain([
        ("reclaimed", Arc::new(BooleanArray::from(reclaimed)) as _),
        (
            "hidden_rows",
            Arc::new(UInt64Array::from_iter_values(live.iter().map(LiveSegment::hidden_rows))) as _,
        ),
    ]))?)
}

impl TableProvider for MetadataProvider {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    forward_async!(MetadataProvider, scan => plan_scan);
}
