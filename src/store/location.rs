//! Where a table lives.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use object_store::ObjectStore;
use object_store::memory::InMemory;
use object_store::prefix::PrefixStore;
use url::Url;

use super::Store;
use super::folder::Folder;
use crate::error::{Error, Result};

/// Where a table lives: a folder, or a prefix in an object store.
///
/// Paths convert to it, and so does text that holds a path or a `file://` URL.
///
/// ```
/// use std::sync::Arc;
/// use ledgerlake::Location;
/// use ledgerlake::object_store::memory::InMemory;
///
/// let folder = Location::from("warehouse/trades");
/// let prefix = Location::in_store(Arc::new(InMemory::new()), "warehouse/trades");
/// ```
#[derive(Clone, Debug)]
pub struct Location(Place);

#[derive(Clone, Debug)]
enum Place {
    Folder(PathBuf),
    Url(String),
    Prefix(Arc<dyn ObjectStore>, object_store::path::Path),
}

impl Location {
    /// A new, empty place in memory. Its clones name the same place.
    pub fn memory() -> Self {
        Self::in_store(Arc::new(InMemory::new()), "")
    }

    /// A prefix in a store of your own. The store must honour put-if-absent and
    /// make a put durable before it returns. `object_store`'s `LocalFileSystem`
    /// never syncs, so name a local folder by its path instead.
    pub fn in_store(
        store: Arc<dyn ObjectStore>,
        prefix: impl Into<object_store::path::Path>,
    ) -> Self {
        Self(Place::Prefix(store, prefix.into()))
    }

    pub(crate) fn connect(&self) -> Result<Store> {
        match &self.0 {
            Place::Folder(path) => folder(path),
            Place::Url(text) => folder(&path_of_url(text)?),
            Place::Prefix(store, prefix) => Ok(Store {
                objects: Arc::new(PrefixStore::new(store.clone(), prefix.clone())),
                root: prefix.as_ref().into(),
                folder: None,
            }),
        }
    }
}

fn folder(path: &Path) -> Result<Store> {
    let root = std::path::absolute(path).map_err(|error| {
        Error::bad_input(format!("{path:?} can't be a table's folder: {error}"))
    })?;
    if root.is_file() {
        return Err(Error::bad_input(format!(
            "{} is a file, but a table is a folder",
            path.display()
        )));
    }
    Ok(Store::of_folder(Folder::new(root)))
}

/// The messages leave the URL out, since it may hold a password.
fn path_of_url(text: &str) -> Result<PathBuf> {
    let url =
        Url::parse(text).map_err(|error| Error::bad_input(format!("bad table URL: {error}")))?;
    match url.scheme() {
        "file" => url
            .to_file_path()
            .map_err(|()| Error::bad_input("bad table URL: it names no local folder")),
        scheme => Err(Error::bad_input(format!(
            "{scheme}:// URLs aren't supported; give a folder or a file:// URL"
        ))),
    }
}

impl From<&str> for Location {
    fn from(text: &str) -> Self {
        let is_scheme =
            |scheme: &str| scheme.len() > 1 && scheme.chars().all(|c| c.is_ascii_alphanumeric());
        match text.split_once("://") {
            Some((scheme, _)) if is_scheme(scheme) => Self(Place::Url(text.to_owned())),
            _ => Self(Place::Folder(text.into())),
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
        Self(Place::Folder(path))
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
