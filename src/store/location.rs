//! Where a table lives.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::execution::runtime_env::RuntimeEnv;
use object_store::ObjectStore;
use object_store::memory::InMemory;
use tokio::task::spawn_blocking;
use url::Url;

use super::cloud::Cloud;
use super::folder::{Disk, Folder, RealDisk};
use super::{Store, clients};
use crate::error::{Error, Result};

/// Where a table lives: a folder, or a prefix in an object store.
///
/// Paths convert to it, and so does text that holds a path or a URL with `file`,
/// `s3`, `gs` or `az`. Each cloud's client is a cargo feature, and reads its usual
/// environment variables.
///
/// ```
/// use std::sync::Arc;
/// use ledgerlake::Location;
/// use ledgerlake::object_store::memory::InMemory;
///
/// let folder = Location::from("warehouse/trades");
/// let bucket = Location::from("s3://lake/trades").with_storage_option("region", "eu-west-1");
/// let prefix = Location::in_store(Arc::new(InMemory::new()), "warehouse/trades");
/// ```
#[derive(Clone)]
pub struct Location {
    place: Place,
    options: Vec<(String, String)>,
}

#[derive(Clone)]
enum Place {
    Folder(PathBuf, Arc<dyn Disk>),
    Url(String),
    Connected(Store),
}

impl Location {
    fn of(place: Place) -> Self {
        Self { place, options: Vec::new() }
    }

    /// A new, empty place in memory. Its clones name the same place.
    pub fn memory() -> Self {
        Self::in_store(Arc::new(InMemory::new()), "")
    }

    /// A prefix in a store of your own. To be written to, the store must honour
    /// put-if-absent and make a put durable before it returns. `object_store`'s
    /// `LocalFileSystem` never syncs, so name a local folder by its path instead.
    pub fn in_store(
        store: Arc<dyn ObjectStore>,
        prefix: impl Into<object_store::path::Path>,
    ) -> Self {
        let prefix = prefix.into();
        Self::connected(Store::new(Cloud::new(
            store,
            prefix.clone(),
            prefix.as_ref(),
            Default::default(),
        )))
    }

    pub(crate) fn connected(store: Store) -> Self {
        Self::of(Place::Connected(store))
    }

    pub(crate) fn on_disk(path: PathBuf, disk: Arc<dyn Disk>) -> Self {
        Self::of(Place::Folder(path, disk))
    }

    /// Sets an option of the cloud's client, such as `endpoint`, `region` or
    /// `secret_access_key`, over what the environment says. The names are
    /// `object_store`'s, in any letter case. Other kinds of location ignore it.
    #[must_use]
    pub fn with_storage_option(mut self, name: impl AsRef<str>, value: impl Into<String>) -> Self {
        self.options.push((name.as_ref().to_ascii_lowercase(), value.into()));
        self
    }

    pub(crate) fn is_in_cloud(&self) -> bool {
        matches!(&self.place, Place::Url(text) if !text.to_ascii_lowercase().starts_with("file:"))
    }

    /// A URL without options goes to the store that `runtime` has for it, if there is one.
    pub(crate) async fn connect(&self, runtime: Option<&RuntimeEnv>) -> Result<Store> {
        let (path, disk): (_, Arc<dyn Disk>) = match self.place.clone() {
            Place::Connected(store) => return Ok(store),
            Place::Folder(path, disk) => (path, disk),
            Place::Url(text) => {
                let url = Url::parse(&text).map_err(clients::bad_url)?;
                if self.is_in_cloud() {
                    return self.connect_to(url, runtime).await;
                }
                let path = url
                    .to_file_path()
                    .map_err(|()| clients::bad_url("it names no local folder"))?;
                (path, Arc::new(RealDisk))
            }
        };
        spawn_blocking(move || folder(&path, disk)).await?
    }

    /// For a table of another format, which may also be given by one of its files.
    #[cfg(any(feature = "delta", feature = "iceberg"))]
    pub(crate) async fn connect_foreign(
        &self,
        runtime: Option<&RuntimeEnv>,
    ) -> Result<super::Foreign> {
        let url = match &self.place {
            Place::Url(text) => Url::parse(text).map_err(clients::bad_url)?,
            Place::Folder(path, _) => {
                let found = path.canonicalize().ok().and_then(|it| Url::from_file_path(it).ok());
                found
                    .ok_or_else(|| Error::bad_input(format!("{} doesn't exist", path.display())))?
            }
            Place::Connected(store) => {
                return super::Foreign::new(
                    store.clone(),
                    Url::parse("memory:///").map_err(clients::bad_url)?,
                );
            }
        };
        let mut bucket = url.clone();
        bucket.set_path("");
        let store = match self.is_in_cloud() {
            true => self.connect_to(bucket, runtime).await?,
            false => {
                let disk = Arc::new(object_store::local::LocalFileSystem::new());
                Store::new(Cloud::new(disk, Default::default(), "", Default::default()))
            }
        };
        super::Foreign::new(store, url)
    }

    async fn connect_to(&self, url: Url, runtime: Option<&RuntimeEnv>) -> Result<Store> {
        let (runtime, options) =
            (runtime.filter(|_| self.options.is_empty()), self.options.clone());
        match runtime.and_then(|runtime| runtime.object_store_registry.get_store(&url).ok()) {
            Some(objects) => clients::in_registered(objects, &url),
            // A new client reads certificates and credentials from files.
            None => spawn_blocking(move || clients::connect(&url, &options)).await?,
        }
    }
}

fn folder(path: &Path, disk: Arc<dyn Disk>) -> Result<Store> {
    let root = std::path::absolute(path).map_err(|error| {
        Error::bad_input(format!("{path:?} can't be a table's folder: {error}"))
    })?;
    if root.is_file() {
        return Err(Error::bad_input(format!(
            "{} is a file, but a table is a folder",
            path.display()
        )));
    }
    Ok(Store::new(Folder::new(root, disk)))
}

/// It shows nothing that could be a credential.
impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut location = f.debug_struct("Location");
        match &self.place {
            Place::Folder(path, _) => location.field("folder", path),
            Place::Url(text) => location.field("url", &super::secrets::bare_url(text)),
            Place::Connected(store) => location.field("prefix", &store.full_path("")),
        };
        location.finish_non_exhaustive()
    }
}

impl From<&str> for Location {
    fn from(text: &str) -> Self {
        let is_scheme =
            |scheme: &str| scheme.len() > 1 && scheme.chars().all(|c| c.is_ascii_alphanumeric());
        match text.split_once("://") {
            Some((scheme, _)) if is_scheme(scheme) => Self::of(Place::Url(text.to_owned())),
            // With a slash too few it is a mistake, and no folder called `s3:`.
            _ if text.split_once(":/").is_some_and(|(scheme, _)| clients::is_scheme(scheme)) => {
                Self::of(Place::Url(text.to_owned()))
            }
            _ => PathBuf::from(text).into(),
        }
    }
}

impl From<&String> for Location {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<String> for Location {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<PathBuf> for Location {
    fn from(path: PathBuf) -> Self {
        Self::on_disk(path, Arc::new(RealDisk))
    }
}

impl From<&PathBuf> for Location {
    fn from(path: &PathBuf) -> Self {
        path.clone().into()
    }
}

impl From<&Path> for Location {
    fn from(path: &Path) -> Self {
        path.to_owned().into()
    }
}

impl From<&Location> for Location {
    fn from(location: &Location) -> Self {
        location.clone()
    }
}
