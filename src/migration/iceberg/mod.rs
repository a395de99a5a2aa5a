//! An Iceberg table's versions: each snapshot as it became current, and at last its present columns.

mod columns;
mod files;
mod manifests;
mod metadata;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use async_trait::async_trait;
use chrono::DateTime;
use ledgerlake_core::digest::Id;
use ledgerlake_core::event::SourceVersion;
use serde_json::Value;

use super::source::{
    Change, Next, Source, SourceField, SourceFile, Version, key_of, replaced, unsupported,
};
use crate::error::{Error, Result};
use crate::store::Foreign;
use files::Files;
use metadata::{Logged, Metadata, Paths, Snapshot};

const FORMAT: &str = "iceberg";

pub struct Iceberg {
    metadata: Metadata,
    paths: Paths,
    snapshots: HashMap<i64, Snapshot>,
    /// The part of the log that is still to come.
    log: VecDeque<Logged>,
    /// The last entry that is dealt with.
    previous: Option<Logged>,
    /// Whether the next entry is known to follow that, or a gap has been told.
    is_joined: bool,
    /// Those of the last snapshot that could be read, once one was.
    files: Option<Files>,
    columns: Arc<[SourceField]>,
    has_ended: bool,
}

fn identity(logged: Option<Logged>) -> Id {
    key_of(
        logged
            .map(|it| format!("{} {}", it.snapshot_id, it.timestamp_ms))
            .unwrap_or_default()
            .as_bytes(),
    )
}

impl Iceberg {
    /// `None` if there is no such table.
    pub async fn open(
        place: &Foreign,
        is_file: bool,
        last: Option<&SourceVersion>,
    ) -> Result<Option<Self>> {
        let Some((mut metadata, paths)) = Metadata::read(place, is_file).await? else {
            return Ok(None);
        };
        let snapshots: HashMap<_, _> =
            metadata.snapshots.drain(..).map(|it| (it.snapshot_id, it)).collect();
        let mut log = VecDeque::from(std::mem::take(&mut metadata.snapshot_log));
        let current = metadata.current_snapshot_id.and_then(|id| snapshots.get(&id));
        if let Some(&Snapshot { snapshot_id, timestamp_ms, .. }) = current
            && log.back().is_none_or(|it| it.snapshot_id != snapshot_id)
        {
            log.push_back(Logged { snapshot_id, timestamp_ms });
        }
        if current.is_none() && !log.is_empty() {
            return Err(
                unsupported("a table that was replaced by an empty one").within("the source")
            );
        }
        if last.is_none() && metadata.refs.keys().any(|name| name != "main") {
            tracing::warn!(
                "only the branch main is imported, and not the source's tags and other branches"
            );
        }
        let (columns, files) = (Arc::new([]), None);
        let mut source = Self {
            metadata,
            paths,
            snapshots,
            log,
            previous: None,
            is_joined: false,
            files,
            columns,
            has_ended: false,
        };
        last.map_or(Ok(()), |last| source.skip_through(last)).map(|()| Some(source))
    }

    fn id(&self) -> String {
        self.metadata
            .table_uuid
            .clone()
            .unwrap_or_else(|| key_of(self.metadata.location.as_bytes()).to_string())
    }

    fn skip_through(&mut self, last: &SourceVersion) -> Result<()> {
        if (&last.format[..], &last.table) != (FORMAT, &self.id()) {
            return Err(replaced("it has another id"));
        }
        let timestamp_ms = last.time.utc().timestamp_millis();
        if self.metadata.last_updated_ms < timestamp_ms {
            return Err(Error::bad_input(
                "that metadata of the source is older than what was imported; give its newest",
            ));
        }
        let Some(snapshot_id) = last.version.as_ref().and_then(|it| it.parse().ok()) else {
            return Ok(());
        };
        match self.log.iter().position(|&it| identity(Some(it)) == last.identity) {
            Some(at) => self.previous = self.log.drain(..=at).next_back(),
            // It has expired. A tag can keep an older one, but the next can't then descend from that.
            None => {
                let older = self.log.iter().take_while(|it| it.timestamp_ms < timestamp_ms).count();
                let older = Vec::from_iter(self.log.drain(..older).map(|it| it.snapshot_id));
                let forks = |next: &Snapshot| {
                    let parent = next.parent_snapshot_id.filter(|it| older.contains(it));
                    next.timestamp_ms >= timestamp_ms && parent.is_some()
                };
                let next = self.log.front().map(|it| self.snapshots.get(&it.snapshot_id));
                if next.is_none_or(|next| next.is_some_and(forks)) {
                    return Err(replaced(&format!("its log lacks the snapshot {snapshot_id}")));
                }
                self.previous = Some(Logged { snapshot_id, timestamp_ms });
            }
        }
        Ok(())
    }

    /// Whether snapshots that were current before this one have expired, and left no trace in the log.
    fn follows_gap(&self, snapshot: &Snapshot) -> bool {
        let is_rollback = self.previous.is_some_and(|it| snapshot.timestamp_ms < it.timestamp_ms);
        let has_parent = snapshot.parent_snapshot_id.is_some_and(|parent| {
            self.snapshots.contains_key(&parent)
                || self.previous.is_some_and(|it| it.snapshot_id == parent)
        });
        let is_first = self.previous.is_none() && snapshot.parent_snapshot_id.is_none();
        !(is_rollback || has_parent || is_first)
    }

    /// With the columns of the schema that has this id, and no changes.
    fn version(
        &mut self,
        schema: Option<i64>,
        operation: Option<&str>,
        time: i64,
    ) -> Result<Version> {
        let mapping = self.metadata.properties.get("schema.name-mapping.default");
        let mapping = mapping.and_then(|it| serde_json::from_str(it).ok()).unwrap_or(Value::Null);
        self.columns = columns::fields(self.metadata.schema(schema)?, &mapping)?.into();
        Ok(Version {
            format: FORMAT,
            table: self.id(),
            name: self.previous.map(|it| it.snapshot_id.to_string()),
            operation: operation.map(str::to_owned),
            time: DateTime::from_timestamp_millis(time).unwrap_or_default(),
            identity: identity(self.previous),
            author: None,
            message: None,
            columns: self.columns.clone(),
            changes: Some(Vec::new()),
            is_only_columns: false,
        })
    }

    /// Gives the locations of the files that have changed, unless the snapshot can't be read.
    async fn move_to(&self, files: &mut Files, snapshot: &Snapshot) -> Result<Option<Vec<String>>> {
        let list = snapshot
            .manifest_list
            .as_ref()
            .ok_or_else(|| unsupported("a snapshot without a manifest list"))?;
        files.move_to(&self.paths, &self.metadata, list).await
    }

    async fn enter(&mut self, logged: Logged) -> Result<Option<Version>> {
        let Some(snapshot) = self.snapshots.get(&logged.snapshot_id).cloned() else {
            return Ok(None);
        };
        let (is_continuous, mut files) =
            (self.files.is_some(), self.files.take().unwrap_or_default());
        let changed = self.move_to(&mut files, &snapshot).await?;
        self.files = (is_continuous || changed.is_some()).then_some(files);
        let (Some(changed), is_new) = (changed, logged.timestamp_ms <= snapshot.timestamp_ms)
        else {
            return Ok(None);
        };
        let operation = if is_new {
            snapshot.summary.get("operation").and_then(Value::as_str)
        } else {
            Some("set current snapshot")
        };
        let version = self.version(snapshot.schema_id, operation, logged.timestamp_ms)?;
        let changes =
            self.files.as_ref().filter(|_| is_continuous).map(|it| self.changes(it, &changed));
        Ok(Some(Version { changes: changes.transpose()?, ..version }))
    }

    fn changes(&self, files: &Files, locations: &[String]) -> Result<Vec<Change>> {
        locations.iter().map(|it| files.change(&self.paths, it, &self.columns)).collect()
    }
}

#[async_trait]
impl Source for Iceberg {
    async fn next(&mut self) -> Result<Option<Next>> {
        let Some(&logged) = self.log.front() else {
            if std::mem::replace(&mut self.has_ended, true) {
                return Ok(None);
            }
            let operation = if self.previous.is_some() { "update schema" } else { "create" };
            let version = self.version(None, Some(operation), self.metadata.last_updated_ms);
            let version = version.map_err(|error| error.within("the source"))?;
            return Ok(Some(Next::Version(Version { is_only_columns: true, ..version }.into())));
        };
        let name = logged.snapshot_id.to_string();
        let follows_gap =
            self.snapshots.get(&logged.snapshot_id).is_some_and(|it| self.follows_gap(it));
        if !std::mem::replace(&mut self.is_joined, true) && follows_gap {
            return Ok(Some(Next::LeftOut(
                [(); 2].map(|()| format!("the expired ones before {name}")),
                None,
            )));
        }
        (self.previous, self.is_joined) = (self.log.pop_front(), false);
        let version = self.enter(logged).await;
        Ok(Some(
            match version.map_err(|it| it.within(format_args!("version {name} of the source")))? {
                Some(version) => Next::Version(version.into()),
                None => Next::LeftOut(
                    [name.clone(), name],
                    DateTime::from_timestamp_millis(logged.timestamp_ms),
                ),
            },
        ))
    }

    async fn files(&self) -> Result<Vec<SourceFile>> {
        let mut own = Files::default();
        let unread = self
            .previous
            .filter(|_| self.files.is_none())
            .and_then(|it| self.snapshots.get(&it.snapshot_id));
        if let Some(snapshot) = unread {
            self.move_to(&mut own, snapshot)
                .await?
                .ok_or_else(|| Error::bad_input("its manifests are gone"))?;
        }
        let files = self.files.as_ref().unwrap_or(&own);
        let file = |change| if let Change::Put(file) = change { Some(file) } else { None };
        Ok(self.changes(files, &files.locations())?.into_iter().filter_map(file).collect())
    }
}
