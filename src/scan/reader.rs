//! Plugs the verifying reader in under DataFusion's Parquet decoder.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use datafusion::common::internal_datafusion_err;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::ParquetFileReaderFactory;
use datafusion::physical_plan::metrics::{
    Count, ExecutionPlanMetricsSet, MetricBuilder, MetricCategory, MetricType,
};
use futures::FutureExt;
use futures::future::BoxFuture;
use ledgerlake_core::digest::Id;
use ledgerlake_core::history::LiveSegment;
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::ParquetMetaData;

use super::ScanMetrics;
use super::file_schema::View;
use super::read_ahead::ReadAhead;
use crate::error::{Error, ErrorKind, Result};
use crate::segment::{Files, SegmentReader};

/// What travels with each file of the plan.
pub struct PlannedSegment {
    /// Its place among the scan's segments.
    pub position: usize,
    pub live: LiveSegment,
    pub view: Arc<View>,
    /// How many of its rows fit in a batch.
    pub batch_rows: usize,
}

/// What all the readers of one scan share.
pub struct Reads {
    files: Files,
    ahead: ReadAhead,
    work: Arc<ScanMetrics>,
    diagnose: Diagnose,
    refusal: OnceLock<Error>,
}

impl Reads {
    pub fn new(files: Files, ahead: ReadAhead, work: Arc<ScanMetrics>, diagnose: Diagnose) -> Self {
        Self { files, ahead, work, diagnose, refusal: OnceLock::new() }
    }

    /// The first refusal that any reader met. It is kept here because
    /// DataFusion drops some errors, and turns others into text.
    pub fn refusal(&self) -> Option<&Error> {
        self.refusal.get()
    }
}

impl fmt::Debug for Reads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reads").field("refusal", &self.refusal).finish_non_exhaustive()
    }
}

#[derive(Debug)]
pub struct ReaderFactory(pub Arc<Reads>);

impl ParquetFileReaderFactory for ReaderFactory {
    fn create_reader(
        &self,
        partition: usize,
        file: PartitionedFile,
        _metadata_size_hint: Option<usize>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> datafusion::error::Result<Box<dyn AsyncFileReader + Send>> {
        let planned = (file.extension::<PlannedSegment>()).ok_or_else(|| {
            internal_datafusion_err!("{} has no digests to be checked against", file.path())
        })?;
        let bytes = || {
            MetricBuilder::new(metrics)
                .with_type(MetricType::Summary)
                .with_category(MetricCategory::Bytes)
        };
        Ok(Box::new(Reader {
            segment: self.0.files.reader_of(&planned.live),
            position: planned.position,
            view: planned.view.clone(),
            reads: self.0.clone(),
            bytes_verified: bytes().counter("bytes_verified", partition),
            bytes_scanned: bytes().counter("bytes_scanned", partition),
        }))
    }
}

struct Reader {
    segment: SegmentReader,
    position: usize,
    view: Arc<View>,
    reads: Arc<Reads>,
    bytes_verified: Count,
    bytes_scanned: Count,
}

impl Reader {
    /// Adds hashed bytes to the stats and to the plan's metrics.
    fn count(&self, hashed: u64) {
        self.reads.work.note_verified(hashed);
        self.bytes_verified.add(hashed as usize);
    }

    /// Accounts for a read, and latches it if it was refused.
    async fn settle<T>(&mut self, result: Result<T>) -> ParquetResult<T> {
        let hashed = self.segment.take_bytes_hashed();
        self.count(hashed);
        match result {
            Err(error) if error.kind() == ErrorKind::Integrity => {
                let error = (self.reads.diagnose)(self.segment.record().id, error).await;
                Err(self.reads.refusal.get_or_init(|| error).clone().into())
            }
            other => Ok(other?),
        }
    }
}

impl AsyncFileReader for Reader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        let read = self.get_byte_ranges(vec![range]);
        async move { Ok(read.await?.pop().unwrap_or_default()) }.boxed()
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        Box::pin(async move {
            let result = self.segment.read(&ranges).await;
            self.bytes_scanned.add(result.iter().flatten().map(Bytes::len).sum());
            self.settle(result).await
        })
    }

    fn get_metadata<'a>(
        &'a mut self,
        _options: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, ParquetResult<Arc<ParquetMetaData>>> {
        Box::pin(async move {
            self.reads.work.note_opened(self.segment.record().id);
            self.count(self.reads.ahead.ensure_loaded(self.position).await);
            let footer = self.segment.metadata().await;
            let presented =
                footer.and_then(|footer| self.view.present(self.segment.record(), footer));
            self.settle(presented).await
        })
    }
}

/// Takes a segment's failure and returns the error to report. A file that is
/// gone may have been reclaimed, which only the ledger can tell.
pub type Diagnose = Arc<dyn Fn(Id, Error) -> BoxFuture<'static, Error> + Send + Sync>;
