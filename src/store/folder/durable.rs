//! Puts a file in place so that it is there, whole, after a power cut: write it
//! under another name, sync it, give it its name, and sync the folder.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use object_store::PutPayload;

use crate::ledger::Segment;

/// A table's folders, and which of them are known to be durable.
#[derive(Debug)]
pub struct Folders {
    root: PathBuf,
    durable: Mutex<HashSet<PathBuf>>,
}

impl Folders {
    pub fn under(root: PathBuf) -> Self {
        Self { root, durable: Mutex::default() }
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
        match fs::create_dir(folder) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists && !folder.is_dir() => {
                return Err(error);
            }
            Err(_) if !folder.is_dir() => return Err(io::ErrorKind::NotADirectory.into()),
            _ => {}
        }
        match sync_folder(parent) {
            // A writer may be allowed into the table's folder and no further out.
            Err(error)
                if folder == self.root && error.kind() == io::ErrorKind::PermissionDenied => {}
            synced => synced?,
        }
        known().insert(folder.to_owned());
        Ok(())
    }
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    // Only Unix can open a folder to sync it.
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}

/// Whether this is the temporary name of a segment.
pub fn is_staged(path: &str) -> bool {
    let target = path.strip_suffix(".tmp").and_then(|rest| rest.rsplit_once('.'));
    target.is_some_and(|(target, nonce)| nonce.len() == 16 && Segment::id_at(target).is_some())
}

/// A file being written, mostly under a temporary name. It is removed unless it is published.
#[derive(Debug)]
pub struct StagedFile {
    file: Mutex<File>,
    staged: PathBuf,
    target: PathBuf,
    gone: AtomicBool,
}

impl StagedFile {
    pub fn create(target: &Path, folders: &Folders) -> io::Result<Self> {
        let staged = target.with_added_extension(format!("{:016x}.tmp", rand::random::<u64>()));
        Self::at(staged, target, folders)
    }

    /// Without a temporary name, which saves a change to the folder. That suits a segment
    /// that is written at once: its name is new, and nothing reads it until an event names it.
    pub fn in_place(target: &Path, folders: &Folders) -> io::Result<Self> {
        Self::at(target.to_owned(), target, folders)
    }

    fn at(staged: PathBuf, target: &Path, folders: &Folders) -> io::Result<Self> {
        folders.ensure(folder_of(target))?;
        Ok(Self {
            file: Mutex::new(File::create_new(&staged)?),
            staged,
            target: target.to_owned(),
            gone: AtomicBool::new(false),
        })
    }

    pub fn write_at(&self, offset: u64, payload: &PutPayload) -> io::Result<()> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(offset))?;
        payload.iter().try_for_each(|bytes| file.write_all(bytes))
    }

    pub fn publish(&self) -> io::Result<()> {
        self.sync()?;
        if self.staged != self.target {
            fs::rename(&self.staged, &self.target)?;
        }
        self.gone.store(true, Ordering::Relaxed);
        sync_folder(folder_of(&self.target))
    }

    /// For a file that has been synced. Fails with `AlreadyExists` if the name is taken:
    /// a link, unlike a rename, never replaces a file.
    pub fn publish_if_absent(&self) -> io::Result<()> {
        fs::hard_link(&self.staged, &self.target)?;
        // The file is published now. A second name left behind is only litter.
        let _ = self.discard();
        sync_folder(folder_of(&self.target))
    }

    pub fn discard(&self) -> io::Result<()> {
        if self.gone.swap(true, Ordering::Relaxed) { Ok(()) } else { fs::remove_file(&self.staged) }
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.lock().unwrap_or_else(PoisonError::into_inner).sync_all()
    }
}

impl Drop for StagedFile {
    fn drop(&mut self) {
        let _ = self.discard();
    }
}

fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}
