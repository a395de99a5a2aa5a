//! A local folder as an object store whose writes survive a power cut.
//!
//! `LocalFileSystem` never syncs, and reads each file in two or three trips to a
//! blocking thread. This does only what a table asks of a store.

mod disk;
mod durable;
mod listing;
mod objects;
mod pin;

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use object_store::Result;
use object_store::path::Path;

pub use disk::{Disk, RealDisk, Step};
pub use durable::staged_for;
use durable::{Folders, StagedFile};
pub use pin::{read_pin, swap_pin};

#[derive(Debug)]
pub struct Folder {
    root: PathBuf,
    folders: Arc<Folders>,
    /// Whether reads block the thread that asks for them.
    blocks: bool,
}

impl Folder {
    pub fn new(root: PathBuf, disk: Arc<dyn Disk>) -> Self {
        Self { folders: Arc::new(Folders::under(root.clone(), disk)), root, blocks: false }
    }

    pub fn root(&self) -> &std::path::Path {
        &self.root
    }

    /// The same folder, for a thread that may block.
    pub fn blocking(&self) -> Self {
        Self { root: self.root.clone(), folders: self.folders.clone(), blocks: true }
    }

    /// `None` for a name that this system takes for more than that, as Windows does `C:`.
    pub fn child(&self, name: &str) -> Option<Self> {
        let root = self.root.join(name);
        let is_inside = root.parent() == Some(&self.root) && root.file_name()? == name;
        is_inside.then(|| Self { blocks: self.blocks, ..Self::new(root, self.folders.disk()) })
    }

    /// The names of the folders in it.
    pub async fn list_children(&self) -> Result<Vec<String>> {
        blocking(self.root.clone(), listing::folders_in).await
    }

    pub fn blocks(&self) -> bool {
        self.blocks
    }

    /// What `pick` makes of the paths under `prefix` that sort after `after`. That is
    /// quicker than a listing, which must ask for each file's size.
    pub async fn pick_names<T: Send + 'static>(
        &self,
        prefix: &'static str,
        after: String,
        pick: impl Fn(&str) -> Option<T> + Send + 'static,
    ) -> Result<Vec<T>> {
        let root = self.root.clone();
        let walk = move |_: &_| listing::walk(&root, prefix, &after, |path| Ok(pick(path)));
        blocking(self.root.join(prefix), walk).await
    }

    /// Creates a file unless it exists, once `ready` has succeeded. It is written and synced
    /// under another name meanwhile. The inner error is that of giving it its name.
    pub async fn create_after<E: From<object_store::Error>>(
        &self,
        location: &Path,
        bytes: Bytes,
        ready: impl Future<Output = std::result::Result<(), E>>,
    ) -> std::result::Result<Result<()>, E> {
        let (folders, payload) = (self.folders.clone(), bytes.clone().into());
        let stage = move |path: &std::path::Path| {
            let staged = StagedFile::create(path, &folders)?;
            staged.write_at(0, &payload)?;
            staged.sync().map(|()| staged)
        };
        let (staged, ready) = futures::join!(blocking(self.file(location), stage), ready);
        ready?;
        let staged = staged?;
        Ok(blocking(self.file(location), move |_| staged.publish_if_absent(&bytes)).await)
    }

    /// See [`Folders::settle`].
    pub async fn settle(&self, location: &Path) -> Result<()> {
        let folders = self.folders.clone();
        self.read(location, move |path| folders.settle(path)).await
    }

    /// See [`Folders::sync_surroundings`].
    pub async fn sync_surroundings(&self) -> Result<()> {
        let folders = self.folders.clone();
        blocking(self.root.clone(), move |_| folders.sync_surroundings()).await
    }

    /// Links a file to one name twice, and removes it. Returns whether only the first
    /// link was made, and the time that the file system gave the file.
    pub async fn probe(&self, location: &Path) -> Result<(bool, SystemTime)> {
        use io::ErrorKind::{AlreadyExists, PermissionDenied, Unsupported};
        let folders = self.folders.clone();
        let probe = move |path: &std::path::Path| {
            let staged = StagedFile::create(path, &folders)?;
            let time = staged.metadata()?.modified()?;
            let linked = staged.link().map(|()| staged.link());
            let _ = folders.take(Step::Remove(path));
            match linked {
                Ok(Err(error)) if error.kind() == AlreadyExists => Ok((true, time)),
                Ok(Ok(())) => Ok((false, time)),
                Err(error) if matches!(error.kind(), PermissionDenied | Unsupported) => {
                    Ok((false, time))
                }
                Ok(Err(error)) | Err(error) => Err(error),
            }
        };
        blocking(self.file(location), probe).await
    }

    async fn read<T: Send + 'static>(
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

    fn file(&self, location: &Path) -> PathBuf {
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
async fn blocking<T: Send + 'static>(
    path: PathBuf,
    work: impl FnOnce(&std::path::Path) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(move || work(&path).map_err(|error| store_error(&path, error)))
        .await?
}

impl fmt::Display for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.root().display().fmt(f)
    }
}
