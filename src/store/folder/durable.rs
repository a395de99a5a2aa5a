//! Puts a file in place so that it is there, whole, after a power cut: write it
//! under another name, sync it, give it its name, and sync the folder.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use object_store::PutPayload;

use super::disk::{Disk, DiskOp, OpenFile};

/// A table's folders, and which of them are known to be durable.
#[derive(Debug)]
pub struct Folders {
    root: PathBuf,
    disk: Arc<dyn Disk>,
    durable: Mutex<HashSet<PathBuf>>,
}

impl Folders {
    pub fn under(root: PathBuf, disk: Arc<dyn Disk>) -> Self {
        Self { root, disk, durable: Mutex::default() }
    }

    pub fn disk(&self) -> Arc<dyn Disk> {
        self.disk.clone()
    }

    pub fn take(&self, step: DiskOp<'_>) -> io::Result<()> {
        self.disk.take(step).map(drop)
    }

    /// Makes `folder` exist durably. One that exists may have just been made by
    /// another writer that has yet to sync it, so it is synced here once too.
    fn ensure(&self, folder: &Path) -> io::Result<()> {
        let known = || self.durable.lock().unwrap_or_else(PoisonError::into_inner);
        let settled = known().contains(folder) || !folder.starts_with(&self.root);
        let Some(parent) = folder.parent().filter(|_| !(settled && folder.is_dir())) else {
            return Ok(());
        };
        self.ensure(parent)?;
        match self.take(DiskOp::MakeFolder(folder)) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists && !folder.is_dir() => {
                return Err(error);
            }
            Err(_) if !folder.is_dir() => return Err(io::ErrorKind::NotADirectory.into()),
            _ => {}
        }
        self.sync_unless_foreign(parent)?;
        known().insert(folder.to_owned());
        Ok(())
    }

    /// Syncs the folders that the table lies in. Whoever made one may not have got to that.
    pub fn sync_surroundings(&self) -> io::Result<()> {
        self.root.ancestors().skip(2).try_for_each(|folder| self.sync_unless_foreign(folder))
    }

    /// A writer may be allowed into the table's folder and no further out, and
    /// a file system that is only read may have no way to sync.
    fn sync_unless_foreign(&self, folder: &Path) -> io::Result<()> {
        use io::ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};
        match self.take(DiskOp::SyncFolder(folder)) {
            Err(error)
                if !folder.starts_with(&self.root)
                    && matches!(
                        error.kind(),
                        PermissionDenied | ReadOnlyFilesystem | InvalidInput
                    ) =>
            {
                Ok(())
            }
            synced => synced,
        }
    }

    /// Makes sure that a file from [`StagedFile::publish_if_absent`] is durable, whoever
    /// wrote it. It keeps its temporary name until it is, so this seldom has to sync.
    pub fn settle(&self, file: &Path) -> io::Result<()> {
        use io::ErrorKind::{InvalidInput, NotFound, ReadOnlyFilesystem};
        let settled = fs::metadata(file).and_then(|found| match has_second_name(&found) {
            true => self.take(DiskOp::SyncFolder(folder_of(file))),
            false => Ok(()),
        });
        match settled {
            Err(error) if matches!(error.kind(), NotFound | ReadOnlyFilesystem | InvalidInput) => {
                Ok(())
            }
            settled => settled,
        }
    }
}

#[cfg(unix)]
fn has_second_name(file: &fs::Metadata) -> bool {
    std::os::unix::fs::MetadataExt::nlink(file) > 1
}

#[cfg(not(unix))]
fn has_second_name(_: &fs::Metadata) -> bool {
    false
}

/// The name that the file with this temporary name was meant to get.
pub fn staged_for(path: &str) -> Option<&str> {
    let (target, nonce) = path.strip_suffix(".tmp")?.rsplit_once('.')?;
    (nonce.len() == 16 && nonce.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(target)
}

/// A file being written, mostly under a temporary name. It is removed unless it is published.
#[derive(Debug)]
pub struct StagedFile {
    folders: Arc<Folders>,
    open: OpenFile,
    /// Parts are written from several threads, and the file has one position.
    writing: Mutex<()>,
    target: PathBuf,
    /// Whether its first name is no longer ours to remove.
    gone: AtomicBool,
}

impl StagedFile {
    pub fn create(target: &Path, folders: &Arc<Folders>) -> io::Result<Self> {
        let staged = target.with_added_extension(format!("{:016x}.tmp", rand::random::<u64>()));
        Self::at(staged, target, folders)
    }

    /// Without a temporary name, which saves a change to the folder. That suits a segment
    /// that is written at once: its name is new, and nothing reads it until an event names it.
    pub fn in_place(target: &Path, folders: &Arc<Folders>) -> io::Result<Self> {
        Self::at(target.to_owned(), target, folders)
    }

    fn at(staged: PathBuf, target: &Path, folders: &Arc<Folders>) -> io::Result<Self> {
        folders.ensure(folder_of(target))?;
        let file = folders.disk.take(DiskOp::Create(&staged))?.ok_or(io::ErrorKind::Unsupported)?;
        Ok(Self {
            folders: folders.clone(),
            open: OpenFile { file, path: staged },
            writing: Mutex::default(),
            target: target.to_owned(),
            gone: AtomicBool::new(false),
        })
    }

    pub fn write_at(&self, offset: u64, payload: &PutPayload) -> io::Result<()> {
        let _turn = self.writing.lock().unwrap_or_else(PoisonError::into_inner);
        self.folders.take(DiskOp::Write(&self.open, offset, payload))
    }

    pub fn sync(&self) -> io::Result<()> {
        self.folders.take(DiskOp::Sync(&self.open))
    }

    pub fn metadata(&self) -> io::Result<fs::Metadata> {
        self.open.file.metadata()
    }

    pub fn publish(&self) -> io::Result<()> {
        self.sync()?;
        if self.open.path != self.target {
            self.folders.take(DiskOp::Rename(&self.open.path, &self.target))?;
        }
        self.gone.store(true, Ordering::Relaxed);
        self.folders.take(DiskOp::SyncFolder(folder_of(&self.target)))
    }

    /// Fails with `AlreadyExists` if the name is taken: a link, unlike a rename,
    /// never replaces a file.
    pub fn link(&self) -> io::Result<()> {
        self.folders.take(DiskOp::Link(&self.open.path, &self.target))
    }

    /// For a file that holds `bytes` and has been synced. See [`link`](Self::link) and
    /// [`Folders::settle`].
    pub fn publish_if_absent(&self, bytes: &[u8]) -> io::Result<()> {
        // Over a network, a link can be made and still be reported as failed. The count of
        // links proves nothing, since a backup may have made one.
        let is_linked = || {
            fs::metadata(&self.target).is_ok_and(|found| found.len() == bytes.len() as u64)
                && fs::read(&self.target).is_ok_and(|found| found == bytes)
        };
        self.link().or_else(|error| if is_linked() { Ok(()) } else { Err(error) })?;
        let synced = self.folders.take(DiskOp::SyncFolder(folder_of(&self.target)));
        self.gone.store(synced.is_err(), Ordering::Relaxed);
        synced
    }

    pub fn discard(&self) -> io::Result<()> {
        match self.gone.swap(true, Ordering::Relaxed) {
            true => Ok(()),
            false => self.folders.take(DiskOp::Remove(&self.open.path)),
        }
    }
}

impl Drop for StagedFile {
    fn drop(&mut self) {
        // A name that is left behind is only litter.
        let _ = self.discard();
    }
}

fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}
