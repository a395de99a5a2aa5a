//! The steps by which a folder is changed. Every change goes through here, so that
//! tests can record the order of the steps, and fail each in turn.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;

use object_store::PutPayload;

/// A file that is open for writing, and the name that it was created under.
#[derive(Debug)]
pub struct OpenFile {
    pub file: File,
    pub path: std::path::PathBuf,
}

#[derive(Clone, Copy, Debug)]
pub enum DiskOp<'a> {
    MakeFolder(&'a Path),
    /// Fails if the name is taken.
    Create(&'a Path),
    Write(&'a OpenFile, u64, &'a PutPayload),
    /// Makes a file's bytes durable, but not its name.
    Sync(&'a OpenFile),
    /// Gives a file a second name. Fails if that is taken.
    Link(&'a Path, &'a Path),
    Rename(&'a Path, &'a Path),
    Remove(&'a Path),
    /// Makes the names in a folder durable.
    SyncFolder(&'a Path),
}

pub trait Disk: fmt::Debug + Send + Sync {
    /// Returns the file if the step creates one.
    fn take(&self, step: DiskOp<'_>) -> io::Result<Option<File>>;
}

#[derive(Debug)]
pub struct RealDisk;

impl Disk for RealDisk {
    fn take(&self, step: DiskOp<'_>) -> io::Result<Option<File>> {
        match step {
            DiskOp::Create(path) => return File::create_new(path).map(Some),
            DiskOp::MakeFolder(path) => fs::create_dir(path)?,
            DiskOp::Write(open, offset, payload) => {
                let mut file = &open.file;
                file.seek(SeekFrom::Start(offset))?;
                payload.iter().try_for_each(|bytes| file.write_all(bytes))?;
            }
            DiskOp::Sync(open) => open.file.sync_all()?,
            DiskOp::Link(file, name) => fs::hard_link(file, name)?,
            DiskOp::Rename(file, name) => fs::rename(file, name)?,
            DiskOp::Remove(path) => fs::remove_file(path)?,
            // Only Unix can open a folder to sync it.
            DiskOp::SyncFolder(path) if cfg!(unix) => File::open(path)?.sync_all()?,
            DiskOp::SyncFolder(_) => {}
        }
        Ok(None)
    }
}
