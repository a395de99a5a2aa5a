//! The files of a mirror, by their names.

use std::collections::BTreeMap;

use crate::error::Result;
use crate::store::{Store, staged_for};

pub const FOLDER: &str = "metadata";
/// Readers that are given the table's folder find the newest metadata by this.
pub const HINT: &str = "metadata/version-hint.text";
/// What manifests, their lists and files of deletes start with.
pub const OWN: &str = "metadata/ledgerlake-";

/// The event that the metadata file at this path ends with.
pub fn version_at(path: &str) -> Option<u64> {
    path.strip_prefix("metadata/v")?.strip_suffix(".metadata.json")?.parse().ok()
}

/// Whether a mirror's writer could have made it, as a temporary file too.
pub fn is_ours(path: &str) -> bool {
    let path = staged_for(path).unwrap_or(path);
    path.starts_with(OWN) || path == HINT || version_at(path).is_some()
}

/// Each file's size, by its path.
pub struct Listing(pub BTreeMap<String, u64>);

impl Listing {
    pub async fn of(store: &Store) -> Result<Self> {
        let files = store.list(FOLDER).await?.into_iter();
        Ok(Self(files.map(|file| (file.location.to_string(), file.size)).collect()))
    }

    pub fn has_mirror(&self) -> bool {
        self.0.keys().any(|path| path.starts_with(OWN))
    }

    /// Deletes those of our files that are `unwanted`. The metadata goes before what it names.
    pub async fn delete(&self, store: &Store, unwanted: impl Fn(&str) -> bool) -> Result<()> {
        let all = self.0.keys().filter(|path| is_ours(path) && unwanted(path)).cloned();
        let (named, naming) = all.partition(|path: &String| path.starts_with(OWN));
        store.delete_all(naming).await?;
        store.delete_all(named).await
    }
}
