//! One file to append, and its bytes.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use ledgerlake_core::digest::{Digest, Hasher};

use super::format::{Compression, extension, sniff};
use super::{FileFormat, ImportOptions};
use crate::error::{Error, Result};
use crate::runtime::Meter;

const SNIFFED_BYTES: u64 = 4 << 10;

/// A folder called `key=value`. Without a value, it stands for null.
pub type PathColumn = (String, Option<String>);

pub struct Input {
    /// As the user gave it, for messages.
    shown: String,
    /// For the ledger, where a path of this machine would stay for ever.
    pub name: String,
    pub path_columns: Vec<PathColumn>,
    /// Whether a folder was given, and not the file itself.
    pub is_in_folder: bool,
    /// `None` if it has no content.
    pub format: Option<FileFormat>,
    pub extension: Option<String>,
    pub size: u64,
    source: Source,
    compression: Compression,
}

enum Source {
    /// With the time that it was last changed.
    File(PathBuf, Option<SystemTime>),
    /// A pipe can be read only once. Its copy has no name, so nothing is left of it after a crash.
    Copy(File),
}

impl Input {
    /// Its name for the ledger. A folder named `key=value` holds a value of its rows, which is left out.
    pub fn recorded_name(&self) -> String {
        let hide = |part: &str| match part.split_once('=') {
            Some((key, _)) if !key.is_empty() && part.ends_with('/') => format!("{key}=*/"),
            _ => part.to_owned(),
        };
        self.name.split_inclusive('/').map(hide).collect()
    }

    pub fn open(
        path: &Path,
        name: String,
        path_columns: Vec<PathColumn>,
        is_in_folder: bool,
        options: &ImportOptions,
    ) -> Result<Self> {
        let is_stdin = path == Path::new("-");
        let shown = if is_stdin { "standard input".to_owned() } else { path.display().to_string() };
        let unreadable =
            |error: io::Error| Error::bad_input(format!("can't read {shown}: {error}"));
        let (source, size) = match is_stdin {
            true => copy_of(io::stdin().lock()).map(|(copy, size)| (Source::Copy(copy), size)),
            false => Source::at(path),
        }
        .map_err(unreadable)?;
        let start = |compression: Compression| {
            let mut start = Vec::new();
            compression.undo(source.open()?)?.take(SNIFFED_BYTES).read_to_end(&mut start)?;
            Ok(start)
        };
        let compression = Compression::of(&start(Compression::None).map_err(unreadable)?);
        let (start, extension) = (start(compression).map_err(unreadable)?, extension(path));
        let (given, encoding) = (options.input_format, options.parsed_encoding()?);
        let format =
            (!start.is_empty()).then(|| sniff(extension.as_deref(), &start, given, encoding));
        let format = format.transpose().map_err(|error| error.within(&shown))?;
        Ok(Self {
            shown,
            name,
            path_columns,
            is_in_folder,
            format,
            extension,
            size,
            source,
            compression,
        })
    }

    /// Starts to read the file as it is stored. With `is_hashed`, [`Tap::finish`] gives its digest.
    pub fn tap(&self, meter: &Arc<Meter>, is_hashed: bool) -> Result<Tap> {
        let (file, hasher) = (self.source.open()?, is_hashed.then(Hasher::default));
        let state = Tapped { file, position: 0, hasher, meter: meter.clone(), metered: 0 };
        Ok(Tap(Arc::new(Mutex::new(state))))
    }

    /// Its content, from the start.
    pub fn content(&self, tap: &Tap) -> Result<Box<dyn Read + Send>> {
        Ok(self.compression.undo(tap.clone())?)
    }

    /// Its content, for a format that is read from the end.
    pub fn seekable(&self) -> Result<File> {
        Ok(match self.compression {
            Compression::None => self.source.open()?,
            packed => {
                copy_of(packed.undo(self.source.open()?).map_err(unreadable)?)
                    .map_err(unreadable)?
                    .0
            }
        })
    }

    /// A file is read more than once, and what is recorded must hold for all of those reads.
    pub fn check_unchanged(&self) -> Result<()> {
        let Source::File(path, changed) = &self.source else {
            return Ok(());
        };
        let now = path.metadata()?;
        if (now.len(), now.modified().ok()) == (self.size, *changed) {
            return Ok(());
        }
        Err(Self::changed())
    }

    pub fn changed() -> Error {
        Error::bad_input("it changed while it was read; append it once it is complete")
    }
}

impl Source {
    /// With its size.
    fn at(path: &Path) -> io::Result<(Self, u64)> {
        match path.metadata()? {
            found if found.is_file() => {
                Ok((Self::File(path.to_owned(), found.modified().ok()), found.len()))
            }
            _ => copy_of(File::open(path)?).map(|(copy, size)| (Self::Copy(copy), size)),
        }
    }

    fn open(&self) -> io::Result<File> {
        match self {
            Self::File(path, _) => File::open(path),
            Self::Copy(copy) => copy.try_clone().and_then(|mut copy| copy.rewind().map(|()| copy)),
        }
    }
}

fn copy_of(mut pipe: impl Read) -> io::Result<(File, u64)> {
    let mut copy = tempfile::tempfile()?;
    let size = io::copy(&mut pipe, &mut copy)?;
    copy.rewind().map(|()| (copy, size))
}

/// What a decompressor or a decoder says of its input is the input's fault.
pub fn unreadable(error: io::Error) -> Error {
    match error.kind() {
        _ if error.raw_os_error().is_some() => error.into(),
        io::ErrorKind::UnexpectedEof => Error::bad_input(format!("it is cut off ({error})")),
        _ => Error::bad_input(error.to_string()),
    }
}

/// Hashes and counts a file's bytes on their way to whatever reads them.
#[derive(Clone)]
pub struct Tap(Arc<Mutex<Tapped>>);

struct Tapped {
    file: File,
    position: u64,
    hasher: Option<Hasher>,
    meter: Arc<Meter>,
    metered: u64,
}

impl Tap {
    fn state(&self) -> MutexGuard<'_, Tapped> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Counts the file as read this far, by a reader that doesn't go through the tap.
    pub fn reach(&self, position: u64) {
        self.state().reach(position);
    }

    /// Reads what is left.
    pub fn finish(mut self) -> Result<Digest> {
        io::copy(&mut io::BufReader::with_capacity(256 << 10, &mut self), &mut io::sink())?;
        Ok(self.state().hasher.take().unwrap_or_default().take())
    }
}

impl Tapped {
    fn reach(&mut self, position: u64) {
        self.meter.add(position.saturating_sub(self.metered));
        self.metered = self.metered.max(position);
    }
}

impl Read for Tap {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let state = &mut *self.state();
        // The readers of a pipe's copy share one position.
        state.file.seek(SeekFrom::Start(state.position))?;
        let read = state.file.read(buffer)?;
        state.hasher.iter_mut().for_each(|hasher| hasher.update(&buffer[..read]));
        state.position += read as u64;
        state.reach(state.position);
        Ok(read)
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}
