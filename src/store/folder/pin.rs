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
    staged.write_at(0, &new.clone().into())?;
    let Some(expected) = expected else {
        staged.sync()?;
        return match staged.publish_if_absent(new.as_bytes()) {
            // A link that leads nowhere is in the way for good.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists && path.exists() => {
                Ok(false)
            }
            linked => linked.map(|()| true),
        };
    };
    let _held = match lock(&path, cfg!(windows)) {
        // Another machine has replaced the file since it was opened.
        Err(error) if error.kind() == io::ErrorKind::StaleNetworkFileHandle => return Ok(false),
        held => held?,
    };
    // Whoever had the lock before may have replaced the file, so it is read again by name.
    if read_pin(&path, expected.len() + 1)?.as_deref() != Some(expected) {
        return Ok(false);
    }
    staged.publish().map(|()| true)
}

/// Keeps other writers from the pin until the file is closed. A lock that `bars_readers`, as on
/// Windows, would keep us out too, so it is taken on an empty file beside the pin.
fn lock(pin: &Path, bars_readers: bool) -> io::Result<File> {
    let path = if bars_readers { &pin.with_added_extension("lock") } else { pin };
    // NFS locks only a file that is open for writing. Elsewhere, another user's file will do.
    let file = match File::options().write(true).create(bars_readers).truncate(false).open(path) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied && path.exists() => {
            File::open(path)?
        }
        opened => opened?,
    };
    file.lock().map(|()| file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lock_is_one_that_nfs_grants_and_that_leaves_the_pin_readable_on_windows() {
        let folder = tempfile::tempdir().unwrap();
        let pin = folder.path().join("pin");
        std::fs::write(&pin, "old").unwrap();
        let is_locked = |path: &Path| File::open(path).unwrap().try_lock().is_err();
        for bars_readers in [false, true] {
            let held = lock(&pin, bars_readers).unwrap();
            // This fails unless it is open for writing.
            held.set_len(held.metadata().unwrap().len()).unwrap();
            assert_eq!(is_locked(&pin), !bars_readers);
            assert!(!bars_readers || is_locked(&folder.path().join("pin.lock")));
        }
        assert_eq!(std::fs::read(&pin).unwrap(), b"old");
    }
}
