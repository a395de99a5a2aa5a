//! A Delta table's versions.
//!
//! The kernel reads checkpoints and deletion vectors, and knows which features it can read. Its listing
//! of a version costs all the files, so from one version to the next, the commit itself is read.

mod columns;
mod kernel;
mod log;

use std::sync::Arc;

use async_trait::async_trait;
use chrono::DateTime;
use delta_kernel::actions::deletion_vector::DeletionVectorDescriptor;
use delta_kernel::snapshot::SnapshotRef;
use futures::FutureExt;
use ledgerlake_core::event::SourceVersion;

use super::source::{
    Change, Deleted, Key, Next, Source, SourceField, SourceFile, Version, key_of, replaced,
};
use crate::error::{Error, Result};
use crate::store::Foreign;
use columns::Partitions;
use kernel::Kernel;
use log::{Commit, DeltaLog, FileAction};

const FORMAT: &str = "delta";

pub struct Delta {
    kernel: Kernel,
    log: DeltaLog,
    partitions: Partitions,
    next: u64,
    /// Whether the version before the next is known, so that its commit says all.
    is_continuous: bool,
    /// The source's id at the last import, until it has been compared.
    expected: Option<String>,
    /// From when the protocol or the metadata last changed.
    definition: Option<(SnapshotRef, Arc<[SourceField]>)>,
}

impl Delta {
    /// `None` if there is no such table.
    pub async fn open(
        place: &Foreign,
        last: Option<&SourceVersion>,
        time_zone: Option<String>,
    ) -> Result<Option<Self>> {
        let Some(log) = DeltaLog::list(place).await? else {
            return Ok(None);
        };
        let (mut next, mut expected) = (0, None);
        if let Some(last) = last {
            let number = last.version.as_ref().and_then(|it| it.parse::<u64>().ok());
            let number = number
                .filter(|_| last.format == FORMAT)
                .ok_or_else(|| replaced("it has another format"))?;
            if number > log.newest() {
                return Err(replaced(&format!("it ends before version {number}")));
            }
            match log.commit(number).await? {
                Some(commit) if commit.identity() == last.identity => {}
                Some(_) if last.operation.is_some() => {
                    return Err(replaced(&format!("its version {number} is another")));
                }
                _ => expected = Some(last.table.clone()),
            }
            next = number + 1;
        }
        Ok(Some(Self {
            kernel: Kernel::new(place),
            log,
            partitions: Partitions::new(time_zone),
            next,
            is_continuous: true,
            expected,
            definition: None,
        }))
    }

    fn file(&self, action: FileAction) -> Result<SourceFile> {
        let (path, key) = self.locate(&action)?;
        let definition = self.definition.as_ref().map(|it| &it.0);
        let partition = definition.map(|it| self.partitions.values(it, &action.partition_values));
        let deleted = action.deletion_vector.map(|vector| self.deleted(vector)).transpose()?;
        Ok(SourceFile {
            key,
            path,
            rows: None,
            partition: partition.transpose()?.unwrap_or_default(),
            deleted,
        })
    }

    /// A table that has moved keeps its keys.
    fn locate(&self, action: &FileAction) -> Result<(object_store::path::Path, Key)> {
        let Kernel { place, root, .. } = &self.kernel;
        let url = root
            .join(&action.path)
            .map_err(|_| Error::bad_input(format!("{:?} is no file's path", action.path)))?;
        let (path, folder) = (place.path_of(&url)?, place.path_of(root)?);
        let key = key_of(
            path.as_ref()
                .strip_prefix(folder.as_ref())
                .unwrap_or(path.as_ref())
                .trim_start_matches('/')
                .as_bytes(),
        );
        Ok((path, key))
    }

    fn deleted(&self, vector: DeletionVectorDescriptor) -> Result<Deleted> {
        let kernel = self.kernel.clone();
        let place = vector.absolute_path(&kernel.root).map_err(|it| kernel.failure(it))?;
        place.iter().try_for_each(|url| kernel.place.check_place(url))?;
        Ok(Arc::new(move || kernel.clone().deleted(vector.clone()).boxed()))
    }

    /// A file whose deletion vector changes is removed and added, in any order.
    fn changes(&self, commit: Commit) -> Result<Vec<Change>> {
        let removed =
            commit.removed.iter().map(|action| Ok(Change::Remove(self.locate(action)?.1)));
        removed.chain(commit.added.into_iter().map(|it| self.file(it).map(Change::Put))).collect()
    }

    async fn version(&mut self, number: u64) -> Result<Version> {
        let commit = self.log.commit(number).await?;
        let is_continuous = std::mem::replace(&mut self.is_continuous, true) && commit.is_some();
        let commit = commit.unwrap_or_default();
        let (snapshot, columns) = match self.definition.clone() {
            Some(known) if is_continuous && !commit.redefines => known,
            known => {
                let snapshot = self
                    .kernel
                    .snapshot(number, known.filter(|_| is_continuous).map(|it| it.0))
                    .await?;
                (snapshot.clone(), columns::of(&snapshot)?.into())
            }
        };
        let table = snapshot.table_configuration().metadata().id().to_owned();
        if self.expected.take().is_some_and(|expected| expected != table) {
            return Err(replaced("it has another id"));
        }
        self.definition = Some((snapshot, Arc::clone(&columns)));
        let (identity, info) = (commit.identity(), commit.info.clone());
        // Files get new times when they are copied, so theirs are the last resort.
        let time =
            info.in_commit_timestamp.or(info.timestamp).and_then(DateTime::from_timestamp_millis);
        Ok(Version {
            format: FORMAT,
            table,
            name: Some(number.to_string()),
            operation: info.operation,
            time: time.unwrap_or_else(|| self.log.modified(number)),
            identity,
            author: info.user_name,
            message: info.user_metadata,
            columns,
            changes: is_continuous.then(|| self.changes(commit)).transpose()?,
            is_only_columns: false,
        })
    }
}

#[async_trait]
impl Source for Delta {
    async fn next(&mut self) -> Result<Option<Next>> {
        let (number, newest) = (self.next, self.log.newest());
        if number > newest {
            return match self.expected.take() {
                Some(id)
                    if self
                        .kernel
                        .snapshot(newest, None)
                        .await?
                        .table_configuration()
                        .metadata()
                        .id()
                        != id =>
                {
                    Err(replaced("it has another id"))
                }
                _ => Ok(None),
            };
        }
        let readable = self.log.first_readable(number).unwrap_or(newest + 1);
        if readable > number {
            (self.next, self.is_continuous) = (readable, false);
            return Ok(Some(Next::LeftOut([number, readable - 1].map(|it| it.to_string()), None)));
        }
        self.next += 1;
        let version = self.version(number).await;
        let version =
            version.map_err(|it| it.within(format_args!("version {number} of the source")))?;
        Ok(Some(Next::Version(version.into())))
    }

    async fn files(&self) -> Result<Vec<SourceFile>> {
        let known = self.definition.as_ref().map(|it| it.0.clone());
        let snapshot = self.kernel.snapshot(self.next - 1, known).await?;
        self.kernel.files(snapshot).await?.into_iter().map(|action| self.file(action)).collect()
    }
}
