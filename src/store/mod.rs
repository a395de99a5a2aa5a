//! A table's objects in a folder or an object store.

mod children;
mod cloud;
mod events;
mod folder;
#[cfg(any(feature = "s3", feature = "gcs", feature = "azure"))]
mod http;
mod location;
mod many;
mod packs;
mod probe;
mod retry;
mod secrets;
mod upload;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{
    GetOptions, GetResult, GetResultPayload, ObjectMeta, ObjectStore, ObjectStoreExt,
};

pub use events::{Claim, event_path};
#[cfg(test)]
pub use folder::{Disk, RealDisk, Step};
pub use folder::{read_pin, swap_pin};
pub use location::Location;
pub use packs::MAX_PACK_BYTES;
pub use probe::Probe;
pub use upload::Upload;

use crate::error::{Error, ErrorKind, Result};
use crate::foreign::delete_code;
use crate::ledger::{Id, Segment};
use folder::{Folder, staged_for};
use secrets::Secrets;

/// How many requests one operation has in flight at most.
pub const CONCURRENT_REQUESTS: usize = 32;

/// The objects under one table's root. A missing object is `None`, not an
/// error: only the caller knows whether it should have been there.
#[derive(Clone)]
pub struct Store {
    objects: Arc<dyn ObjectStore>,
    /// The root as other tools would name it.
    root: Arc<str>,
    /// Set if the table is in a local folder.
    folder: Option<Arc<Folder>>,
    secrets: Secrets,
}

const MARK: &str = ".first";

/// The file which says that this segment is for a table's first event.
pub fn mark_of(segment: Id) -> String {
    Segment::path_of(segment) + MARK
}

/// Whether a writer uses this name in `data` only for a moment, or until its file is whole.
pub fn is_temporary(path: &str) -> bool {
    let target = staged_for(path);
    let name = target.unwrap_or(path);
    probe::is_probe(name) || name.strip_suffix(MARK).or(target).and_then(Segment::id_at).is_some()
}

impl Store {
    fn of_folder(folder: Folder) -> Self {
        let folder = Arc::new(folder);
        Self {
            root: folder.to_string().into(),
            objects: folder.clone(),
            folder: Some(folder),
            secrets: Secrets::default(),
        }
    }

    fn under(objects: Arc<dyn ObjectStore>, prefix: Path, root: &str) -> Self {
        Self {
            objects: Arc::new(PrefixStore::new(objects, prefix)),
            root: root.trim_end_matches('/').into(),
            folder: None,
            secrets: Secrets::default(),
        }
    }

    /// Every error of the store comes through here, so that none shows a secret.
    fn failure(&self, error: object_store::Error) -> Error {
        match self.folder {
            Some(_) => error.into(),
            None => self.secrets.hide(&error),
        }
    }

    fn found<T>(&self, result: object_store::Result<T>) -> Result<Option<T>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.failure(error)),
        }
    }

    pub fn is_folder(&self) -> bool {
        self.folder.is_some()
    }

    /// The name under which another process finds the table. An embedder's own store has none.
    #[cfg(feature = "cluster")]
    pub fn url(&self) -> Option<String> {
        match &self.folder {
            Some(folder) => url::Url::from_file_path(folder.root()).ok().map(String::from),
            None => self.root.contains("://").then(|| self.root.to_string()),
        }
    }

    /// How other tools name the object at `path`.
    pub fn full_path(&self, path: &str) -> String {
        match &*self.root {
            "" => path.to_owned(),
            root => format!("{}/{path}", root.trim_end_matches('/')),
        }
    }

    pub async fn head(&self, path: &str) -> Result<Option<ObjectMeta>> {
        self.found(self.objects.head(&Path::from(path)).await)
    }

    pub async fn get(&self, path: &str) -> Result<Option<GetResult>> {
        self.get_part(path, None).await
    }

    /// Only an object store, not a folder, can be asked for a range.
    pub async fn get_part(
        &self,
        path: &str,
        range: Option<Range<u64>>,
    ) -> Result<Option<GetResult>> {
        let options = GetOptions::new().with_range(range);
        let found = self.found(self.objects.get_opts(&Path::from(path), options).await)?;
        Ok(found.map(|mut object| {
            if let GetResultPayload::Stream(pieces) = object.payload {
                let store = self.clone();
                let hide = move |error| object_store::Error::Generic {
                    store: "ledgerlake",
                    source: Box::new(store.failure(error)),
                };
                object.payload = GetResultPayload::Stream(pieces.map_err(hide).boxed());
            }
            object
        }))
    }

    /// All of an object, whose size the caller has looked at.
    pub async fn bytes_of(&self, object: GetResult) -> Result<Bytes> {
        let GetResultPayload::File(file, path) = object.payload else {
            return Ok(object.bytes().await?);
        };
        let read = move || {
            let read = folder::read_range(&file, object.meta.size);
            Ok(read.map_err(|error| folder::store_error(&path, error))?)
        };
        self.block(read).await
    }

    pub async fn get_ranges(
        &self,
        path: &str,
        ranges: &[Range<u64>],
    ) -> Result<Option<Vec<Bytes>>> {
        self.found(self.objects.get_ranges(&Path::from(path), ranges).await)
    }

    pub async fn list(&self, prefix: &str) -> Result<Vec<ObjectMeta>> {
        let listing = self.objects.list(Some(&Path::from(prefix))).try_collect().await;
        listing.map_err(|error| self.failure(error))
    }

    /// As far as names show. Two stores of an embedder may use the same ones.
    pub fn lies_in(&self, other: &Self) -> bool {
        let is_named = |store: &Self| store.is_folder() || store.root.contains("://");
        is_named(self) && is_named(other) && self.root.starts_with(&other.full_path(""))
    }

    /// Folder markers don't count: one named as the root itself, and objects without bytes.
    pub async fn is_empty(&self) -> Result<bool> {
        let is_marker = |object: ObjectMeta| {
            std::future::ready(object.size == 0 || object.location.as_ref().is_empty())
        };
        self.objects.list(None).try_all(is_marker).await.map_err(|error| self.failure(error))
    }

    /// Like [`pick_names`](Self::pick_names), but may give earlier names too. Some stores refuse
    /// an offset, and some answer it with nothing. So unless what was picked `has_known` names
    /// in it, all are listed.
    async fn pick_names_after<T: Send + 'static>(
        &self,
        prefix: &'static str,
        after: Option<String>,
        pick: fn(&str) -> Option<T>,
        has_known: impl FnOnce(&[T]) -> bool,
    ) -> Result<Vec<T>> {
        if after.is_some() {
            match self.pick_names(prefix, after, pick).await {
                Ok(picked) if has_known(&picked) => return Ok(picked),
                Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
                _ => {}
            }
        }
        self.pick_names(prefix, None, pick).await
    }

    /// What `pick` makes of the paths under `prefix` that sort after `after`, in any order.
    async fn pick_names<T: Send + 'static>(
        &self,
        prefix: &'static str,
        after: Option<String>,
        pick: impl Fn(&str) -> Option<T> + Send + Sync + 'static,
    ) -> Result<Vec<T>> {
        if let Some(folder) = &self.folder {
            return Ok(folder.pick_names(prefix, after.unwrap_or_default(), pick).await?);
        }
        let listing = match after {
            Some(after) => self.objects.list_with_offset(Some(&prefix.into()), &after.into()),
            None => self.objects.list(Some(&prefix.into())),
        };
        let picked =
            listing.try_filter_map(|object| std::future::ready(Ok(pick(object.location.as_ref()))));
        picked.try_collect().await.map_err(|error| self.failure(error))
    }

    /// Succeeds also if the object is already gone.
    pub async fn delete(&self, path: &str) -> Result<()> {
        let path = Path::from(path);
        match retry::persist(|| self.objects.delete(&path)).await {
            Err(error) if delete_code(&error).is_some_and(|code| code == "NoSuchKey") => Ok(()),
            deleted => self.found(deleted).map(drop),
        }
    }

    pub fn upload(&self, path: &str) -> Upload {
        Upload::new(self.clone(), Path::from(path))
    }
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.root {
            "" => f.write_str("the root of the store"),
            root => f.write_str(root),
        }
    }
}

/// A store's own `Debug` may show its credentials.
impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&self.root).finish()
    }
}
