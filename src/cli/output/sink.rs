//! Where a result's bytes go.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::NamedTempFile;

pub enum Sink {
    Stdout,
    Device(File),
    File(Staged),
}

/// Gets its name only when it is complete.
pub struct Staged {
    file: NamedTempFile,
    pub path: PathBuf,
}

/// The temporary and the real name of each file that this program is to write.
static STAGED: Mutex<Vec<(PathBuf, PathBuf)>> = Mutex::new(Vec::new());

fn all_staged() -> MutexGuard<'static, Vec<(PathBuf, PathBuf)>> {
    STAGED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// For a program that ends while its work still holds the output.
pub fn remove_unfinished() {
    all_staged().iter().for_each(|(name, _)| drop(std::fs::remove_file(name)));
}

fn real_name(path: &Path) -> io::Result<PathBuf> {
    path.canonicalize().or_else(|_| std::path::absolute(path))
}

/// Whether an output that has been opened will take this file's place.
pub fn will_replace(path: &Path) -> bool {
    real_name(path).is_ok_and(|path| all_staged().iter().any(|(_, target)| *target == path))
}

impl Sink {
    pub fn at(path: &Path) -> io::Result<Self> {
        // A rename would replace a device, a pipe or a link instead of writing to it.
        if path.metadata().is_ok_and(|found| !found.is_file()) {
            return Ok(Self::Device(File::create(path)?));
        }
        let path = real_name(path)?;
        let staged = tempfile::Builder::new()
            .make_in(path.parent().unwrap_or(&path), |name| File::create_new(name))?;
        if let Ok(replaced) = path.metadata() {
            staged.as_file().set_permissions(replaced.permissions())?;
        }
        all_staged().push((staged.path().to_owned(), path.clone()));
        Ok(Self::File(Staged { file: staged, path }))
    }

    pub fn is_terminal(&self) -> bool {
        match self {
            Self::Stdout => io::stdout().is_terminal(),
            Self::Device(device) => device.is_terminal(),
            Self::File(..) => false,
        }
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Stdout => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
            Self::Device(device) => device.write_all(bytes),
            Self::File(staged) => staged.file.as_file().write_all(bytes),
        }
    }

    pub fn close(self) -> io::Result<()> {
        if let Self::File(Staged { file: staged, path }) = self {
            // Unsynced, a power cut could leave the name with only some of the bytes.
            staged.as_file().sync_all()?;
            staged.persist(path)?;
        }
        Ok(())
    }
}
