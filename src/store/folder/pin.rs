//! A small local file that several processes move forward.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use super::disk::RealDisk;
use super::durable::{Folders, StagedFile};

/// At most `limit` bytes of the file, or `None` if there is no such file.
pub fn read_pin(path: &Path, limit: usize) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        file => file?.take(limit as u64).read_to_end(&mut bytes).map(|_| Some(bytes)),
    }
}

/// Replaces the file whole and durably, if it still holds `expected`. Says whether it did.
pub fn swap_pin(path: &Path, expected: Option<&[u8]>, new: String) -> io::Result<bool> {
    // A rename would replace a link instead of the file that it leads to.
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path).to_owned();
    let staged = StagedFile::create(&path, &Arc::new(Folders::under(folder, Arc::new(RealDisk))))?;
    staged.write_at(0, &new.into())?;
    let Some(expected) = expected else {
        staged.sync()?;
        return match staged.publish_if_absent() {
            // A link that leads nowhere is in the way for good.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists && path.exists() => {
                Ok(false)
            }
            linked => linked.map(|()| true),
        };
    };
    // Whoever had the lock before may have replaced the file, so it is read again by name.
    let held = File::open(&path)?;
    held.lock()?;
    if read_pin(&path, expected.len() + 1)?.as_deref() != Some(expected) {
        return Ok(false);
    }
    staged.publish().map(|()| true)
}
