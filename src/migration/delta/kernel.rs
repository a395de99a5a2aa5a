//! Calls into `delta_kernel`, which block.

use std::sync::Arc;

use delta_kernel::actions::deletion_vector::DeletionVectorDescriptor;
use delta_kernel::engine::arrow_data::ArrowEngineData;
use delta_kernel::scan::StatsOptions;
use delta_kernel::schema::SchemaRef;
use delta_kernel::snapshot::SnapshotRef;
use delta_kernel::table_features::Operation;
use delta_kernel::{
    Engine, EngineData, EvaluationHandler, FileDataReadResultIterator, FileMeta, FileSize,
    JsonHandler, KernelError, KernelResult, KernelResultIteratorStatic, ParquetFooter,
    ParquetHandler, PredicateRef, Snapshot, StorageHandler,
};
use delta_kernel_default_engine::DefaultEngineBuilder;
use serde::Deserialize;
use url::Url;

use super::log::{FileAction, PartitionValues};
use crate::error::{Error, Result, without_panic};
use crate::segment::Positions;
use crate::store::Foreign;

#[derive(Clone)]
pub struct Kernel {
    pub place: Foreign,
    /// With a slash at its end.
    pub root: Url,
    engine: Arc<dyn Engine>,
}

/// A row of the kernel's listing.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ScanFile {
    path: String,
    deletion_vector: Option<DeletionVectorDescriptor>,
    #[serde(default)]
    file_constant_values: Constants,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Constants {
    partition_values: PartitionValues,
}

impl Kernel {
    pub fn new(place: &Foreign) -> Self {
        let mut root = place.url.clone();
        root.path_segments_mut().iter_mut().for_each(|parts| _ = parts.pop_if_empty().push(""));
        let engine = Arc::new(DefaultEngineBuilder::new(place.objects.clone()).build());
        Self { place: place.clone(), root, engine: Arc::new(Confined(engine, place.clone())) }
    }

    pub fn failure(&self, error: KernelError) -> Error {
        match error {
            KernelError::Backtraced { source, .. } => self.failure(*source),
            KernelError::ObjectStore(error) => self.place.failure(error),
            other => Error::bad_input(other.to_string()),
        }
    }

    async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> KernelResult<T> + Send + 'static,
    ) -> Result<T> {
        let kernel = self.clone();
        let run = move || match without_panic(|| work(&kernel)) {
            Ok(outcome) => outcome.map_err(|error| kernel.failure(error)),
            Err(_) => Err(Error::bad_input("its log is damaged")),
        };
        tokio::task::spawn_blocking(run).await?
    }

    /// Refuses one with a feature that can't be read. An `earlier` one saves work.
    pub async fn snapshot(
        &self,
        version: u64,
        earlier: Option<SnapshotRef>,
    ) -> Result<SnapshotRef> {
        self.call(move |Self { root, engine, .. }| {
            let snapshot = match earlier {
                Some(earlier) => {
                    Snapshot::builder_from(earlier).at_version(version).build(&**engine)
                }
                None => Snapshot::builder_for(root).at_version(version).build(&**engine),
            }?;
            snapshot
                .table_configuration()
                .ensure_operation_supported(Operation::Scan)
                .map(|()| snapshot)
        })
        .await
    }

    /// Oldest first, as far as the log tells.
    pub async fn files(&self, snapshot: SnapshotRef) -> Result<Vec<FileAction>> {
        self.call(|Self { engine, .. }| {
            let scan = snapshot.scan_builder().with_stats(StatsOptions::none()).build()?;
            let mut batches = Vec::new();
            for listed in scan.scan_metadata(&**engine)? {
                let rows = ArrowEngineData::try_from_engine_data(
                    listed?.scan_files.apply_selection_vector()?,
                )?;
                let mut lines = arrow::json::LineDelimitedWriter::new(Vec::new());
                lines.write(rows.record_batch())?;
                let lines = lines.into_inner();
                let files = serde_json::Deserializer::from_slice(&lines).into_iter::<ScanFile>();
                batches.push(files.collect::<Result<Vec<_>, _>>()?);
            }
            let action = |ScanFile { path, deletion_vector, file_constant_values }| FileAction {
                path,
                partition_values: file_constant_values.partition_values,
                deletion_vector,
            };
            Ok(batches.into_iter().rev().flatten().map(action).collect())
        })
        .await
    }

    /// `None` if its file is gone.
    pub async fn deleted(self, vector: DeletionVectorDescriptor) -> Result<Option<Positions>> {
        self.call(move |Self { root, engine, .. }| {
            match vector.read(engine.storage_handler(), root) {
                Err(error) if matches!(error.without_backtrace(), KernelError::FileNotFound(_)) => {
                    Ok(None)
                }
                rows => Ok(Some(rows?.iter().collect())),
            }
        })
        .await
    }
}

/// The usual engine would fetch a checkpoint's sidecar from any web address that the log gives.
#[derive(Clone)]
struct Confined(Arc<dyn Engine>, Foreign);

impl Confined {
    fn check(&self, files: &[FileMeta]) -> KernelResult<Arc<dyn ParquetHandler>> {
        let checked = files.iter().try_for_each(|file| self.1.check_place(&file.location));
        checked.map(|()| self.0.parquet_handler()).map_err(KernelError::generic)
    }
}

impl Engine for Confined {
    fn evaluation_handler(&self) -> Arc<dyn EvaluationHandler> {
        self.0.evaluation_handler()
    }

    fn storage_handler(&self) -> Arc<dyn StorageHandler> {
        self.0.storage_handler()
    }

    fn json_handler(&self) -> Arc<dyn JsonHandler> {
        self.0.json_handler()
    }

    fn parquet_handler(&self) -> Arc<dyn ParquetHandler> {
        Arc::new(self.clone())
    }
}

impl ParquetHandler for Confined {
    fn read_parquet_files(
        &self,
        files: &[FileMeta],
        schema: SchemaRef,
        predicate: Option<PredicateRef>,
    ) -> KernelResult<FileDataReadResultIterator> {
        self.check(files)?.read_parquet_files(files, schema, predicate)
    }

    fn read_parquet_footer(&self, file: &FileMeta) -> KernelResult<ParquetFooter> {
        self.check(std::slice::from_ref(file))?.read_parquet_footer(file)
    }

    fn write_parquet_file(
        &self,
        _: Url,
        _: KernelResultIteratorStatic<Box<dyn EngineData>>,
    ) -> KernelResult<FileSize> {
        Err(KernelError::unsupported("a source is only read"))
    }
}
