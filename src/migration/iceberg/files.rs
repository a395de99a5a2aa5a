//! The files of one snapshot. Moving to another reads only the manifests and the deletes that differ.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::{FutureExt, StreamExt, TryStreamExt};

use super::manifests::{self, Entry, Manifest};
use super::metadata::{Metadata, Paths};
use crate::error::Result;
use crate::migration::source::{Change, Deleted, SourceField, SourceFile, key_of, unsupported};
use crate::segment::Positions;
use crate::store::CONCURRENT_REQUESTS;

#[derive(Default)]
pub struct Files {
    /// With the locations of their files.
    manifests: HashMap<Manifest, Vec<String>>,
    entries: HashMap<String, Entry>,
    /// For each data file, the rows that each file of deletes has of it.
    deleted: HashMap<String, HashMap<String, Positions>>,
    /// For each file of deletes, its data files.
    targets: HashMap<String, Vec<String>>,
}

/// `None` if any gives that.
async fn all<T: Send>(
    reads: Vec<impl Future<Output = Result<Option<T>>> + Send>,
) -> Result<Option<Vec<T>>> {
    let read: Vec<_> =
        futures::stream::iter(reads).buffered(CONCURRENT_REQUESTS).boxed().try_collect().await?;
    Ok(read.into_iter().collect())
}

impl Files {
    /// Gives the locations of the data files that may have changed. If a file that it takes is gone, it
    /// stays as it was.
    pub async fn move_to(
        &mut self,
        paths: &Paths,
        metadata: &Metadata,
        list: &str,
    ) -> Result<Option<Vec<String>>> {
        let Some(listed) = manifests::list(paths, list).await? else {
            return Ok(None);
        };
        let new = Vec::from_iter(listed.iter().filter(|it| !self.manifests.contains_key(it)));
        let Some(read) =
            all(new.iter().map(|it| manifests::entries(paths, metadata, it)).collect()).await?
        else {
            return Ok(None);
        };
        let is_new =
            |entry: &&Entry| entry.is_deletes && !self.targets.contains_key(&entry.location);
        let deletes =
            Vec::from_iter(read.iter().flatten().filter(is_new).map(|it| it.location.clone()));
        let Some(rows) =
            all(deletes.iter().map(|it| manifests::deletes(paths, it)).collect()).await?
        else {
            return Ok(None);
        };
        for (location, rows) in deletes.into_iter().zip(rows) {
            self.targets.insert(location.clone(), rows.keys().cloned().collect());
            for (target, rows) in rows {
                self.deleted.entry(target).or_default().insert(location.clone(), rows);
            }
        }
        let kept: HashSet<_> = listed.iter().collect();
        let gone = self.manifests.extract_if(|it, _| !kept.contains(it)).flat_map(|it| it.1);
        let mut before: HashMap<_, _> =
            gone.filter_map(|it| self.entries.remove_entry(&it)).collect();
        let mut changed = Vec::new();
        for (manifest, entries) in new.into_iter().zip(read) {
            self.manifests
                .insert(manifest.clone(), entries.iter().map(|it| it.location.clone()).collect());
            for entry in entries {
                if before.remove(&entry.location).as_ref() != Some(&entry) {
                    changed.extend(self.affected_by(&entry));
                }
                if let Some(twice) = self.entries.insert(entry.location.clone(), entry) {
                    return Err(unsupported(format_args!("the file {} twice", twice.location)));
                }
            }
        }
        for (location, entry) in before {
            changed.extend(self.affected_by(&entry));
            for target in self.targets.remove(&location).into_iter().flatten() {
                self.deleted.entry(target).or_default().remove(&location);
            }
        }
        Ok(Some(changed))
    }

    fn affected_by(&self, entry: &Entry) -> Vec<String> {
        self.targets.get(&entry.location).cloned().unwrap_or_else(|| vec![entry.location.clone()])
    }

    /// Its data files, oldest first.
    pub fn locations(&self) -> Vec<String> {
        let mut all = Vec::from_iter(self.entries.values().filter(|it| !it.is_deletes));
        all.sort_unstable_by_key(|it| (it.sequence, &it.location));
        all.into_iter().map(|it| it.location.clone()).collect()
    }

    /// What has become of the data file at this location.
    pub fn change(&self, paths: &Paths, location: &str, columns: &[SourceField]) -> Result<Change> {
        let key = key_of(location.as_bytes());
        let Some(entry) = self.entries.get(location) else {
            return Ok(Change::Remove(key));
        };
        let applies =
            |by: &String| self.entries.get(by).is_some_and(|it| it.sequence >= entry.sequence);
        let deletes = self.deleted.get(location).into_iter().flatten().filter(|it| applies(it.0));
        let rows = deletes.fold(Positions::new(), |all, (_, rows)| all | rows);
        let deleted = (!rows.is_empty()).then(|| {
            Arc::new(move || std::future::ready(Ok(Some(rows.clone()))).boxed()) as Deleted
        });
        let (path, partition) = (paths.of(location)?, entry.partition(columns));
        Ok(Change::Put(SourceFile { key, path, rows: Some(entry.rows), partition, deleted }))
    }
}
