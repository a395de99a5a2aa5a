//! Another format's table, which is only read. Its metadata names files by URLs, and those may lead
//! anywhere in its bucket or on its disk, but nowhere else.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use url::Url;

use super::Store;
use super::secrets::bare_url;
use crate::error::{Error, Result};

#[derive(Clone)]
pub struct Foreign {
    /// The whole bucket or disk.
    pub objects: Arc<dyn ObjectStore>,
    store: Store,
    /// The folder or the file that was given, without a slash at its end.
    pub url: Url,
}

impl Foreign {
    pub(super) fn new(store: Store, mut url: Url) -> Result<Self> {
        let objects = store
            .backend
            .shared()
            .ok_or_else(|| Error::bad_input("that place can't be a source"))?;
        url.path_segments_mut().iter_mut().for_each(|parts| _ = parts.pop_if_empty());
        Ok(Self { objects, store, url })
    }

    /// Whether the store lies in its folder, or in that of the table whose metadata file it is.
    pub fn holds(&self, store: &Store) -> bool {
        let place =
            self.url.to_file_path().map_or(self.url.to_string(), |it| it.display().to_string());
        let table = place.rsplit_once("/metadata/").filter(|it| it.1.contains(".metadata.json"));
        let folder = table.map_or(place.trim_end_matches('/'), |it| it.0);
        store.url().is_some() && store.full_path("").starts_with(&format!("{folder}/"))
    }

    pub fn failure(&self, error: object_store::Error) -> Error {
        self.store.failure(error)
    }

    /// Refuses a place elsewhere.
    pub fn path_of(&self, url: &Url) -> Result<Path> {
        self.check_place(url)?;
        Path::from_url_path(url.path()).map_err(|error| Error::bad_input(error.to_string()))
    }

    pub fn check_place(&self, url: &Url) -> Result<()> {
        // Such as s3 and s3a.
        let service = |url: &Url| format!("{:.2}", url.scheme().replace("abfs", "az"));
        match (service(url), url.host_str()) == (service(&self.url), self.url.host_str()) {
            true => Ok(()),
            false => Err(Error::bad_input(format!(
                "it names the file {}, which is in another store than the table",
                bare_url(url.as_str())
            ))),
        }
    }

    pub async fn size(&self, path: &Path) -> Result<Option<u64>> {
        Ok(self.store.found(self.objects.head(path).await)?.map(|file| file.size))
    }

    pub async fn get(&self, path: &Path) -> Result<Option<Bytes>> {
        self.store.found(async { self.objects.get(path).await?.bytes().await }.await)
    }

    pub async fn get_ranges(&self, path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.objects.get_ranges(path, ranges).await.map_err(|error| self.failure(error))
    }

    /// The files right in a folder.
    pub async fn list(&self, folder: &Path) -> Result<Vec<ObjectMeta>> {
        let depth = folder.parts().count() + 1;
        let is_in = |file: &ObjectMeta| std::future::ready(file.location.parts().count() == depth);
        self.objects
            .list(Some(folder))
            .try_filter(is_in)
            .try_collect()
            .await
            .map_err(|it| self.failure(it))
    }
}
