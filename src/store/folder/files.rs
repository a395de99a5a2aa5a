//! A folder's files, and the threads that work on them.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use object_store::Result;
use object_store::path::Path;

use super::disk::Disk;
use super::durable::Folders;

#[derive(Debug)]
pub struct Folder {
    pub(super) root: PathBuf,
    pub(super) folders: Arc<Folders>,
    /// Whether reads block the thread that asks for them.
    pub(super) blocks: bool,
}

impl Folder {
    pub fn new(root: PathBuf, disk: Arc<dyn Disk>) -> Self {
        Self { folders: Arc::new(Folders::under(root.clone(), disk)), root, blocks: false }
    }

    pub(super) async fn read<T: Send + 'static>(
        &self,
        location: &Path,
        work: impl FnOnce(&std::path::Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let path = self.file(location);
        match self.blocks {
            true => work(&path).map_err(|error| store_error(&path, error)),
            false => blocking(path, work).await,
        }
    }

    pub(super) fn file(&self, location: &Path) -> PathBuf {
        self.root.join(location.as_ref())
    }
}

/// The next `length` bytes, or as many as there are.
pub fn read_range(file: &File, length: u64) -> io::Result<Bytes> {
    let mut bytes = Vec::with_capacity(length as usize);
    file.take(length).read_to_end(&mut bytes)?;
    Ok(bytes.into())
}

pub fn store_error(path: &std::path::Path, error: io::Error) -> object_store::Error {
    let path = path.display().to_string();
    let source = Box::new(PathError { path: path.clone(), error });
    match source.error.kind() {
        io::ErrorKind::NotFound => object_store::Error::NotFound { path, source },
        io::ErrorKind::AlreadyExists => object_store::Error::AlreadyExists { path, source },
        _ => object_store::Error::Generic { store: "file", source },
    }
}

#[derive(Debug)]
struct PathError {
    path: String,
    error: io::Error,
}

impl fmt::Display for PathError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path, self.error)
    }
}

impl std::error::Error for PathError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.error)
    }
}

/// Works on `path` away from the async threads.
pub(super) async fn blocking<T: Send + 'static>(
    path: PathBuf,
    work: impl FnOnce(&std::path::Path) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(move || work(&path).map_err(|error| store_error(&path, error)))
        .await?
}

impl fmt::Display for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.root.display().fmt(f)
    }
}
