//! A table's objects in a folder or an object store.

mod events;
mod folder;
mod location;
mod many;
mod packs;
mod upload;

use std::fmt;
use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{GetResult, GetResultPayload, ObjectMeta, ObjectStore, ObjectStoreExt};

pub use events::Claim;
pub use folder::is_staged;
pub use location::Location;
pub use packs::MAX_PACK_BYTES;
pub use upload::Upload;

use crate::error::Result;
use folder::Folder;

/// How many requests one operation has in flight at most.
pub const CONCURRENT_REQUESTS: usize = 32;

/// The objects under one table's root. A missing object is `None`, not an
/// error: only the caller knows whether it should have been there.
#[derive(Clone, Debug)]
pub struct Store {
    objects: Arc<dyn ObjectStore>,
    /// The root as other tools would name it.
    root: Arc<str>,
    /// Set if the table is in a local folder.
    folder: Option<Arc<Folder>>,
}

fn found<T>(result: object_store::Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

impl Store {
    fn of_folder(folder: Folder) -> Self {
        let folder = Arc::new(folder);
        Self { root: folder.to_string().into(), objects: folder.clone(), folder: Some(folder) }
    }

    pub fn is_folder(&self) -> bool {
        self.folder.is_some()
    }

    /// How other tools name the object at `path`.
    pub fn full_path(&self, path: &str) -> String {
        match &*self.root {
            "" => path.to_owned(),
            root => format!("{}/{path}", root.trim_end_matches('/')),
        }
    }

    pub async fn head(&self, path: &str) -> Result<Option<ObjectMeta>> {
        found(self.objects.head(&Path::from(path)).await)
    }

    pub async fn get(&self, path: &str) -> Result<Option<GetResult>> {
        found(self.objects.get(&Path::from(path)).await)
    }

    /// All of an object, whose size the caller has looked at.
    pub async fn bytes_of(&self, object: GetResult) -> Result<Bytes> {
        let size = object.meta.size;
        let GetResultPayload::File(file, path) = object.payload else {
            return Ok(object.bytes().await?);
        };
        let read = move || {
            let mut bytes = Vec::with_capacity(size as usize);
            let read = file.take(size).read_to_end(&mut bytes);
            read.map_err(|error| folder::store_error(&path, error))?;
            Ok(bytes.into())
        };
        self.block(read).await
    }

    pub async fn get_ranges(
        &self,
        path: &str,
        ranges: &[Range<u64>],
    ) -> Result<Option<Vec<Bytes>>> {
        found(self.objects.get_ranges(&Path::from(path), ranges).await)
    }

    pub async fn list(&self, prefix: &str) -> Result<Vec<ObjectMeta>> {
        Ok(self.objects.list(Some(&Path::from(prefix))).try_collect().await?)
    }

    /// Succeeds also if the object is already gone.
    pub async fn delete(&self, path: &str) -> Result<()> {
        found(self.objects.delete(&Path::from(path)).await).map(drop)
    }

    pub fn upload(&self, path: &str) -> Upload {
        Upload::new(self.objects.clone(), Path::from(path))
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
