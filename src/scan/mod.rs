//! A list of segments as DataFusion's own Parquet scan, over the verifying reader.
//!
//! A scan is self-contained: it holds paths, sizes and digests, and never looks
//! at the ledger.

mod adapter;
mod bounds;
mod early_filters;
mod file_schema;
mod large_rows;
mod layout;
mod lookup;
mod metrics;
mod numbered;
mod numbering;
mod pieces;
mod prune;
mod read_ahead;
mod reader;
mod selection;
mod sizing;
mod source;
mod statistics;
mod stream_exec;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use datafusion::common::{ColumnStatistics, Statistics};
use datafusion::config::{ConfigOptions, ParquetOptions, TableParquetOptions};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::ParquetRowSelection;
use datafusion::datasource::physical_plan::{
    FileGroup, FileScanConfigBuilder, FileSource, ParquetSource,
};
use datafusion::datasource::source::{DataSource, DataSourceExec};
use datafusion::datasource::table_schema::TableSchema as ScannedSchema;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::{MetricBuilder, MetricType};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use ledgerlake_core::digest::Id;
use ledgerlake_core::event::RowSet;
use ledgerlake_core::history::LiveSegment;
use ledgerlake_core::schema::TableSchema;

pub use bounds::ColumnBounds;
pub use early_filters::may_fail;
pub use large_rows::with_fitted_batches;
pub use layout::Layout;
pub use metrics::ScanMetrics;
pub use numbered::NumberedRows;
pub use numbering::Numbering;
pub use prune::prune;
pub use reader::Diagnose;
pub use sizing::row_bytes_on_record;
pub use statistics::table_statistics;
pub use stream_exec::{Batches, StreamExec};

#[cfg(feature = "cluster")]
pub use stream_exec::RowSource;

use crate::error::{Error, Result};
use crate::runtime::runs;
use crate::segment::{Files, Positions, positions_in};

#[derive(Clone)]
pub struct Scan {
    pub files: Files,
    /// The schema to read the segments under.
    pub schema: Arc<TableSchema>,
    pub segments: Vec<LiveSegment>,
    /// How many more the snapshot has, for the plan's metrics.
    pub skipped: usize,
    /// The only rows to read, of those segments that are listed. Hidden rows aren't counted.
    pub selections: HashMap<Id, RowSet>,
    /// More rows to leave out, by their positions in the files.
    pub left_out: HashMap<Id, Positions>,
    /// Whether the rows that are erased whole keep their places, as nulls. The schema must allow that.
    pub keeps_blank_rows: bool,
    /// Gives two more columns to project.
    pub numbering: Option<Numbering>,
    /// Row groups and pages may be skipped if none of their rows can pass this.
    pub hint: Option<Arc<dyn PhysicalExpr>>,
    pub projection: Option<Vec<usize>>,
    pub limit: Option<usize>,
    pub layout: Layout,
    /// Whether the optimiser may answer `min` and `max` from the bounds. That is
    /// only safe if the aggregate reads the scan's columns as they are.
    pub exact_extremes: bool,
    pub parquet: ParquetOptions,
    /// Whether plain filters are applied while decoding, though the session doesn't ask for that.
    pub filters_early: bool,
    /// Set for a receipt, to the size of the snapshot's rows. Batch sizes steer a sum of floats, so
    /// they must then follow from the ledger alone.
    pub receipt_row_bytes: Option<u64>,
    /// What `EXPLAIN` says about the point and the pruning.
    pub description: Vec<(&'static str, String)>,
    pub work: Arc<ScanMetrics>,
    pub diagnose: Diagnose,
}

impl Scan {
    /// All the rows and columns of `segments`, one segment at a time.
    pub fn in_order(files: Files, schema: Arc<TableSchema>, segments: Vec<LiveSegment>) -> Self {
        Self {
            files,
            schema,
            segments,
            skipped: 0,
            selections: HashMap::new(),
            left_out: HashMap::new(),
            keeps_blank_rows: false,
            numbering: None,
            hint: None,
            projection: None,
            limit: None,
            layout: Layout::Ordered(1),
            exact_extremes: false,
            parquet: ParquetOptions::default(),
            filters_early: false,
            receipt_row_bytes: None,
            description: Vec::new(),
            work: Arc::default(),
            diagnose: Arc::new(|_, error| Box::pin(async { error })),
        }
    }

    /// Keeps only the rows at these positions, counted through all the segments.
    pub fn only(mut self, rows: &RowSet) -> Self {
        let mut first = 0;
        self.segments.retain(|live| {
            let own = rows.within(first..first + live.rows());
            first += live.rows();
            !own.is_empty() && self.selections.insert(live.record.id, own).is_none()
        });
        self
    }

    /// The positions in the file of the rows that its marks and its selection leave of a segment.
    pub async fn positions_in(&self, live: &LiveSegment) -> Result<Positions> {
        let (id, own) = (&live.record.id, std::slice::from_ref(live));
        let hidden = selection::load_hidden(&self.files, own, &self.diagnose).await?;
        Ok(selection::positions(live, hidden.get(id).map(Arc::as_ref), self.selections.get(id)))
    }

    /// The rows that an erasure takes out of the scan, and that no mark hides.
    fn erased_from(&self, live: &LiveSegment, hidden: Option<&Arc<Positions>>) -> Positions {
        let blank = live.stand_in.as_ref().filter(|_| !self.keeps_blank_rows);
        let mut erased = positions_in(blank.map(|it| it.blank_rows()).unwrap_or_default().runs());
        self.left_out.get(&live.record.id).into_iter().for_each(|more| erased |= more);
        hidden.into_iter().for_each(|hidden| erased -= &**hidden);
        erased
    }

    /// For a scan that is ordered, and part of no query.
    pub fn into_stream(self) -> Batches {
        let open = async {
            Ok::<_, Error>(self.into_plan().await?.execute(0, Arc::default())?.map_err(Error::from))
        };
        open.try_flatten_stream().boxed()
    }

    /// Those of all the segments together, and of each.
    pub fn statistics(&self) -> Result<(Statistics, Vec<Statistics>)> {
        let (total, each) =
            statistics::scan_statistics(&self.schema, &self.segments, self.projection.as_deref())?;
        Ok((if self.exact_extremes { total } else { statistics::as_estimates(total) }, each))
    }

    pub async fn into_plan(self) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(DataSourceExec::new(self.into_source().await?)))
    }

    /// It reads the deletion marks, so that no scan can be without them.
    pub async fn into_source(self) -> Result<Arc<dyn DataSource>> {
        let hidden = selection::load_hidden(&self.files, &self.segments, &self.diagnose).await?;
        let erased_from = |live: &LiveSegment| self.erased_from(live, hidden.get(&live.record.id));
        let erased = Vec::from_iter(self.segments.iter().map(erased_from));
        let (mut total, mut each) = self.statistics()?;
        if erased.iter().any(|rows| !rows.is_empty()) {
            total = total.to_inexact();
            each = each.into_iter().map(Statistics::to_inexact).collect();
        }
        let sizing = self.sizing().await;
        let hides_latency = self.files.store().tuning().is_remote
            && self.projection != Some(Vec::new())
            && self.segments.iter().any(|live| live.file().size > read_ahead::SMALL_FILE_BYTES);
        let mut columns = ScannedSchema::builder(self.schema.declared().clone());
        if let Some([first, row]) = self.numbering.as_ref().map(Numbering::fields) {
            columns =
                columns.with_table_partition_cols(vec![first]).with_virtual_columns(vec![row]);
            total.column_statistics.extend(vec![ColumnStatistics::new_unknown(); 2]);
        }
        let mut views = file_schema::Views::new(self.schema.clone());
        let files =
            self.segments.iter().zip(each).enumerate().map(|(position, (live, statistics))| {
                let view = views.of(&live.file_schema());
                let mut file = PartitionedFile::new(live.file().path(), live.file().size)
                    .with_arrow_schema(view.decoded.clone())
                    .with_extension(reader::PlannedSegment {
                        position,
                        live: live.clone(),
                        view,
                        batch_rows: sizing.batch_rows[position],
                    });
                file.statistics = Some(Arc::new(statistics));
                let id = &live.record.id;
                let first = self.numbering.as_ref().map(|numbering| numbering.firsts[id] as i64);
                file.partition_values.extend(first.map(Into::into));
                let hidden = hidden.get(id).map(Arc::as_ref);
                match selection::selection(live, hidden, self.selections.get(id), &erased[position])
                {
                    Some(rows) => file.with_extension(ParquetRowSelection::new(rows)),
                    None => file,
                }
            });
        let groups = deal(files.collect(), self.layout);
        let (Layout::Parallel(running) | Layout::Ordered(running)) = self.layout;
        let records = self.segments.iter().map(|live| live.file().clone());
        let ahead = read_ahead::ReadAhead::new(self.files.clone(), records.collect(), running);
        let reads = Arc::new(reader::Reads::new(self.files, ahead, self.work, self.diagnose));
        let options = TableParquetOptions {
            global: ParquetOptions {
                pushdown_filters: self.parquet.pushdown_filters || self.filters_early,
                // Segments have neither Parquet's own Bloom filters nor INT96 columns.
                bloom_filter_on_read: false,
                coerce_int96: None,
                coerce_int96_tz: None,
                ..self.parquet
            },
            ..TableParquetOptions::default()
        };
        let parquet = ParquetSource::new(columns.build())
            .with_table_parquet_options(options)
            .with_parquet_file_reader_factory(Arc::new(reader::ReaderFactory(reads.clone())));
        let pruning = MetricBuilder::new(parquet.metrics()).with_type(MetricType::Summary);
        let pruning = pruning.pruning_metrics("segments_pruned", 0);
        pruning.add_pruned(self.skipped);
        pruning.add_matched(self.segments.len());
        let reshaped = Arc::new(views.reshaped());
        let config =
            FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), Arc::new(parquet))
                .with_file_groups(groups)
                .with_expr_adapter(Some(Arc::new(views)))
                .with_statistics(total)
                .with_projection_indices(self.projection)?
                .with_limit(self.limit)
                .with_preserve_order(matches!(self.layout, Layout::Ordered(_)))
                .build();
        let source = Arc::new(source::VerifiedSource {
            parquet: Arc::new(config),
            layout: self.layout,
            description: self.description.into(),
            reshaped,
            row_bytes: sizing.row_bytes,
            has_large_rows: sizing.has_large_rows,
            hides_latency,
            filters_early: self.filters_early,
            reads,
        });
        let Some(hint) = self.hint else {
            return Ok(source);
        };
        let hinted = source.try_pushdown_filters(vec![hint], &ConfigOptions::new())?;
        Ok(hinted.updated_node.unwrap_or(source))
    }
}

/// Cuts the files into partitions, keeping their order.
fn deal(files: Vec<PartitionedFile>, layout: Layout) -> Vec<FileGroup> {
    let count = match layout {
        Layout::Parallel(partitions) => files.len().div_ceil(partitions.max(1)),
        Layout::Ordered(_) => files.len(),
    };
    if files.is_empty() {
        return vec![FileGroup::default()];
    }
    runs(files.into_iter().map(|file| (file, 0)), count, u64::MAX).map(FileGroup::new).collect()
}

impl fmt::Debug for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scan").field("description", &self.description).finish_non_exhaustive()
    }
}
